-- Which replicas there are, and telling them to reload. An earlier release fails on a notice of a
-- kind that it does not know, so these orders have keys of their own.

do
  local REMEMBERED = 120

  -- Each as its id, what it last said of itself, and whether that was lately.
  local function roster()
    for _, id in ipairs(call('HKEYS', key('members'))) do
      if (tonumber(call('ZSCORE', key('replicas'), id)) or 0) < server_now - REMEMBERED then
        call('HDEL', key('members'), id)
      end
    end
    local found = {}
    local seen = call(
      'ZRANGEBYSCORE', key('replicas'), exact(server_now - REMEMBERED), '+inf', 'WITHSCORES')
    for at = 1, #seen, 2 do
      local view = call('HGET', key('members'), seen[at])
      local heard = tonumber(seen[at + 1]) > server_now - LEASE
      -- An earlier release says nothing of itself, not even that it is leaving.
      if view ~= '' and (view or heard) then found[#found + 1] = {seen[at], view, heard and 1 or 0} end
    end
    return found
  end

  steps.roster = roster

  function steps.leave_roster()
    roster()
    call('HSET', key('members'), rules.replica, '')
  end

  function steps.order_reload()
    local asked = {}
    for _, replica in ipairs(roster()) do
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
