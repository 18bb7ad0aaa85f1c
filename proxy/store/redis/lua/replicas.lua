-- Joining, keeping up, and the checks that come before every step.

-- Replicas remember it, so that an older snapshot cannot bring the grant back.
function steps.revoke_everywhere()
  local revoked = steps.revoke()
  if revoked then announce('revoked', next_change(), given.id) end
  return revoked
end

-- Whether to tell people of something that each replica finds out for itself.
function steps.is_news()
  local told = key('told', redis.sha1hex(given.subject))
  local state, by = unpack(call('HMGET', told, 'state', 'by'))
  if state == given.state and by ~= rules.replica then return false end
  call('HSET', told, 'state', given.state, 'by', rules.replica)
  expire(told, 600)
  return 1
end

local function restore()
  for _, text in ipairs(given.stops) do
    local stop = cjson.decode(text)
    if (stop.session or null) == null then
      call('HSETNX', key('client-stops'), stop.client, text)
    elseif call('HSETNX', key('stops'), stop.session, text) == 1 then
      touch(stop.session)
    end
  end
  for child, parent in pairs(given.parents) do
    see(child)
    adopt(child, parent)
  end
  for _, grant in ipairs(given.revoked) do
    given.id = grant
    steps.revoke_everywhere()
  end
  for provider, record in pairs(given.disabled) do
    call('HSETNX', key('disabled'), provider, record)
  end
  stops_changed()
end

local function report_in()
  call('ZADD', key('replicas'), exact(server_now), rules.replica)
  if given.view then call('HSET', key('members'), rules.replica, given.view) end
end

local meta = call('HMGET', key('meta'), 'epoch', 'changes', 'stops')
local epoch, changes = meta[1], tonumber(meta[2]) or 0
local applied = tonumber(call('HGET', key('applied'), rules.replica)) or 0

-- The epoch names one unbroken life of the data. A replica that finds another puts its stops back.
function steps.join()
  call('SET', KEYS[2], rules.format)
  if not epoch or (epoch == given.epoch and changes < given.heard) then
    epoch = given.new_epoch
    call('HSET', key('meta'), 'epoch', epoch)
  end
  if given.epoch and epoch ~= given.epoch then restore() end
  call('HSET', key('applied'), rules.replica, math.max(applied, given.acknowledged))
  report_in()
  return {epoch, changes, exact(server_now)}
end

function steps.sync()
  for _, id in ipairs(given.running) do
    lease(key('running'), id)
    local session = key('session', id)
    if call('EXISTS', session) == 1 then call('HSET', session, 'seen_at', exact(now)) end
  end
  local lapsed = {}
  for _, id in ipairs(given.holding) do
    local held = call('HEXISTS', key('held'), id) == 1
    if held then lease(key('holding'), id) else lapsed[#lapsed + 1] = id end
  end
  for id, client in pairs(given.places) do lease(key('places', client), id) end
  count_leases(key('running'))
  report_in()
  local stale = given.everything or (tonumber(meta[3]) or 0) > given.heard
  return {
    {call('HGETALL', key('disabled')), call('SMEMBERS', key('orders', rules.replica))},
    changes,
    exact(server_now),
    announced('notices', given.heard),
    stale and all_stops() or false,
    stale and {} or links_since(given.heard),
    announced('revoked', given.everything and 0 or given.heard),
    caps_since(given.heard),
    lapsed,
    full and 1 or 0,
  }
end

if (tonumber(call('GET', KEYS[2])) or 0) > rules.format then
  return redis.error_reply('NEWER format')
end
-- A write that waited out an outage may have been made in another epoch.
local behind = not given.serial and changes < given.heard
if name ~= 'join' and (epoch ~= ARGV[4] or behind) then
  return redis.error_reply('LOST data')
end
-- A write that was sent before this step found the script missing, and is being sent again.
if applied < tonumber(ARGV[5]) then return redis.error_reply('EARLY step') end
-- Its caller has been told that it failed, so a server that was frozen must not run it now.
if given.deadline and server_now > given.deadline then return {} end
-- A write is sent again until it is acknowledged, and must count once.
if given.serial then
  if given.serial <= applied then return {false} end
  call('HSET', key('applied'), rules.replica, given.serial)
end
-- The result, and then the events.
table.insert(events, 1, steps[name]() or false)
return events
