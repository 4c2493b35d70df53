#!lua
-- needs: books groups
--
-- Creates or redefines hosts, pools and quotas, all or none. Usage and cordons stay.
--
-- args: dry_run, and owners, each with owner, definition (JSON), limits, min_free, heartbeat_ms
--   and, for a host, domains (its domain by each attribute) and the cordon that it starts with.
-- Replies with 'created', 'changed' or 'unchanged' for each, or with a conflict.

local function dropped_resource(account, before, after)
  local had, has = cjson.decode(before).inventory, cjson.decode(after).inventory
  for resource in pairs(had and account.used or {}) do
    if had[resource] and not has[resource] then return resource end
  end
end

-- Residents follow their host into its new domains, unless that could break a hard rule.
local function rescope(host, domains)
  for _, id in ipairs(redis.call('HKEYS', PREFIX .. 'residents:' .. host)) do
    local new, changed = copy(get('allocations', id) or {}), false
    for _, group in ipairs(new.groups or {}) do
      for _, site in ipairs({new.site, new.target}) do
        local before, after = domain_of(site, group), domains[group.scope]
        if site.host == host and before ~= after then
          if before and GUARDS[group.policy] then
            return string.format('its attribute %s scopes the group %s of %s', group.scope, group.name, id)
          end
          within(site, 'domains')[group.name] = after
          site.domains, changed = next(site.domains) and site.domains, true
        end
      end
    end
    if changed then replace(id, new) end
  end
end

local results = {}
for i, item in ipairs(args.owners) do
  local before = get('definitions', item.owner)
  if before == item.definition then
    results[i] = 'unchanged'
  else
    local account = get('accounts', item.owner) or {}
    if before then
      local resource = dropped_resource(account, before, item.definition)
      local conflict = resource and ('its ' .. resource .. ' is in use')
        or item.domains and rescope(item.domains.host, item.domains)
      if conflict then return reply({owner = item.owner, conflict = conflict}) end
    end
    if not before then account.cordon = item.cordon end
    if item.heartbeat_ms and not account.heartbeat_ms then account.seen = now end
    account.limits, account.min_free, account.heartbeat_ms = item.limits, item.min_free, item.heartbeat_ms
    account.revision = next_seq()
    account.defined, state.defined = account.revision, account.revision
    put_account(item.owner, account)
    put('definitions', item.owner, item.definition)
    rank('owners', item.owner, 0)
    rank('removed', item.owner, nil)
    made_room()
    results[i] = before and 'changed' or 'created'
  end
end
if args.dry_run then return reply({results = results}) end
return save_and_reply({results = results})
