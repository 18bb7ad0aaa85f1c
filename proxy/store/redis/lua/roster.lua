-- Which replicas there are, and telling them to reload. An earlier release fails on a notice of a
-- kind that it does not know, so these orders have keys of their own.

do
  local REMEMBERED = 120

  -- An earlier release writes nothing of itself. It shows only by listening on one channel of two.
  local function count_earlier()
    local counts = redis.pcall('PUBSUB', 'NUMSUB', KEYS[1], key('roster'))
    return (counts[4] or 0) > 0 and math.max(counts[2] - counts[4], 0) or 0
  end

  -- Each as its id, what it last said of itself, and whether that was lately.
  function steps.roster()
    local found, members = {}, call('HGETALL', key('members'))
    for at = 1, #members, 2 do
      local id = members[at]
      local silence = server_now - (tonumber(call('ZSCORE', key('replicas'), id)) or 0)
      if silence > REMEMBERED then
        call('HDEL', key('members'), id)
      else
        found[#found + 1] = {id, members[at + 1], silence < LEASE and 1 or 0}
      end
    end
    for number = 1, count_earlier() do found[#found + 1] = {'earlier-' .. number, false, 1} end
    return found
  end

  function steps.leave_roster()
    call('HDEL', key('members'), given.id)
  end

  function steps.order_reload()
    local asked = {}
    for _, replica in ipairs(steps.roster()) do
      local view = decoded(replica[2])
      if not given.group or (view and view.group == given.group) then
        asked[#asked + 1] = replica
        call('SADD', key('orders', replica[1]), given.ticket)
        expire(key('orders', replica[1]), REMEMBERED)
      end
    end
    wake_replicas()
    return asked
  end

  function steps.report_reload()
    call('SREM', key('orders', rules.replica), given.ticket)
    call('HSET', key('members'), rules.replica, given.view)
    call('HSET', key('reloaded', given.ticket), rules.replica, given.outcome)
    expire(key('reloaded', given.ticket), REMEMBERED)
  end

  function steps.reload_outcomes()
    return call('HVALS', key('reloaded', given.ticket))
  end
end
