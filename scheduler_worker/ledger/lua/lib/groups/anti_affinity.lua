-- No domain that a member joins has more than max_per_domain.

GUARDS['anti-affinity'] = function(key, claims)
  for _, claim in ipairs(claims) do
    if not claim.stays then
      local count = 0
      for _ in pairs(get('members:' .. key, claim.domain)) do count = count + 1 end
      if count > claim.group.max_per_domain then return false end
    end
  end
  return true
end
