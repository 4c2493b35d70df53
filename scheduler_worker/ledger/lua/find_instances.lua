#!lua flags=no-writes
--
-- Scans the allocations for those whose bytes contain certain others. That is far quicker than to unpack
-- each, and spares every commit the upkeep of an index. The caller checks what it is given.
--
-- args: cursor, limit, and needles, all of which must be there.
-- Replies with the cursor to go on from, which is '0' at the end, and each find's ID and allocation.

local MOST_AT_ONCE = 100

local function has_all(raw)
  for _, needle in ipairs(args.needles) do
    if not string.find(raw, needle, 1, true) then return false end
  end
  return true
end

local cursor, found = args.cursor, {}
repeat
  local count = math.min(args.limit - #found, MOST_AT_ONCE)
  local page, bytes = redis.call('HSCAN', PREFIX .. 'allocations', cursor, 'COUNT', count), 0
  local flat = page[2]
  for i = 2, #flat, 2 do
    bytes = bytes + #flat[i]
    if has_all(flat[i]) then found[#found + 1] = {flat[i - 1], flat[i]} end
  end
  cursor = page[1]
  spend(1 + #flat / 4, bytes / 10) -- they are copied, not unpacked
until cursor == '0' or #found >= args.limit or must_stop()
return reply({cursor = cursor, found = found})
