#!lua flags=allow-oom
-- needs: changes
--
-- Stores or deletes one site rule, or the policy. Whatever was planned before is planned again.
--
-- args: field, seen (its text as it was read), text (absent to delete), change; for a rule,
--   most_rules; for a policy, settings: the part of it that scripts use.
-- Replies with 'written', 'again' if the field has changed since it was read, or 'full'.

if get('site', args.field) ~= args.seen then return reply('again') end
if args.field == 'policy' then
  state.policy = args.settings
elseif not args.seen then
  local rules = redis.call('HLEN', PREFIX .. 'site') - (state.policy and 1 or 0)
  if rules >= args.most_rules then return reply('full') end
end
put('site', args.field, args.text)
state.site = next_seq()
made_room()
record_change(args.change)
return save_and_reply('written')
