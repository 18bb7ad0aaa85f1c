-- Rescues and pins. This follows routing/pins.py, and one test suite holds both to it.

-- Names are printable, so a line break can part them.
local function pair(route, target)
  return route .. '\n' .. target
end

local function stored_pin_state(id, route)
  return decoded(call('HGET', key('session', id), 'route:' .. route)) or {}
end

local function set_pin_state(id, route, new, why_unpinned)
  local old = stored_pin_state(id, route).pin
  call('HSET', key('session', id), 'route:' .. route, cjson.encode(new))
  if old and new.pin and old.since == new.pin.since and old.target == new.pin.target then return end
  if old then call('ZREM', key('pins', pair(route, old.target)), id) end
  if new.pin then
    local target, ends = new.pin.target, new.pin['until']
    call('SADD', key('pinned'), pair(route, target))
    call('ZADD', key('pins', pair(route, target)), ends == null and '+inf' or ends, id)
    emit('session.pinned', {session = id, route = route, target = target, ['until'] = ends})
  elseif old then
    emit('session.unpinned',
      {session = id, route = route, target = old.target, reason = why_unpinned})
  end
end

local function unpin(id, reason)
  for _, field in ipairs(call('HKEYS', key('session', id))) do
    local route = field:match('^route:(.*)')
    if route and stored_pin_state(id, route).pin then set_pin_state(id, route, {}, reason) end
  end
end

local function count_rescue(id, route)
  local pin_state, recent = stored_pin_state(id, route), {}
  if pin_state.pin and now >= (tonumber(pin_state.pin['until']) or math.huge) then
    pin_state = {}
    set_pin_state(id, route, pin_state, 'ttl')
  end
  for _, at in ipairs(pin_state.rescues or {}) do
    if now - at <= rules.window then recent[#recent + 1] = at end
  end
  if given.pinned_to ~= (pin_state.pin and pin_state.pin.target) then return #recent end

  recent[#recent + 1] = exact(now)
  -- A rescuer that may not be pinned to never empties the window.
  while #recent > math.max(rules.threshold, 100) do table.remove(recent, 1) end
  local new = {rescues = recent, pin = pin_state.pin}
  if #recent >= rules.threshold and (given.by_primary or given.may_pin) then
    local ends = rules.ttl ~= null and exact(now + rules.ttl) or null
    local pin = {target = given.by, since = exact(now), ['until'] = ends}
    new = given.by_primary and {} or {pin = pin}
  end
  set_pin_state(id, route, new, 'primary_rescued')
  return #recent
end

-- Ends a batch of lapsed pins, and of those whose target is not among `targets`, if that is given.
function steps.end_pins()
  local ended = 0
  for _, each in ipairs(call('SMEMBERS', key('pinned'))) do
    local gone, pins = given.targets and not given.targets[each], key('pins', each)
    local latest = gone and '+inf' or exact(now)
    for _, id in ipairs(call('ZRANGEBYSCORE', pins, '-inf', latest, 'LIMIT', 0, 200)) do
      if call('EXISTS', key('session', id)) == 1 then
        set_pin_state(id, each:match('^(.*)\n'), {}, gone and 'target_removed' or 'ttl')
      end
      ended = ended + 1
      call('ZREM', pins, id)
    end
    if call('EXISTS', pins) == 0 then call('SREM', key('pinned'), each) end
  end
  return ended
end

function steps.pin_counts()
  local counts = {}
  for at, each in ipairs(call('SMEMBERS', key('pinned'))) do
    local live = call('ZCOUNT', key('pins', each), '(' .. exact(now), '+inf')
    counts[at] = {each:match('^(.*)\n'), live}
  end
  return counts
end
