#!lua flags=allow-oom
-- needs: books claims
--
-- Ends a hold or a move: the VM runs where it was claimed.
--
-- args: instance_id, claim.
-- Replies with 'done' and the allocation, or 'mismatch', 'gone' or 'unknown'.

local old = get('allocations', args.instance_id)
if not old then return no_instance() end
local new = copy(old)

if old.target and old.target.claim == args.claim then
  if old.site.claim and old.running then retire(new, old.site.claim, 'confirm') end
  new.site, new.target, new.aborted = new.target, nil, nil
  if new.site.rules then new.rules, new.site.rules = new.site.rules, nil end
elseif old.site.claim ~= args.claim then
  return was_settled(old, 'confirm') and done(old) or reply({result = 'mismatch'})
elseif old.running then
  return done(old)
elseif old.expires and old.expires < now and not old.target then
  return reply({result = 'gone'})
end

for _, host in ipairs(old.tried or {}) do blame(host, 'instance/' .. args.instance_id) end
new.expires, new.tried, new.running = nil, nil, true
replace(args.instance_id, new)
get('accounts', HOST .. new.site.host).failed_boots = nil -- the host can boot VMs after all
if old.expires or old.target then made_room() end
return done(new)
