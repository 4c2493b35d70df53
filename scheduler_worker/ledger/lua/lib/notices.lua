-- Events that a script makes of its own accord. `args.event` has the fields that all events have.

local NIL = '\192'

local function notify(kind, fields)
  spend(10, 0)
  local event = copy(args.event)
  for name, value in pairs(fields) do event[name] = value end
  event.type, event.instance_ids = kind, fields.instance_ids or {}
  event.event_id = string.sub(redis.sha1hex(event.event_id .. next_seq()), 1, 32)
  local packed = cmsgpack.pack(event)
  for _, name in ipairs({'request_id', 'project'}) do
    -- A Lua table cannot hold a null. The map is short, so its first byte counts its pairs.
    if not event[name] then
      packed = string.char(string.byte(packed) + 1) .. string.sub(packed, 2) .. cmsgpack.pack(name) .. NIL
    end
  end
  announce(packed, '', event.instance_ids)
end

local function notify_of_host(owner, what, reason)
  notify('host.' .. what, {host = string.sub(owner, #HOST + 1), reason = reason})
end

-- Tells the worst that is true of a host.
local function notify_of_state(owner, account)
  if account.silent then return notify_of_host(owner, 'stale') end
  if account.unhealthy then return notify_of_host(owner, 'unhealthy', account.unhealthy) end
  notify_of_host(owner, account.cordon and 'cordoned' or 'ready', account.cordon)
end
