-- Sessions' caps, and the events of any budget. This follows store/budgets.py and local/caps.py.

local SLACK = 1e-9
local LEVELS = {{0.8, 'budget.warning'}, {1, 'budget.exceeded'}}

-- Emits what has not been said yet of this amount in this period. Returns whether it is spent.
local function tell(hash, field, standing, first_day)
  local about = string.format('%.17g %d', standing.usd, first_day)
  local told_about, told = (call('HGET', hash, field) or ''):match('(.*) (%d)')
  local level = told_about == about and tonumber(told) or 0
  standing.client = given.client or null
  while LEVELS[level + 1] and standing.spent + SLACK >= standing.usd * LEVELS[level + 1][1] do
    level = level + 1
    emit(LEVELS[level][2], standing)
  end
  call('HSET', hash, field, about .. ' ' .. level)
  return level == #LEVELS
end

-- Returns its cap, if it has one, and what it and its descendants have spent.
local function cap_of(id)
  local cap, parent, usd = unpack(call('HMGET', key('session', id), 'cap', 'parent', 'spent'))
  return tonumber(cap) or not parent and given.usual_cap, tonumber(usd) or 0
end

local function charge_session(id, usd)
  local session = key('session', id)
  -- A parent need never make a request of its own.
  if call('EXISTS', session) == 0 then
    if not unless_deleted(id, touch) or call('EXISTS', session) == 0 then return end
    if given.client then call('HSET', session, 'client', given.client) end
  end
  call('HINCRBYFLOAT', session, 'spent', usd)
  local cap, total = cap_of(id)
  if cap then tell(session, 'told', {session = id, usd = cap, spent = total}, 0) end
end

-- One may have gained a parent since the request was admitted, which then pays too.
local function charge_sessions(payers, usd)
  local pays = set_of(payers)
  for _, id in ipairs(payers) do
    local parent = parent_of(id)
    if parent and not pays[parent] then payers[#payers + 1], pays[parent] = parent, true end
    charge_session(id, usd)
  end
end

-- For a server that has lost its data, from what a replica remembers.
local function restore_cap(id, client, usd, cap, when_spent)
  local session = key('session', id)
  touch(id)
  for field, value in pairs({client = client, cap = cap, when_spent = when_spent}) do
    if value ~= null then call('HSETNX', session, field, value) end
  end
  if tonumber(usd) > select(2, cap_of(id)) then call('HSET', session, 'spent', usd) end
end
