-- Format 1 kept all of a domain's members in one value, in members:GROUP.

migration_step({
  name = 'places in groups', format = 2, hash = 'allocations',
  visit = function(id, allocation)
    for _, group in ipairs(allocation.groups or {}) do
      local key = group_key(allocation, group)
      if not get('places:' .. key, id) then book_places(key, id, group, domains_of(allocation, group), 1) end
    end
  end,
})

migration_step({
  name = 'old members of groups', format = 2, hash = 'groups',
  visit = function(key) later('UNLINK', PREFIX .. 'members:' .. key) end,
})
