-- Joining, keeping up, and the checks that come before every step.

local function restore()
  for _, text in ipairs(given.stops) do
    local stop = cjson.decode(text)
    if stop.session == null then
      call('HSETNX', key('client-stops'), stop.client, text)
    elseif call('HSETNX', key('stops'), stop.session, text) == 1 then
      touch(stop.session)
    end
  end
  for child, parent in pairs(given.parents) do
    touch(child)
    adopt(child, parent)
  end
  stops_changed()
end

local meta = call('HMGET', key('meta'), 'epoch', 'changes', 'stops')
local epoch, changes = meta[1], tonumber(meta[2]) or 0

-- The epoch names one unbroken life of the data. A replica that finds another puts its stops back.
function steps.join()
  call('SET', KEYS[2], rules.format)
  if not epoch or (epoch == given.epoch and changes < given.heard) then
    epoch = given.new_epoch
    call('HSET', key('meta'), 'epoch', epoch)
  end
  if given.epoch and epoch ~= given.epoch then restore() end
  return {epoch, changes, exact(server_now)}
end

function steps.sync()
  for _, id in ipairs(given.running) do lease(key('running'), id) end
  local lapsed = {}
  for _, id in ipairs(given.holding) do
    local held = call('HEXISTS', key('held'), id) == 1
    if held then lease(key('holding'), id) else lapsed[#lapsed + 1] = id end
  end
  for id, client in pairs(given.places) do lease(key('places', client), id) end
  count_leases(key('running'))
  local notices = call('ZRANGEBYSCORE', key('notices'), '(' .. given.heard, '+inf')
  local stale = given.everything or (tonumber(meta[3]) or 0) > given.heard
  return {changes, exact(server_now), notices, stale and all_stops() or false, lapsed}
end

if (tonumber(call('GET', KEYS[2])) or 0) > rules.format then
  return redis.error_reply('NEWER format')
end
-- A write that waited out an outage may have been made in another epoch.
local behind = not given.serial and changes < given.heard
if name ~= 'join' and (epoch ~= ARGV[4] or behind) then
  return redis.error_reply('LOST data')
end
-- Its caller has been told that it failed, so a server that was frozen must not run it now.
if given.deadline and server_now > given.deadline then return {} end
-- A write is sent again until it is acknowledged, and must count once.
if given.serial then
  local applied = key('applied', rules.replica)
  if given.serial <= (tonumber(call('GET', applied)) or 0) then return {events} end
  call('SET', applied, given.serial, 'EX', DAY)
end
return {events, steps[name]() or false}
