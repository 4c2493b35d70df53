-- What a claim must not do to groups. Each hard policy has its guard in a file in groups/.
--
-- A guard runs on the staged state, with the plan already in it. It is given the group's key, and
-- the plan's claims in that group: a list of {group, domain, stays, domains}, where `domain` is the
-- one claimed, `stays` says that the VM is in it already, and `domains` are all that the VM is in.
-- It returns whether the group keeps its rule.

local GUARDS = {}

-- How many members a domain has, by partition label: '' in a group of any other policy.
local function occupancy(key, domain)
  return get('occupancy:' .. key, domain)
end

local function breaks_a_group(applied)
  local claims
  for _, change in ipairs(applied) do
    local new = change.new
    for _, group in ipairs(new and new.groups or NONE) do
      if GUARDS[group.policy] then
        local domain = domain_of(new.target or new.site, group)
        if not domain then return true end
        claims = claims or {}
        table.insert(within(claims, group_key(new, group)), {
          group = group, domain = domain, domains = domains_of(new, group),
          stays = new.target ~= nil and domain_of(new.site, group) == domain,
        })
      end
    end
  end
  for key, in_group in pairs(claims or NONE) do
    if not GUARDS[in_group[1].group.policy](key, in_group) then return true end
  end
  return false
end
