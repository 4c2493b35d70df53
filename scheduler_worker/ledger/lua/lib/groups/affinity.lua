-- A member joins only a domain where the group already is, unless the plan places the whole group.

GUARDS['affinity'] = function(key, claims)
  local head, ours, places, straddling, together = get('groups', key), {}, 0, 0, true
  for _, claim in ipairs(claims) do
    for _, domain in ipairs(claim.domains) do ours[domain] = (ours[domain] or 0) + 1 end
    places, straddling = places + #claim.domains, straddling + #claim.domains - 1
    together = together and claim.domain == claims[1].domain
  end
  if head.places == places then return together end

  for _, claim in ipairs(claims) do
    local alone = occupancy(key, claim.domain)[''] == ours[claim.domain]
    -- While another member is between two domains, joining either could end with the group split.
    if not claim.stays and (alone or head.straddling > straddling) then return false end
  end
  return true
end
