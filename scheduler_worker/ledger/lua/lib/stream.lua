-- Reading the events a few at a time, since any one of them may have a large explanation.

local ENTRIES_AT_ONCE = 4

-- Calls `visit(id, event, why)` for at most `limit` entries after `after`, up to `last`. With 'XREVRANGE'
-- it goes backwards. Returns whether it ran out of time.
local function read_events(command, after, last, limit, visit)
  while limit > 0 do
    if must_stop() then return true end
    local entries = redis.call(command, PREFIX .. 'events', after, last, 'COUNT', math.min(limit, ENTRIES_AT_ONCE))
    if not entries[1] then break end
    for _, entry in ipairs(entries) do
      spend(1, (#entry[2][2] + #entry[2][4]) / 10) -- they are copied, not unpacked
      visit(entry[1], entry[2][2], entry[2][4])
    end
    after, limit = '(' .. entries[#entries][1], limit - #entries
  end
  return false
end
