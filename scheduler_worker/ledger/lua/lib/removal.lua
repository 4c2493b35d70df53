-- Takes an owner out of the fleet. A project keeps the account of what it uses.

-- A removed owner stays among the changes, so that every mirror learns of it. When there are too
-- many they are dropped, and the bookmarks with them, which makes the mirrors load afresh.
local has_too_many = redis.call('ZCARD', PREFIX .. 'removed') >= MOST_TOMBSTONES

local function remove_owner(owner)
  if has_too_many then
    for _, old in ipairs(redis.call('ZRANGE', PREFIX .. 'removed', 0, -1)) do
      rank('changes', old, nil)
      rank('removed', old, nil)
    end
    later('DEL', PREFIX .. 'readers')
    has_too_many = false
  end
  put_account(owner, {used = get('accounts', owner).used})
  for _, hash in ipairs({'definitions', 'layers', 'reports'}) do put(hash, owner, nil) end
  rank('owners', owner, nil)
  rank('heartbeats_due', owner, nil)
  rank('removed', owner, 0)
  rank('changes', owner, next_seq())
  made_room()
end
