-- The files in this folder are joined into one script, and each call runs one of its `steps`.
-- Every key starts with KEYS[1], whose hash tag keeps them all in one slot of a cluster.

local call, null = redis.call, cjson.null
local name, given, rules = ARGV[1], cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local time = call('TIME')
local server_now = time[1] + time[2] / 1e6
local now = given.now or server_now
local steps, events = {}, {}

local DAY, LEASE = 86400, 5

local function key(kind, id)
  return KEYS[1] .. kind .. (id and ':' .. id or '')
end

-- A full server refuses a script's first write if that could use memory, and none after it. Stops
-- and the sweep must go on, so the steps see to it themselves that the data stops growing.
local full = type(redis.pcall('SET', key('nothing'), '', 'XX')) == 'table'
if full then call('DEL', key('nothing')) end

-- Lua and cjson would both round a time to 14 digits.
local function exact(number)
  return string.format('%.6f', number)
end

local function expire(which, seconds)
  call('EXPIRE', which, math.ceil(seconds))
end

local function decoded(text)
  return text and cjson.decode(text) or nil
end

-- For the replica that asked.
local function emit(type, fields)
  events[#events + 1] = {type, cjson.encode(fields)}
end

local function wake_replicas()
  call('PUBLISH', KEYS[1], '')
end

local function next_change()
  return call('HINCRBY', key('meta'), 'changes', 1)
end

-- For all replicas. The last entries are kept, so that one that was away can catch up.
local function announce(log, number, entry)
  call('ZADD', key(log), number, entry)
  call('ZREMRANGEBYRANK', key(log), 0, -10001)
  call('PERSIST', key(log))
  wake_replicas()
end

local function announced(log, after)
  return call('ZRANGEBYSCORE', key(log), '(' .. after, '+inf')
end

local function notify(notice)
  notice.number, notice.at, notice.replica = next_change(), exact(server_now), rules.replica
  announce('notices', notice.number, cjson.encode(notice))
  return notice.number
end

-- A lease lapses unless its replica renews it, so a replica that dies holds nothing for long.
local function lease(set, member)
  call('ZADD', set, exact(server_now + LEASE), member)
  call('PERSIST', set)
end

local function is_leased(set, member)
  return (tonumber(call('ZSCORE', set, member)) or 0) > server_now
end

local function count_leases(set)
  call('ZREMRANGEBYSCORE', set, '-inf', exact(server_now))
  return call('ZCARD', set)
end
