-- Limits, budgets and usage. This follows store/ledger.py.

local MINUTE = 60

local function spent(client, first_day)
  local days, total = call('HGETALL', key('spent', client)), 0
  for at = 1, #days, 2 do
    local day = tonumber(days[at])
    if day >= first_day then total = total + days[at + 1] end
    if day < now / DAY - 32 then call('HDEL', key('spent', client), days[at]) end
  end
  return total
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

local function refusal(client, claim, usd)
  if claim.usd and usd >= claim.usd then return 'budget', 0 end
  local wait = claim.requests and wait_for_request(client, claim.requests)
  if wait then return 'requests_per_minute', wait end
  wait = claim.tokens and wait_for_tokens(client, claim.tokens)
  if wait then return 'tokens_per_minute', wait end
  if claim.concurrent and count_leases(key('places', client)) >= claim.concurrent then
    return 'concurrent', 1
  end
end

-- Returns what the client has spent, then the limit that refuses it, if one does, and the wait.
local function take(claim)
  local client = claim.client
  local usd = claim.usd and spent(client, given.first_day) or 0
  local limit, wait = refusal(client, claim, usd)
  if limit then return {tostring(usd), limit, exact(wait)} end
  if claim.requests then
    call('ZADD', key('requests', client), exact(now), claim.id)
    expire(key('requests', client), MINUTE + 1)
  end
  if claim.concurrent then lease(key('places', client), claim.id) end
  return {tostring(usd), false, false}
end

function steps.release()
  call('ZREM', key('places', given.client), given.id)
end

function steps.charge()
  local usage = key('usage', given.day)
  for kind, amount in pairs(given.amounts) do
    call('HINCRBYFLOAT', usage, given.row .. '\n' .. kind, amount)
  end
  expire(usage, (rules.usage_days + 1) * DAY)
  if not given.client then return end
  call('HINCRBYFLOAT', key('spent', given.client), given.day, given.amounts.usd or 0)
  expire(key('spent', given.client), 32 * DAY)
  if given.tokens then
    call('HINCRBYFLOAT', key('tokens', given.client), math.floor(now), given.tokens)
    expire(key('tokens', given.client), MINUTE + 1)
  end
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
