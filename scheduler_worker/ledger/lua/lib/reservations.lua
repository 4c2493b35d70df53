-- needs: books
--
-- Room that is kept for waiting requests. engine/state/reservations.py describes the record.

local function book_reservation(request_id, reservation, sign)
  for _, place in ipairs(reservation.places) do
    for owner, amounts in pairs(place.site.charges) do
      local kept = {[KEPT] = ONE}
      for resource, amount in pairs(amounts) do kept[KEPT .. '/' .. resource] = amount end
      charge(owner, kept, sign)
      spend(1, 0)
    end
    for _, group in ipairs(place.groups or NONE) do
      book_group(place.instance_id .. '/' .. request_id, place, group, sign)
    end
  end
end

local function mark_victims(reservation, request_id)
  for _, victim in ipairs(reservation.victims) do
    local allocation = get('allocations', victim.instance_id)
    if allocation then
      allocation.preempted_by = request_id
      put('allocations', victim.instance_id, allocation)
    end
  end
end

-- Replaces a request's reservation, or with none ends it. Returns whether there was one.
local function reserve(request_id, new)
  local old = get('reservations', request_id)
  if old then
    book_reservation(request_id, old, -1)
    mark_victims(old, nil)
  end
  if new then
    book_reservation(request_id, new, 1)
    mark_victims(new, request_id)
  end
  if old or new then put_reservation(request_id, new) end
  return old ~= nil
end

-- Returns what `check` does while the room of these requests is not kept.
local function passing(request_ids, check)
  local function book_all(sign)
    for _, request_id in ipairs(request_ids) do
      local reservation = get('reservations', request_id)
      if reservation then book_reservation(request_id, reservation, sign) end
    end
  end
  book_all(-1)
  local result = check()
  book_all(1)
  return result
end

-- Whether anything but a reservation is charged to an account.
local function is_in_use(account)
  for counter in pairs(account.used or NONE) do
    if string.sub(counter, 1, #KEPT) ~= KEPT then return true end
  end
  return false
end

-- For a host or pool that is going. The requests go on waiting, and will reserve elsewhere.
local function end_reservations_on(owner)
  if not (get('accounts', owner).used or NONE)[KEPT] then return end
  for _, request_id in ipairs(redis.call('ZRANGE', PREFIX .. 'reserved', 0, -1)) do
    for _, place in ipairs((get('reservations', request_id) or NONE).places or NONE) do
      if place.site.charges[owner] then reserve(request_id, nil) end
    end
  end
end
