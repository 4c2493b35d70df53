#!lua flags=allow-oom
-- needs: books requests
--
-- Frees all that instances hold, and cancels their unfinished requests. With a claim it touches
-- only what that claim made, so that a late call cannot hit a newer one.
--
-- args: releases, each with instance_id and perhaps claim, and template (see `cancel`).
-- Replies with 'released', 'absent' or 'mismatch' for each, and how many requests were cancelled.

local function release(id, claim)
  local old = get('allocations', id)
  if old and claim and claim ~= (old.target or old.site).claim then return 'mismatch' end
  for request_id in pairs(copy(get('requests_of', id) or {})) do
    if old or not claim or claim == request_id then
      cancel(request_id, get('pending', request_id), args.template)
    end
  end
  if not old then return 'absent' end
  replace(id, nil)
  made_room()
  return 'released'
end

local results = {}
for i, each in ipairs(args.releases) do results[i] = release(each.instance_id, each.claim) end
post(now)
return save_and_reply({results = results, cancelled = #finished})
