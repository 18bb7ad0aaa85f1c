-- Limits, budgets and usage. This follows store/local/ledger.py.
-- Spending has no expiry, since a server that is short of memory may evict any key that has one.

local MINUTE, SPENT_DAYS = 60, 32
-- How long a replica keeps its place in line without asking again.
local PLACE_SECONDS = 1

local function spent(client, first_day)
  local days, total = call('HGETALL', key('spent', client)), 0
  for at = 1, #days, 2 do
    local day = tonumber(days[at])
    if day >= first_day then total = total + days[at + 1] end
  end
  return total
end

-- Returns whether the client's budget is spent.
local function tell_of_client(client)
  local budget = given.budget
  if not budget then return false end
  local standing = {session = null, usd = budget.usd, spent = spent(client, budget.first_day)}
  return tell(key('told'), client, standing, budget.first_day)
end

local function left_for(claim)
  local left = claim.usd - spent(claim.client, given.first_day) - SLACK
  -- A reload may have lowered it.
  if left <= 0 then tell_of_client(claim.client) end
  return left
end

local function wait_for_request(client, limit)
  local requests = key('requests', client)
  call('ZREMRANGEBYSCORE', requests, '-inf', exact(now - MINUTE))
  local blocking = call('ZRANGE', requests, -limit, -limit, 'WITHSCORES')[2]
  return blocking and blocking + MINUTE - now
end

