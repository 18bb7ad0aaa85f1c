-- The clients and keys that are made at run time. This follows store/clients.py.

local function stored_version(slot)
  local entry = decoded(call('HGET', key('clients'), slot))
  return entry and entry.version or 0
end

function steps.save_clients()
  if given.adds and full then return 'full' end
  if given.after and stored_version(given.entries[1][1]) > given.after then return 'changed' end
  for _, entry in ipairs(given.entries) do
    local slot, version, text = unpack(entry)
    if version > stored_version(slot) then
      call('HSET', key('clients'), slot, text)
      call('ZADD', key('client-changes'), next_change(), slot)
    end
  end
  wake_replicas()
  return 'saved'
end

-- Returns the number of the last change given, whether there may be more, and their entries.
function steps.sync_clients()
  for id, at in pairs(given.used) do
    if at > (tonumber(call('HGET', key('key-uses'), id)) or 0) then
      call('HSET', key('key-uses'), id, exact(at))
    end
  end
  local changed = call(
    'ZRANGEBYSCORE', key('client-changes'), '(' .. given.since, '+inf',
    'WITHSCORES', 'LIMIT', 0, given.most
  )
  local texts = {}
  for at = 1, #changed, 2 do
    texts[#texts + 1] = call('HGET', key('clients'), changed[at]) or nil
  end
  return {tonumber(changed[#changed]) or given.since, #changed == 2 * given.most, texts}
end

function steps.key_uses()
  local times = {}
  for at, id in ipairs(given.ids) do times[at] = call('HGET', key('key-uses'), id) end
  return times
end
