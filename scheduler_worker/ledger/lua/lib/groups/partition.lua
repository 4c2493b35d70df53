-- No domain that a member joins has a member of another partition.

GUARDS['partition'] = function(key, claims)
  for _, claim in ipairs(claims) do
    if not claim.stays then
      for label in pairs(occupancy(key, claim.domain)) do
        if label ~= claim.group.partition then return false end
      end
    end
  end
  return true
end
