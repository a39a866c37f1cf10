-- Models of edited tables and maps in plain Lua, and the key distributions of their specs.
local reference = require "spec.support.reference"

local edits = {}

local MIN, MAX = -(1 << 31), (1 << 31) - 1

local function serialize_key(key) return table.concat(key, ",") end

local Model = {}
Model.__index = Model

-- With `reuses_rows` it numbers keys as a map does, and otherwise as a table does.
function edits.create_model(reuses_rows)
  return setmetatable({ entries = {}, row_count = 0, free_rows = {}, reuses_rows = reuses_rows }, Model)
end

function Model:find(key) return self.entries[serialize_key(key)] end

-- Returns the key's entry, and whether it is new.
function Model:insert(key)
  local entry = self:find(key)
  local row = self.reuses_rows and (entry and entry.row or table.remove(self.free_rows))
  if not row then self.row_count = self.row_count + 1 end
  if entry then return entry, false end
  entry = { key = key, row = row or self.row_count }
  self.entries[serialize_key(key)] = entry
  return entry, true
end

function Model:erase(key)
  local entry = self:find(key)
  self.entries[serialize_key(key)] = nil
  self.free_rows[#self.free_rows + 1] = entry and entry.row
  return entry ~= nil
end

-- By ascending row.
function Model:list_entries()
  local entries = {}
  for _, entry in pairs(self.entries) do entries[#entries + 1] = entry end
  table.sort(entries, function(a, b) return a.row < b.row end)
  return entries
end

-- Compares the keys of `index`, and its rows for `queries`, with the model's.
function Model:check(index, queries)
  local entries, coords, rows = self:list_entries(), index:keys()
  reference.assert_same(#entries, #index, "key count")
  reference.assert_same(self.row_count, index:stats().rows, "row count")
  reference.assert_same(reference.map_list(entries, function(entry) return entry.key end), coords, "keys")
  reference.assert_same(reference.map_list(entries, function(entry) return entry.row end), rows, "rows")
  reference.assert_same(rows:totable(), index:query(coords), "rows of the keys")
  reference.assert_same(reference.map_list(queries, function(key) return (self:find(key) or {}).row or 0 end),
    index:query(queries), "queries")
end

-- Returns `count` keys, of which about half are among the model's.
function Model:mix_keys(count, generate_key, round)
  local entries, keys = self:list_entries(), {}
  for i = 1, count do
    keys[i] = #entries > 0 and math.random(2) == 1 and entries[math.random(#entries)].key
      or generate_key(round)
  end
  return keys
end

local function create_generator(dims, get_coordinate)
  return function(round)
    local key = {}
    for axis = 1, dims do key[axis] = get_coordinate(round, axis) end
    return key
  end
end

local function draw_near_limits() return ({ MIN, -2, MAX - 3 })[math.random(3)] + math.random(0, 3) end

-- Each is a name, the dimension count, and a function from the round, 1 to 30, to a random key.
edits.distributions = reference.map_list({
  { "a line", 1, function() return math.random(-400, 400) end },
  { "the limits of int32 in a plane", 2, draw_near_limits },
  { "a dense cube", 3, function() return math.random(-5, 5) end },
  { "scattered keys", 3, function() return math.random(-99999, 99999) end },
  { "a drifting cube", 3, function(round, axis)
    return math.random(0, 5) + (axis == 1 and round << 25 or 0)
  end },
  { "keys that become wide", 3, function(round)
    return round < 9 and math.random(9) or draw_near_limits()
  end },
  { "wide keys of 4 axes", 4, draw_near_limits },
  { "a growing box of 6 axes", 6, function(round) return math.random(0, 1) << round // 2 end },
  { "40 axes", 40, function(round) return math.random(0, round // 10) end },
}, function(case)
  return { name = case[1], dims = case[2], generate_key = create_generator(case[2], case[3]) }
end)

return edits
