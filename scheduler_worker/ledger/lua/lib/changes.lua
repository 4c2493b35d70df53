-- The change log. An entry comes from `entry` in ledger/changes.py, and is saved with the change.

local function append_change(id, names, body)
  later('XADD', PREFIX .. 'change_log', 'MAXLEN', MOST_CHANGES, id,
    'names', cmsgpack.pack(names), 'body', body)
end

-- `names` are for a script that finds out for itself what changes. With none, nothing is recorded.
local function record_change(change, names)
  names = names or change.names
  if names[1] then append_change('*', names, change.body) end
end
