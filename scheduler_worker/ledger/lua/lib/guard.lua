-- The checks that a claim must pass in the commit. They run on the staged state, with the claim
-- already in it. `olds` holds what each instance had before, or false.

-- Returns an owner that an increased charge has taken past its limit.
local function overfilled(claim, olds)
  for i, new in ipairs(claim.allocations) do
    local before = olds[i] and footprint(olds[i])
    for owner, amounts in pairs(footprint(new)) do
      local account, had = get('accounts', owner), before and before[owner]
      for resource, amount in pairs(amounts) do
        local limit = account.limits and account.limits[resource]
        if resource == BUILDS then limit = settings.max_builds and settings.max_builds * ONE end
        if limit and account.used[resource] > limit and amount > (had and had[resource] or 0) then
          return owner
        end
      end
    end
  end
end

local function member_of(allocation, group)
  for _, other in ipairs(allocation.groups or {}) do
    if other.name == group.name then return true end
  end
end

local function keeps_affinity(claim, key, group, domain, stays)
  local head, named, places, straddling, together = get('groups', key), {}, 0, 0, true
  for i, new in ipairs(claim.allocations) do
    if member_of(new, group) then
      local count = #domains_of(new, group)
      named[claim.instance_ids[i]] = true
      places, straddling = places + count, straddling + (count == 2 and 1 or 0)
      together = together and domain_of(new.target or new.site, group) == domain
    end
  end
  if head.places == places then return together end -- the claim is the whole group
  if stays then return true end
  -- While another member is between two domains, joining either could end with the group split.
  if head.straddling > straddling then return false end
  for member in pairs(get('members:' .. key, domain)) do
    if not named[member] then return true end
  end
  return false
end

local function keeps_rule(claim, new, group, domain, stays)
  local key = group_key(new, group)
  if group.policy == 'affinity' then return keeps_affinity(claim, key, group, domain, stays) end
  if stays then return true end
  local count = 0
  for _, label in pairs(get('members:' .. key, domain)) do
    if group.policy == 'partition' and label ~= group.partition then return false end
    count = count + 1
  end
  return group.policy == 'partition' or count <= group.max_per_domain
end

local HARD = {['anti-affinity'] = true, affinity = true, partition = true}

local function breaks_a_group(claim)
  local checked = {}
  for _, new in ipairs(claim.allocations) do
    for _, group in ipairs(new.groups or {}) do
      if HARD[group.policy] then
        local domain = domain_of(new.target or new.site, group)
        if not domain then return true end
        local stays = new.target ~= nil and domain_of(new.site, group) == domain
        local case = group.name .. (stays and '/stays/' or '/joins/') .. domain
        if not (checked[case] or keeps_rule(claim, new, group, domain, stays)) then return true end
        checked[case] = group.policy ~= 'partition' -- its members' labels may differ
      end
    end
  end
  return false
end
