-- Parents, children, and the stops that cover them.

local function parent_of(id)
  return call('HGET', key('session', id), 'parent')
end

-- The session, then its ancestors.
local function line_of(id)
  local line = {}
  while id do
    line[#line + 1] = id
    id = parent_of(id)
  end
  return line
end

-- The youngest generation first.
local function descendants(id)
  local family, seen, found = {id}, {[id] = true}, {}
  for _, member in ipairs(family) do
    for _, child in ipairs(call('SMEMBERS', key('children', member))) do
      if not seen[child] then family[#family + 1], seen[child] = child, true end
    end
  end
  for at = #family, 2, -1 do found[#found + 1] = family[at] end
  return found
end

local function generations_below(id)
  local deepest = descendants(id)[1]
  return deepest and #line_of(deepest) - #line_of(id) or 0
end

local function set_of(list)
  local set = {}
  for _, each in ipairs(list) do set[each] = true end
  return set
end

-- This follows StoredStop.holds.
local function holds(stop, marks)
  local ends, conversations = tonumber(stop['until']), stop.conversations
  if ends and now < ends then return true end
  if not conversations then return not ends end
  if not marks then return true end
  local stopped = set_of(conversations)
  for _, mark in ipairs(marks) do
    if stopped[mark] then return true end
  end
  return false
end

local function stop_over(id, marks)
  for _, member in ipairs(line_of(id)) do
    local text = call('HGET', key('stops'), member)
    if text and holds(cjson.decode(text), marks) then return text end
  end
  return false
end

local function stops_changed()
  call('HSET', key('meta'), 'stops', next_change())
  wake_replicas()
end

local function link(child, parent)
  call('HSET', key('session', child), 'parent', parent)
  call('SADD', key('children', parent), child)
end

-- The first parent stands, so that a child cannot leave a stop by naming another.
local function adopt(child, parent)
  if parent_of(child) then return false end
  local line = line_of(parent)
  for _, member in ipairs(line) do
    if member == child then return false end
  end
  -- Counted both ways, since every request of a family walks its line while Redis waits.
  if #line + generations_below(child) > rules.generations then return 'too deep' end
  link(child, parent)
  return true
end

local function links_since(change)
  local links = {}
  for at, child in ipairs(announced('links', change)) do links[at] = {child, parent_of(child)} end
  return links
end

-- All that a replica needs to go on refusing stopped sessions while it cannot ask.
local function all_stops()
  local links = {}
  for _, stopped in ipairs(call('HKEYS', key('stops'))) do
    for _, child in ipairs(descendants(stopped)) do
      links[#links + 1] = {child, parent_of(child)}
    end
  end
  return {call('HVALS', key('stops')), call('HVALS', key('client-stops')), links}
end
