-- No domain that a member joins has more than max_per_domain.

GUARDS['anti-affinity'] = function(key, claims)
  for _, claim in ipairs(claims) do
    if not claim.stays and occupancy(key, claim.domain)[''] > claim.group.max_per_domain then return false end
  end
  return true
end
