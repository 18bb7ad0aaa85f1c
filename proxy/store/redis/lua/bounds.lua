-- Keeping sessions within `retention` and `max`. The sweep forgets them and tells of it; their
-- keys also expire a little later, in case no replica is left to sweep.

local function keep(id, for_good)
  for _, kind in ipairs({'session', 'turns', 'children', 'session-grants'}) do
    if for_good then
      call('PERSIST', key(kind, id))
    else
      expire(key(kind, id), rules.retention + 3600)
    end
  end
end

local function forget(id)
  unpin(id, 'session_forgotten')
  for _, grant in ipairs(call('SMEMBERS', key('session-grants', id))) do
    call('HDEL', key('grants'), grant)
  end
  local parent = parent_of(id)
  if parent then
    -- Its children must remain under any stop above.
    for _, orphan in ipairs(call('SMEMBERS', key('children', id))) do
      if parent_of(orphan) == id then link(orphan, parent) end
    end
    call('SREM', key('children', parent), id)
    call('DEL', key('children', id))
  end
  if call('HDEL', key('stops'), id) == 1 then stops_changed() end
  call('DEL', key('session', id), key('turns', id), key('session-grants', id))
  call('ZREM', key('seen'), id)
  call('ZREM', key('created'), id)
  call('SREM', key('spared'), id)
end

-- A stop above reaches a request in flight only through the links in between.
local function links_a_request(id)
  if not parent_of(id) then return false end
  if is_leased(key('running'), id) then return true end
  for _, member in ipairs(descendants(id)) do
    if is_leased(key('running'), member) then return true end
  end
  return false
end

local function evict(id)
  local stop = decoded(stop_over(id))
  -- Only an operator makes stops, but a client could make children without end.
  local room = call('SCARD', key('spared')) < rules.most_spared
  if (stop and (stop.session == id or room)) or links_a_request(id) then
    call('ZREM', key('seen'), id)
    call('SADD', key('spared'), id)
    keep(id, true)
  else
    forget(id)
  end
end

local function evict_surplus(most)
  local surplus = math.min(call('ZCARD', key('seen')) - rules.max, most)
  if surplus <= 0 then return 0 end
  for _, id in ipairs(call('ZRANGE', key('seen'), 0, surplus - 1)) do evict(id) end
  return surplus
end

-- Rises with every call, so that no two sessions tie and a time can serve as a cursor.
local function next_in(set)
  local last = call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]
  return exact(math.max(now, (tonumber(last) or 0) + 2e-6))
end

-- Makes the session, new if need be, the most recently seen.
local function touch(id)
  local session = key('session', id)
  local seen = tonumber(call('HGET', session, 'seen_at'))
  if seen and now - seen > rules.retention then evict(id) end
  if call('HEXISTS', session, 'created_at') == 0 then
    local created = next_in(key('created'))
    call('HSET', session, 'created_at', created)
    call('ZADD', key('created'), created, id)
  end
  call('HSET', session, 'seen_at', exact(now))
  call('SREM', key('spared'), id)
  if call('ZADD', key('seen'), next_in(key('seen')), id) == 1 then evict_surplus(2) end
end

function steps.sweep()
  for _, id in ipairs(call('SRANDMEMBER', key('spared'), 200)) do
    if not stop_over(id) then
      call('SREM', key('spared'), id)
      call('ZADD', key('seen'), call('HGET', key('session', id), 'seen_at') or 0, id)
      keep(id, false)
    end
  end
  local oldest = '(' .. exact(now - rules.retention)
  local idle = call('ZRANGEBYSCORE', key('seen'), '-inf', oldest, 'LIMIT', 0, 200)
  for _, id in ipairs(idle) do evict(id) end
  return #idle + evict_surplus(200)
end
