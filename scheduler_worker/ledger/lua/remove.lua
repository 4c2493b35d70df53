#!lua flags=allow-oom
-- needs: books
--
-- Deletes a host or pool that nothing is charged to, or a project's quota.
--
-- args: owner, and may_be_used.
-- Replies with false if it is in use.

local account = get('accounts', args.owner)
if not (account and account.revision) then return reply(true) end
if account.used and not args.may_be_used then return reply(false) end

-- A removed owner stays among the changes, so that every mirror learns of it. When there are too
-- many they are dropped, and the bookmarks with them, which makes the mirrors load afresh.
if redis.call('ZCARD', PREFIX .. 'removed') >= MOST_TOMBSTONES then
  for _, owner in ipairs(redis.call('ZRANGE', PREFIX .. 'removed', 0, -1)) do
    rank('changes', owner, nil)
    rank('removed', owner, nil)
  end
  later('DEL', PREFIX .. 'readers')
end

put_account(args.owner, {used = account.used})
put('definitions', args.owner, nil)
put('reports', args.owner, nil)
rank('owners', args.owner, nil)
rank('removed', args.owner, 0)
rank('changes', args.owner, next_seq())
made_room()
return save_and_reply(true)
