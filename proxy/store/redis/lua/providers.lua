-- Disabled providers, and providers' limits. The limits follow local/quotas.py.

function steps.disable()
  call('HSETNX', key('disabled'), given.provider, given.record)
  wake_replicas()
end

function steps.enable()
  call('HDEL', key('disabled'), given.provider)
  wake_replicas()
end

do
  local MINUTE = 60

  local function second_at(at)
    return decoded(call('HGET', key('quota', given.provider), math.floor(at)))
  end

  local function add(at, requests, tokens)
    local quota, second = key('quota', given.provider), second_at(at) or {0, 0, 0}
    local last_at = exact(math.max(tonumber(second[1]), at))
    second = {last_at, second[2] + requests, math.max(second[3] + tokens, 0)}
    call('HSET', quota, math.floor(at), cjson.encode(second))
    expire(quota, 2 * MINUTE)
  end

  function steps.draw()
    local quota, seconds = key('quota', given.provider), {}
    local fields = call('HGETALL', quota)
    for at = 1, #fields, 2 do
      local second = cjson.decode(fields[at + 1])
      second.wait = second[1] + MINUTE - given.at
      if second.wait > 0 then seconds[#seconds + 1] = second else call('HDEL', quota, fields[at]) end
    end
    table.sort(seconds, function(one, other) return one.wait > other.wait end)
    local requests, tokens = given.requests_per_minute or 1 / 0, given.tokens_per_minute or 1 / 0
    for _, second in ipairs(seconds) do
      requests, tokens = requests - second[2], tokens - second[3]
      if requests <= 0 or tokens <= 0 then return exact(second.wait) end
    end
    add(given.at, 1, given.tokens)
    return '0'
  end

  function steps.settle_draw()
    if second_at(given.at) then add(given.at, 0, -given.tokens) end
    if given.used > 0 then add(now, 0, given.used) end
  end
end
