-- The items of kept responses. This follows store/local/kept.py.
-- Each has a time to live, so the server may evict it. What it counts for is noted apart from it.

local KEPT = {notes = key('kept-notes'), used = key('kept-used'), ends = key('kept-until')}

local function add_kept_bytes(size)
  return call('HINCRBY', key('meta'), 'kept_bytes', size)
end

local function drop_kept(id)
  local note = decoded(call('HGET', KEPT.notes, id))
  if note then add_kept_bytes(-note.size) end
  if note and note.session then call('SREM', key('session-kept', note.session), id) end
  call('DEL', key('kept', id))
  call('HDEL', KEPT.notes, id)
  call('ZREM', KEPT.used, id)
  call('ZREM', KEPT.ends, id)
end

local function drop_kept_of(session)
  for _, id in ipairs(call('SMEMBERS', key('session-kept', session))) do drop_kept(id) end
end

local function sweep_kept()
  local lapsed = call('ZRANGEBYSCORE', KEPT.ends, '-inf', exact(now), 'LIMIT', 0, 500)
  for _, id in ipairs(lapsed) do drop_kept(id) end
  return #lapsed
end

local function is_kept(id)
  return (tonumber(call('ZSCORE', KEPT.ends, id)) or 0) > now
end

-- False if the server has evicted it.
local function prolong(id)
  if call('EXPIRE', key('kept', id), math.ceil(given.seconds)) == 0 then return false end
  local is_sign_on = id:find('^person%-') -- These make room last.
  call('ZADD', KEPT.used, exact(is_sign_on and 2 * server_now or server_now), id)
  call('ZADD', KEPT.ends, exact(now + given.seconds), id)
  return true
end

function steps.kept()
  local found, seen, room = {}, {}, given.room
  for _, id in ipairs(given.ids) do
    while not seen[id] and is_kept(id) do
      seen[id] = true
      local item, before = unpack(call('HMGET', key('kept', id), 'item', 'before'))
      if not item then break end
      room = room - #item
      if room < 0 then return found end
      found[#found + 1] = {id, item, before}
      id = before
    end
  end
  return found
end

function steps.renew()
  local lacking = {}
  for _, id in ipairs(given.ids) do
    if not (is_kept(id) and prolong(id)) then lacking[#lacking + 1] = id end
  end
  return lacking
end

function steps.keep()
  local session = given.session
  if full or (session and call('EXISTS', key('deleted', session)) == 1) then return end
  for _, entry in ipairs(given.entries) do
    local id, item, before, size = unpack(entry)
    drop_kept(id)
    call('HSET', key('kept', id), 'item', item, 'before', before)
    call('HSET', KEPT.notes, id, cjson.encode({size = size, session = session}))
    if session then call('SADD', key('session-kept', session), id) end
    add_kept_bytes(size)
    prolong(id)
  end
  while add_kept_bytes(0) > given.most do
    local oldest = call('ZRANGE', KEPT.used, 0, 0)[1]
    if not oldest then return call('HDEL', key('meta'), 'kept_bytes') end
    drop_kept(oldest)
  end
end
