-- Grants, and the calls that each replica holds for approval.

local function grants_of(session, client)
  return session and key('session-grants', session) or key('client-grants', client or '')
end

local function grants_beside(grant)
  return grants_of(grant.session ~= null and grant.session, grant.client ~= null and grant.client)
end

function steps.allow()
  local grant = decoded(given.grant)
  if not grant then return 1 end
  local session = grant.session ~= null and grant.session
  if session and call('EXISTS', key('deleted', session)) == 1 then return 0 end
  call('HSET', key('grants'), grant.id, given.grant)
  call('SADD', grants_beside(grant), grant.id)
  if session then
    touch(session)
    keep(session, stop_over(session))
  end
  return 1
end

function steps.revoke()
  local text = call('HGET', key('grants'), given.id)
  if not text then return false end
  call('HDEL', key('grants'), given.id)
  call('SREM', grants_beside(cjson.decode(text)), given.id)
  return text
end

function steps.grants()
  return call('HVALS', key('grants'))
end

function steps.grants_for()
  local found, always = {}, grants_of(nil, given.client)
  for _, id in ipairs(call('SUNION', always, grants_of(given.session, given.client))) do
    found[#found + 1] = call('HGET', key('grants'), id) or nil
  end
  return found
end

-- Its replica fell silent, so nobody knows whether that one had taken a decision.
local LAPSED = 'its replica is gone'

local function take_down(id, outcome)
  call('HDEL', key('held'), id)
  call('ZREM', key('holding'), id)
  call('SET', key('outcome', id), outcome, 'EX', DAY)
end

function steps.post()
  call('HSET', key('held'), given.id, given.approval)
  call('PERSIST', key('held'))
  lease(key('holding'), given.id)
end

function steps.take_down()
  take_down(given.id, given.outcome)
end

-- Returns the approvals that wait, then those whose replica has died, which it takes down.
function steps.held()
  local held, waiting, orphaned = call('HGETALL', key('held')), {}, {}
  for at = 1, #held, 2 do
    local alive = is_leased(key('holding'), held[at])
    table.insert(alive and waiting or orphaned, held[at + 1])
    if not alive then take_down(held[at], LAPSED) end
  end
  return {waiting, orphaned}
end

function steps.find_held()
  return is_leased(key('holding'), given.id) and call('HGET', key('held'), given.id)
end

-- Passes a decision to the replica that holds the call. Returns the approval, or else its outcome.
function steps.forward()
  local approval = call('HGET', key('held'), given.id)
  if not approval then return {false, call('GET', key('outcome', given.id))} end
  if not is_leased(key('holding'), given.id) then return {false, LAPSED} end
  -- Only the first is passed on, until it has had time to be carried out.
  if not call('SET', key('deciding', given.id), 1, 'NX', 'EX', LEASE) then
    return {false, 'a moment ago'}
  end
  notify({type = 'decision', ticket = given.ticket, body = given.body})
  return {approval, false}
end

-- As told by the replica that held it.
function steps.outcome()
  local outcome = call('GET', key('outcome', given.id))
  return outcome ~= LAPSED and outcome
end

function steps.answer()
  notify({type = 'answer', ticket = given.ticket, body = given.body})
end

-- The results of withheld calls, kept for as long as OpenAI keeps a response.
function steps.owe()
  if not given.results then return call('DEL', key('owed', given.id)) end
  call('SET', key('owed', given.id), given.results, 'EX', 30 * DAY)
end

function steps.owed()
  return call('GET', key('owed', given.id))
end
