-- An operator's steps, and what the admin API reads.

function steps.cancel()
  cut(given.session)
  notify({type = 'cancel', session = given.session})
  emit('session.cancelled', {session = given.session})
end

-- This follows sessions/conversations.py.
local function stop_of_conversations(id, old)
  local known, stopped = set_of(conversations_of(id)), set_of(old and old.conversations or {})
  local conversations = {}
  for mark in pairs(known) do stopped[mark] = mark ~= rules.opening or nil end
  for mark in pairs(stopped) do conversations[#conversations + 1] = mark end
  local whole = known[rules.opening] or #conversations == 0
  return {
    ['until'] = whole and exact(now + given.lasts) or nil,
    conversations = conversations[1] and conversations,
  }
end

function steps.stop()
  local id, children = given.session, descendants(given.session)
  touch(id)
  if given.client then call('HSETNX', key('session', id), 'client', given.client) end
  local old = decoded(call('HGET', key('stops'), id))
  if not old or given.lasts then
    local stop = given.lasts and stop_of_conversations(id, old) or {}
    stop.since, stop.session, stop.by = exact(now), id, given.by
    call('HSET', key('stops'), id, cjson.encode(stop))
  end
  cut(id)
  keep(id, true)
  call('HDEL', key('session', id), 'broken')
  for _, child in ipairs(children) do
    cut(child)
    keep(child, true)
    call('HDEL', key('session', child), 'broken')
  end
  stops_changed()
  local client = call('HGET', key('session', id), 'client') or null
  emit('session.stopped', {session = id, client = client, children = children[1] and children, by = given.by})
end

function steps.resume()
  local id = given.session
  if call('HDEL', key('stops'), id) == 0 then return end
  touch(id)
  keep(id, stop_over(id))
  stops_changed()
  local client = call('HGET', key('session', id), 'client') or null
  emit('session.resumed', {session = id, client = client})
end

function steps.set_cap()
  local id, session = given.session, key('session', given.session)
  touch(id)
  if given.client then call('HSETNX', session, 'client', given.client) end
  call('HSET', session, 'cap', given.usd)
  if given.when_spent then call('HSET', session, 'when_spent', given.when_spent) end
  charge_session(id, 0)
  announce('caps', next_change(), id)
end

-- Each session whose cap has been set since that change, with its record.
local function caps_since(change)
  local found = {}
  for _, id in ipairs(announced('caps', change)) do
    local fields = call('HGETALL', key('session', id))
    if #fields > 0 then found[#found + 1] = {id, fields} end
  end
  return found
end

function steps.unpin()
  unpin(given.session, 'operator')
end

function steps.delete()
  local id = given.session
  forget(id)
  call('SET', key('deleted', id), notify({type = 'delete', session = id}), 'EX', DAY)
  emit('session.deleted', {session = id})
end

function steps.stop_client()
  local stop = {since = exact(now), client = given.client, by = given.by}
  call('HSETNX', key('client-stops'), given.client, cjson.encode(stop))
  stops_changed()
  emit('session.stopped', {session = null, client = given.client})
end

-- One batch of a stopped client's sessions, so that no script holds the server for long.
function steps.cut_client()
  local scanned = call('ZSCAN', key('created'), given.cursor, 'COUNT', 1000)
  local prefix = given.client .. ':'
  for at = 1, #scanned[2], 2 do
    local id = scanned[2][at]
    if id:sub(1, #prefix) == prefix then
      cut(id)
      call('HDEL', key('session', id), 'broken')
    end
  end
  return scanned[1]
end

function steps.resume_client()
  if call('HDEL', key('client-stops'), given.client) == 0 then return end
  stops_changed()
  emit('session.resumed', {session = null, client = given.client})
end

function steps.stopped_clients()
  return call('HKEYS', key('client-stops'))
end

function steps.record()
  return call('HGETALL', key('session', given.session))
end

local function summary(id)
  local client = call('HGET', key('session', id), 'client')
  local stop = stop_over(id) or (client and call('HGET', key('client-stops'), client))
  local running = is_leased(key('running'), id) and 1 or 0
  return {id, call('HGETALL', key('session', id)), stop, running, descendants(id)}
end

function steps.summary()
  return summary(given.session)
end

-- Returns where the next batch starts, if there is one, and this batch.
function steps.summaries()
  local ids = call('ZREVRANGEBYSCORE', key('created'), '(' .. given.before, '-inf', 'LIMIT', 0, 200)
  local found = {}
  for _, id in ipairs(ids) do
    if not given.client or call('HGET', key('session', id), 'client') == given.client then
      found[#found + 1] = summary(id)
    end
  end
  return {#ids == 200 and call('ZSCORE', key('created'), ids[#ids]), found}
end

function steps.turns()
  local turns = call('LRANGE', key('turns', given.session), -given.last, -1)
  return {turns, call('HGETALL', key('session', given.session))}
end