local function wait_for_tokens(client, limit)
  local stored, seconds, tokens = call('HGETALL', key('tokens', client)), {}, {}
  for at = 1, #stored, 2 do
    local second = tonumber(stored[at])
    if second + MINUTE > now then
      seconds[#seconds + 1], tokens[second] = second, stored[at + 1]
    else
      call('HDEL', key('tokens', client), stored[at])
    end
  end
  table.sort(seconds)
  local total = 0
  for at = #seconds, 1, -1 do
    total = total + tokens[seconds[at]]
    if total >= limit then return seconds[at] + MINUTE - now end
  end
end

local function refusal(client, claim)
  if claim.usd and claim.when_spent ~= 'free' and left_for(claim) <= 0 then return 'budget', 0 end
  local wait = claim.requests and wait_for_request(client, claim.requests)
  if wait then return 'requests_per_minute', wait end
  wait = claim.tokens and wait_for_tokens(client, claim.tokens)
  if wait then return 'tokens_per_minute', wait end
  if claim.concurrent and count_leases(key('places', client)) >= claim.concurrent then
    return 'concurrent', 1
  end
end

-- Returns the limit that refuses the claim, if one does, and the wait.
local function take(claim)
  local client = claim.client
  local limit, wait = refusal(client, claim)
  if limit then return {limit, exact(wait)} end
  if claim.requests then
    call('ZADD', key('requests', client), exact(now), claim.id)
    expire(key('requests', client), MINUTE + 1)
  end
  if claim.concurrent then lease(key('places', client), claim.id) end
  return {false, false}
end

function steps.release()
  call('ZREM', key('places', given.client), given.id)
end

-- An account is a client's name, or a colon and a session's id.
-- Each replica keeps one total for an account, which lapses like a lease.
local function set_reserved(account, total)
  -- So that the others' next sync tells them of it.
  if account:sub(1, 1) ~= ':' then call('ZADD', key('spenders'), exact(server_now), account) end
  if total.usd <= 0 and total.tokens <= 0 then
    return call('HDEL', key('reserved', account), rules.replica)
  end
  local entry = string.format('%s %.17g %.17g', exact(server_now + LEASE), total.usd, total.tokens)
  call('HSET', key('reserved', account), rules.replica, entry)
end

function steps.set_reserved()
  for account, total in pairs(given.totals) do set_reserved(account, total) end
end

local function reserved_elsewhere(account)
  local entries, usd, tokens = call('HGETALL', key('reserved', account)), 0, 0
  for at = 1, #entries, 2 do
    local lapses_at, its_usd, its_tokens = entries[at + 1]:match('(%S+) (%S+) (%S+)')
    if tonumber(lapses_at) <= server_now then
      call('HDEL', key('reserved', account), entries[at])
    elseif entries[at] ~= rules.replica then
      usd, tokens = usd + its_usd, tokens + its_tokens
    end
  end
  return usd, tokens
end

-- Replicas wait in line, or a busy one would hand its room from each request to its next.
-- One that leaves room to `spare` keeps nobody waiting, and so needs no turn.
local function has_turn(account, fits, spare)
  local line, place = key('line', account), key('in-line', account) .. ':'
  local first = call('ZRANGE', line, 0, 0)[1]
  while first and call('EXISTS', place .. first) == 0 do
    call('ZREM', line, first)
    first = call('ZRANGE', line, 0, 0)[1]
  end
  if spare or fits and (first or rules.replica) == rules.replica then
    if first then call('ZREM', line, rules.replica) end
    return true
  end
  call('ZADD', line, 'NX', exact(server_now), rules.replica)
  expire(line, PLACE_SECONDS)
  call('SET', place .. rules.replica, 1, 'EX', PLACE_SECONDS)
end

-- Nil if the budget is spent.
local function room_in(account, left)
  if left + given.used.usd <= 0 then return nil end
  local usd, tokens = reserved_elsewhere(account)
  usd, tokens = usd + given.others[account].usd, tokens + given.others[account].tokens
  local fits, spare = usd < left + given.used.usd, usd + given.amount.usd < left
  return {account = account, fits = fits, spare = spare, tokens = tokens}
end

-- Returns whether it fits, then the limit that refuses it, if one does, the wait and the session.
function steps.reserve()
  local claim, client, rooms = given.claim, given.claim.client, {}
  if claim.usd or claim.tokens then
    rooms[1] = room_in(client, claim.usd and left_for(claim) or math.huge)
    if not rooms[1] then return {0, 'budget', '0', false} end
  end
  for _, admitted in ipairs(claim.caps or {}) do
    local id = admitted.session
    local cap, usd = cap_of(id)
    local room = room_in(':' .. id, (cap or math.huge) - usd - SLACK)
    if not room then
      charge_session(id, 0) -- A reload may have lowered it.
      return {0, 'budget', '0', id}
    end
    rooms[#rooms + 1] = room
  end
  if claim.tokens then
    local room, limit = rooms[1], claim.tokens + given.used.tokens
    local wait = wait_for_tokens(client, limit)
    if wait then return {0, 'tokens_per_minute', exact(wait), false} end
    local function has_room(left) return left > 0 and not wait_for_tokens(client, left) end
    room.spare = room.spare and has_room(claim.tokens - room.tokens - given.amount.tokens)
    room.fits = room.spare or room.fits and has_room(limit - room.tokens)
  end
  -- The client's comes last, so that a family which waits for its own cap holds up no other.
  for at = #rooms, 1, -1 do
    local room = rooms[at]
    if not has_turn(room.account, room.fits, room.spare) then return {0, false, false, false} end
  end
  steps.set_reserved()
  return {1, false, false, false}
end

local function keep_usage(day)
  call('PERSIST', key('usage', day))
  call('ZADD', key('usage-days'), day, day)
end

local function keep_spent(client)
  call('PERSIST', key('spent', client))
  call('ZADD', key('spenders'), exact(server_now), client)
end

local function charge_client(client, usd)
  local days = key('spent', client)
  if call('HSETNX', days, given.day, 0) == 1 then
    for _, day in ipairs(call('HKEYS', days)) do
      if tonumber(day) < given.day - SPENT_DAYS then call('HDEL', days, day) end
    end
  end
  call('HINCRBYFLOAT', days, given.day, usd)
  keep_spent(client)
  if given.tokens then
    call('HINCRBYFLOAT', key('tokens', client), math.floor(now), given.tokens)
    expire(key('tokens', client), MINUTE + 1)
  end
  -- So that all know of it, should the server go away the next moment.
  if tell_of_client(client) then wake_replicas() end
end

function steps.charge()
  for kind, amount in pairs(given.amounts) do
    call('HINCRBYFLOAT', key('usage', given.day), given.row .. '\n' .. kind, amount)
  end
  keep_usage(given.day)
  if given.client then charge_client(given.client, given.amounts.usd or 0) end
  for _, each in ipairs(given.sessions) do charge_sessions(unpack(each)) end
end

local function sweep_ledger()
  local oldest = '(' .. math.floor(now / DAY) - rules.usage_days
  for _, day in ipairs(call('ZRANGEBYSCORE', key('usage-days'), '-inf', oldest)) do
    call('DEL', key('usage', day))
    call('ZREM', key('usage-days'), day)
  end
  local idle = exact(server_now - SPENT_DAYS * DAY)
  for _, client in ipairs(call('ZRANGEBYSCORE', key('spenders'), '-inf', idle)) do
    call('DEL', key('spent', client), key('reserved', client))
    call('HDEL', key('told'), client)
    call('ZREM', key('spenders'), client)
  end
end

-- Takes over the keys that were written with an expiry, and puts back what a server has lost.
function steps.join_ledger()
  local today = math.floor(now / DAY)
  for day = today - rules.usage_days, today do
    if call('TTL', key('usage', day)) >= 0 then keep_usage(day) end
  end
  for _, client in ipairs(given.clients) do
    if call('TTL', key('spent', client)) >= 0 then keep_spent(client) end
  end
  for _, each in ipairs(given.spent) do
    local client, day, usd = unpack(each)
    if tonumber(usd) > (tonumber(call('HGET', key('spent', client), day)) or 0) then
      call('HSET', key('spent', client), day, usd)
      keep_spent(client)
    end
  end
  for _, each in ipairs(given.caps) do restore_cap(unpack(each)) end
end

-- Returns the time, and of each client that was active since the last its spending by day and
-- what other replicas have reserved.
function steps.sync_ledger()
  sweep_ledger()
  for account, total in pairs(given.reserved) do set_reserved(account, total) end
  local spenders = {}
  for at, client in ipairs(call('ZRANGEBYSCORE', key('spenders'), given.since, '+inf')) do
    spenders[at] = {client, call('HGETALL', key('spent', client)), tostring((reserved_elsewhere(client)))}
  end
  return {exact(server_now), spenders}
end

-- Returns how many replicas there are, and of each session what is taken and an operator's cap.
function steps.view_caps()
  local rows = {}
  for at, id in ipairs(given.sessions) do
    local cap, usd = unpack(call('HMGET', key('session', id), 'cap', 'spent'))
    rows[at] = {id, tostring((usd or 0) + reserved_elsewhere(':' .. id)), cap}
  end
  return {call('ZCOUNT', key('replicas'), exact(server_now - 2 * MINUTE), '+inf'), rows}
end

function steps.spent()
  return tostring(spent(given.client, given.first_day))
end

function steps.usage()
  return call('HGETALL', key('usage', given.day))
end

function steps.usage_days()
  local days = {}
  for day = given.first_day, math.floor(now / DAY) do
    if call('EXISTS', key('usage', day)) == 1 then days[#days + 1] = day end
  end
  return days
end
