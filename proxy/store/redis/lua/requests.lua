-- The steps of a request. What is done to open calls follows sessions/effects.py.

local function open_calls(id)
  return decoded(call('HGET', key('session', id), 'open_calls')) or {}
end

local function set_open_calls(id, calls)
  if #calls == 0 then return call('HDEL', key('session', id), 'open_calls') end
  call('HSET', key('session', id), 'open_calls', cjson.encode(calls))
end

local function cut(id)
  local calls = open_calls(id)
  for _, each in ipairs(calls) do each.cut = true end
  set_open_calls(id, calls)
end

local function conversations_of(id)
  return decoded(call('HGET', key('session', id), 'conversations')) or {}
end

local function stop_of_client(client)
  return client ~= nil and call('HGET', key('client-stops'), client)
end

-- Returns the stop that the session is then under, if any.
local function join_family(id)
  local linked = given.may_link and adopt(id, given.parent)
  if linked == 'too deep' then return linked end
  local usd = linked and call('HGET', key('session', id), 'spent')
  for _, member in ipairs(usd and line_of(given.parent) or {}) do charge_session(member, usd) end
  local stopped = stop_over(id, given.marks)
  local children = linked and stopped and descendants(id) or {}
  for _, child in ipairs(children) do cut(child) end
  if #children > 0 then
    emit('stop.inherited', {sessions = children, by = cjson.decode(stopped).by})
    stops_changed()
  elseif linked and stopped then
    announce('links', next_change(), id)
  end
  -- A family's links must last as long as its youngest is at work.
  for _, member in ipairs(line_of(id)) do
    if member ~= id and call('EXISTS', key('session', member)) == 1 then see(member) end
    keep(member, stopped)
  end
  return stopped
end

-- This follows sessions/conversations.py.
local function note_conversation(id, marks)
  local continued, known = set_of(marks), {}
  for _, each in ipairs(conversations_of(id)) do
    if not continued[each] then known[#known + 1] = each end
  end
  known[#known + 1] = marks[#marks]
  if #known > rules.most_conversations then table.remove(known, 1) end
  call('HSET', key('session', id), 'conversations', cjson.encode(known))
end

local function start_request(id)
  see(id)
  call('DEL', key('deleted', id))
  lease(key('running'), id)
  if given.client then call('HSET', key('session', id), 'client', given.client) end
  return join_family(id)
end

-- The records of the session's ancestors, then of the parent that it names and that one's.
local function payers_above(id)
  local own, above = line_of(id), {}
  local in_line = set_of(own)
  local function add(member)
    local fields = call('HGETALL', key('session', member))
    above[#above + 1] = {member, #fields > 0 and fields}
  end
  for at = 2, #own do add(own[at]) end
  for _, member in ipairs(line_of(not in_line[given.parent] and given.parent)) do
    if not in_line[member] then
      if call('EXISTS', key('session', member)) == 1 then see(member) end
      add(member)
    end
  end
  return #above > 0 and above
end

function steps.admit()
  local id = given.session
  local stopped = id and start_request(id)
  if stopped == 'too deep' then return false end
  stopped = stopped or stop_of_client(given.client) or (given.parent and stop_over(given.parent))
  if given.marks and not stopped then note_conversation(id, given.marks) end
  local taken = not stopped and given.claim and take(given.claim)
  local fields = id and call('HGETALL', key('session', id)) or {}
  local above = (given.parent or set_of(fields).parent) and payers_above(id)
  -- As one string, which the replica reads far faster than a nested reply.
  return cjson.encode({stopped or false, #fields > 0 and fields, taken or false, above or false})
end

-- This and the next are for a request that was admitted while the server was away.
function steps.note_parent()
  if unless_deleted(given.session, see) then join_family(given.session) end
end

function steps.note_conversation()
  if unless_deleted(given.session, see) then note_conversation(given.session, given.marks) end
end

function steps.note_history()
  local id, left, repaired = given.session, {}, {}
  if not unless_deleted(id, see) then return end
  for _, each in ipairs(open_calls(id)) do
    if not given.answered[each.id] then
      table.insert(given.repaired[each.id] and repaired or left, each)
    end
  end
  for _, each in ipairs(repaired) do left[#left + 1] = each end
  set_open_calls(id, left)
  if next(given.answered) then call('HSET', key('session', id), 'any_answered', 1) end
  keep(id, stop_over(id))
end

function steps.rescue()
  local id = given.session
  if not unless_deleted(id, touch) then return {0, {}} end
  local count = count_rescue(id, given.route)
  keep(id, stop_over(id))
  return {count, call('HGETALL', key('session', id))}
end

function steps.note_break()
  local id = given.session
  if not unless_deleted(id, touch) then return end
  call('HSET', key('session', id), 'broken', given.broken)
  keep(id, stop_over(id))
end

function steps.take_break()
  return call('HDEL', key('session', given.session), 'broken')
end

local function add_turn(id, number)
  call('RPUSH', key('turns', id), number .. ' ' .. exact(now) .. ' ' .. given.turn)
  call('LTRIM', key('turns', id), -rules.max_turns, -1)
  while now - call('LINDEX', key('turns', id), 0):match(' (%S+)') > rules.retention do
    call('LPOP', key('turns', id))
  end
end

function steps.end_turn()
  local id, session = given.session, key('session', given.session)
  call('ZREM', key('running'), id)
  -- A full server takes on a session only if a stop may have to reach it through its parent.
  local served = given.served and (not full or parent_of(id))
  if not unless_deleted(id, served and touch or see) then return end
  local number = call('HINCRBY', session, 'turns', 1)
  if given.client then call('HSET', session, 'client', given.client) end
  if given.route then call('HSETNX', session, 'route:' .. given.route, '{}') end

  local calls, kept = open_calls(id), {}
  for _, each in ipairs(given.calls) do
    each.turn = number
    calls[#calls + 1] = each
  end
  for at, each in ipairs(calls) do
    each.cut = each.cut or given.cut
    if at > #calls - rules.most_open or each.turn > number - rules.max_turns then
      kept[#kept + 1] = each
    end
  end
  if #calls > 0 then set_open_calls(id, kept) end

  if not full then add_turn(id, number) end
  keep(id, stop_over(id))
  evict_surplus(UNSERVED, 2)
end
