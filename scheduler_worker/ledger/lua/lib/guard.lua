-- What a claim must not do to hosts, pools and quotas. The checks run on the staged state, with the
-- plan already in it, and take what `apply` returned. Only a charge that grows can be refused.

-- Returns the first owner with a charge that grew, and whose counter `is_refused(account, resource)`.
local function check_growth(applied, is_refused)
  for _, change in ipairs(applied) do
    local before = change.old and footprint(change.old)
    for owner, amounts in pairs(change.new and footprint(change.new) or NONE) do
      local account, had = get('accounts', owner), before and before[owner]
      for resource, amount in pairs(amounts) do
        if amount > (had and had[resource] or 0) and is_refused(account, resource) then return owner end
      end
    end
  end
end

-- A host may have thousands of threads and devices, so its account does not list their limits.
local LIMIT_BY_PREFIX = {['cpu/'] = ONE, ['device/'] = ONE}

local function past_limit(account, resource)
  local limit = account.limits and account.limits[resource] or LIMIT_BY_PREFIX[string.match(resource, '^%l+/')]
  if resource == BUILDS then limit = settings.max_builds and settings.max_builds * ONE end
  local used = account.used
  return limit and used[resource] + (used[KEPT] and used[KEPT .. '/' .. resource] or 0) > limit
end

-- Returns an owner that the plan has taken past its limit, counting the room that is kept.
local function overfilled(applied)
  return check_growth(applied, past_limit)
end

-- Whether the plan has taken a counter, with or without a limit, too near to being inexact.
local function overflows(applied)
  return highest_total > MOST_USED and check_growth(applied, function(account, resource)
    return account.used[resource] > MOST_USED
  end)
end

-- Returns the account of a cordoned, unhealthy or stale host on which the plan makes a VM arrive or grow.
local function grows_on_closed_host(applied)
  for _, change in ipairs(applied) do
    local host = change.new and get('accounts', HOST .. (change.new.target or change.new.site).host)
    if host and (host.cordon or host.unhealthy or is_stale(host)) then
      if check_growth({change}, function() return true end) then return host end
    end
  end
end
