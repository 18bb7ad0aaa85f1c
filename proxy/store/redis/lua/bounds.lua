-- Keeping sessions within `retention` and `max`. This follows store/local/table.py.

-- A session that has had only refusals takes the room that the served ones leave.
local SERVED = {queue = key('seen'), spared = key('spared')}
local UNSERVED = {queue = key('unserved'), spared = key('unserved-spared')}

local function tier_of(id)
  local served = call('ZSCORE', SERVED.queue, id) or call('SISMEMBER', SERVED.spared, id) == 1
  return served and SERVED or UNSERVED
end

local function leave(tier, id)
  call('ZREM', tier.queue, id)
  call('SREM', tier.spared, id)
end

-- A server that is short of memory may evict any key that expires, so only the sweep ends these.
local function persist(id)
  for _, kind in ipairs({'session', 'children', 'session-grants'}) do
    call('PERSIST', key(kind, id))
  end
  local parent = parent_of(id)
  if parent then call('PERSIST', key('children', parent)) end
end

-- Turns are the bulk of a session, and the one part that the server is left free to evict.
local function keep(id, forever)
  if not forever then return expire(key('turns', id), rules.retention + 3600) end
  persist(id)
  call('PERSIST', key('turns', id))
end

-- One batch of the sessions, which earlier versions stored with a time to live.
function steps.persist_sessions()
  local scanned = call('ZSCAN', key('created'), given.cursor, 'COUNT', 500)
  for at = 1, #scanned[2], 2 do persist(scanned[2][at]) end
  return scanned[1]
end

local function forget(id)
  unpin(id, 'session_forgotten')
  for _, grant in ipairs(call('SMEMBERS', key('session-grants', id))) do
    call('HDEL', key('grants'), grant)
  end
  drop_kept_of(id)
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
  call('DEL', key('reserved', ':' .. id))
  call('ZREM', key('created'), id)
  leave(SERVED, id)
  leave(UNSERVED, id)
end

local function is_idle(id)
  local seen = tonumber(call('HGET', key('session', id), 'seen_at'))
  return seen and now - seen > rules.retention
end

local function is_running(id)
  return is_leased(key('running'), id) and not is_idle(id)
end

local function has_a_request(id)
  if is_running(id) then return true end
  for _, member in ipairs(descendants(id)) do
    if is_running(member) then return true end
  end
  return false
end

local function pays_for_others(id)
  local money = call('HMGET', key('session', id), 'cap', 'spent')
  return (money[1] or money[2]) and call('EXISTS', key('children', id)) == 1
end

-- A flood of other sessions must not reset a budget.
local function is_owed(id, room)
  local cap, told = unpack(call('HMGET', key('session', id), 'cap', 'told'))
  return (cap or room and (told or pays_for_others(id))) and not is_idle(id)
end

local function evict(tier, id)
  -- A replica of an earlier version has served it.
  if tier ~= tier_of(id) then return leave(tier, id) end
  local stop = decoded(stop_over(id))
  -- Only an operator makes stops, but a client could make children without end.
  local room = call('SCARD', tier.spared) < rules.most_spared
  -- A first request may yet be served, and a stop reaches a request only through its links.
  local in_use = (tier == UNSERVED or parent_of(id) or pays_for_others(id)) and has_a_request(id)
  if in_use or is_owed(id, room) or (stop and (stop.session == id or room)) then
    call('ZREM', tier.queue, id)
    call('SADD', tier.spared, id)
    keep(id, true)
  else
    forget(id)
  end
end

local function evict_surplus(tier, most)
  local room, count = rules.max, call('ZCARD', tier.queue)
  if count == 0 then return 0 end
  if tier == UNSERVED then room = full and 0 or math.max(room - call('ZCARD', SERVED.queue), 0) end
  local surplus = math.min(count - room, most)
  if surplus <= 0 then return 0 end
  for _, id in ipairs(call('ZRANGE', tier.queue, 0, surplus - 1)) do evict(tier, id) end
  return surplus
end

-- Rises with every call, so that no two sessions tie and a time can serve as a cursor.
local function next_in(set)
  local last = call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]
  return exact(math.max(now, (tonumber(last) or 0) + 2e-6))
end

local function enqueue(tier, id)
  if call('ZADD', tier.queue, next_in(tier.queue), id) == 0 then return end
  call('SREM', tier.spared, id)
  if tier == SERVED then evict_surplus(SERVED, 2) end
end

-- Makes the session, new if need be, the most recently seen. Returns its tier.
local function see(id)
  local session = key('session', id)
  if is_idle(id) then evict(tier_of(id), id) end
  if call('HEXISTS', session, 'created_at') == 0 then
    local created = next_in(key('created'))
    call('HSET', session, 'created_at', created)
    call('ZADD', key('created'), created, id)
  end
  call('HSET', session, 'seen_at', exact(now))
  if call('PERSIST', session) == 1 then persist(id) end
  local tier = tier_of(id)
  enqueue(tier, id)
  return tier
end

-- The same, for a session that has been served or acted on.
local function touch(id)
  if see(id) == SERVED then return end
  leave(UNSERVED, id)
  enqueue(SERVED, id)
end

-- Work that began before its replica heard of a delete must not bring the session back.
local function unless_deleted(id, how)
  if (tonumber(call('GET', key('deleted', id))) or 0) > given.heard then return false end
  how(id)
  return true
end

local function sweep(tier)
  for _, id in ipairs(call('SRANDMEMBER', tier.spared, 200)) do
    if not (stop_over(id) or is_owed(id, true) or has_a_request(id)) then
      call('SREM', tier.spared, id)
      call('ZADD', tier.queue, call('HGET', key('session', id), 'seen_at') or 0, id)
      keep(id, false)
    end
  end
  local oldest = '(' .. exact(now - rules.retention)
  local idle = call('ZRANGEBYSCORE', tier.queue, '-inf', oldest, 'LIMIT', 0, 200)
  for _, id in ipairs(idle) do evict(tier, id) end
  return #idle + evict_surplus(tier, 200)
end

function steps.sweep()
  for _, gone in ipairs(call('ZRANGEBYSCORE', key('replicas'), '-inf', exact(server_now - DAY))) do
    call('HDEL', key('applied'), gone)
    call('ZREM', key('replicas'), gone)
  end
  return sweep(SERVED) + sweep(UNSERVED) + sweep_kept()
end
