-- A member joins only a domain where the group already is, unless the plan places the whole group.

GUARDS['affinity'] = function(key, claims)
  local head, named, places, straddling, together = get('groups', key), {}, 0, 0, true
  for _, claim in ipairs(claims) do
    named[claim.id] = true
    places, straddling = places + claim.places, straddling + claim.places - 1
    together = together and claim.domain == claims[1].domain
  end
  if head.places == places then return together end

  local function has_another_member(domain)
    for member in pairs(get('members:' .. key, domain)) do
      if not named[member] then return true end
    end
  end
  for _, claim in ipairs(claims) do
    -- While another member is between two domains, joining either could end with the group split.
    if not claim.stays and (head.straddling > straddling or not has_another_member(claim.domain)) then
      return false
    end
  end
  return true
end
