#!lua
-- needs: books changes retired
--
-- Creates or redefines hosts, pools and quotas, all or none. Usage and cordons stay.
--
-- args: changes to record, and owners, each with owner, layers (JSON), and seen: the digest of the
--   definition and layers that were read. One that changes also has definition (JSON), limits,
--   min_free, heartbeat_ms, dropped (the counters that it loses, each with its name in words) and, for a
--   host, domains (its domain by each attribute) and the cordon that it starts with.
--   A dry_run writes nothing, and takes the instances in `without` as released.
-- Replies with true, with false if an owner has changed since it was read, or with a conflict.

local function dropped_resource(account, dropped)
  for _, counter in ipairs(account.used and dropped or NONE) do
    if account.used[counter[1]] then return counter[2] end
  end
end

local function has_other_domains(allocation, host, domains)
  for _, group in ipairs(allocation.groups or {}) do
    for _, site in ipairs({allocation.site, allocation.target}) do
      if site.host == host and domain_of(site, group) ~= domains[group.scope] then return true end
    end
  end
end

local places_rewritten = 0

-- Residents follow their host into its new domains, unless that could break a hard rule or would
-- take too long.
local function rescope(host, domains)
  for _, id in ipairs(redis.call('HKEYS', PREFIX .. 'residents:' .. host)) do
    local old = get('allocations', id)
    if old and has_other_domains(old, host, domains) then
      places_rewritten = places_rewritten + #old.groups
      if places_rewritten > MAX_FOLLOWING_PLACES then
        return string.format('VMs with more than %d places in groups would change domain at once; '
          .. 'change fewer hosts, or move some VMs off first', MAX_FOLLOWING_PLACES)
      end
      local new = copy(old)
      for _, group in ipairs(new.groups) do
        for _, site in ipairs({new.site, new.target}) do
          local before, after = domain_of(site, group), domains[group.scope]
          if site.host == host and before ~= after then
            if before and HARD_POLICIES[group.policy] then
              return string.format('its attribute %s scopes the group %s of %s', group.scope, group.name, id)
            end
            within(site, 'domains')[group.name] = after
            site.domains = next(site.domains) and site.domains
          end
        end
      end
      replace(id, new)
    end
  end
end

local function define(item)
  local before, account = get('definitions', item.owner), get('accounts', item.owner) or {}
  if before then
    local resource = dropped_resource(account, item.dropped)
    local conflict = resource and ('its ' .. resource .. ' is in use')
      or item.domains and rescope(item.domains.host, item.domains)
    if conflict then return conflict end
  else
    local status = unretire(item.owner)
    status = status and status.cordon and status or item.cordon or {}
    account.cordon, account.cordon_source = status.cordon, status.cordon_source
  end
  if item.heartbeat_ms and not account.heartbeat_ms then account.seen = now end
  account.limits, account.min_free, account.heartbeat_ms = item.limits, item.min_free, item.heartbeat_ms
  account.revision = next_seq()
  account.defined, state.defined = account.revision, account.revision
  put_account(item.owner, account)
  expect_heartbeat(item.owner, account)
  put('definitions', item.owner, item.definition)
  rank('owners', item.owner, 0)
  rank('removed', item.owner, nil)
  made_room()
end

for _, id in ipairs(args.without or {}) do swap(id, get('allocations', id), nil) end
for _, item in ipairs(args.owners) do
  local layers = get('layers', item.owner)
  local digest = redis.sha1hex((get('definitions', item.owner) or '') .. (layers or ''))
  if digest ~= item.seen and not args.dry_run then return reply(false) end
  local conflict = item.definition and define(item)
  if conflict then return reply({owner = item.owner, conflict = conflict}) end
  if layers ~= item.layers then put('layers', item.owner, item.layers) end
end
if args.dry_run then return reply(true) end
for _, change in ipairs(args.changes) do record_change(change) end
return save_and_reply(true)
