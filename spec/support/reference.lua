-- Reference implementations in plain Lua, and random input generators.
local reference = {}

local function serialize_key(key) return table.concat(key, ",") end

-- Returns a function from a key to its first row (0 for a miss), the distinct keys, and their rows.
function reference.build_map(keys)
  local rows, distinct, first_rows = {}, {}, {}
  for row, key in ipairs(keys) do
    local serialized = serialize_key(key)
    if not rows[serialized] then
      rows[serialized] = row
      distinct[#distinct + 1], first_rows[#first_rows + 1] = key, row
    end
  end
  return function(key) return rows[serialize_key(key)] or 0 end, distinct, first_rows
end

function reference.map_list(list, action)
  local results = {}
  for i, item in ipairs(list) do results[i] = action(item, i) end
  return results
end

-- `low` and `high` are inclusive: numbers, or one for each axis.
function reference.generate_random_keys(count, dims, low, high)
  local keys = {}
  for row = 1, count do
    keys[row] = {}
    for axis = 1, dims do
      keys[row][axis] = math.random(tonumber(low) or low[axis], tonumber(high) or high[axis])
    end
  end
  return keys
end

-- Returns `count` queries: present keys, and keys offset from them by 1 or by a power of two.
function reference.generate_queries(keys, count)
  local queries = {}
  for i = 1, count do
    local query = { table.unpack(keys[math.random(#keys)]) }
    local axis = math.random(#query)
    local step = ({ 0, 1, 1 << math.random(0, 31) })[i % 3 + 1]
    query[axis] = (query[axis] + step + (1 << 31)) % (1 << 32) - (1 << 31)
    queries[i] = query
  end
  return queries
end

-- luassert's deep comparison is slow, and its report unreadable, on long lists.
function reference.assert_same(expected, actual, location)
  location = location or "result"
  if type(actual) == "userdata" then actual = actual:totable() end
  if type(expected) ~= "table" or type(actual) ~= "table" then
    if expected == actual or (expected ~= expected and actual ~= actual) then return end
    error(("%s: %s expected, got %s"):format(location, expected, actual), 0)
  end
  reference.assert_same(#expected, #actual, "length of " .. location)
  for i = 1, #expected do
    if expected[i] ~= actual[i] then
      reference.assert_same(expected[i], actual[i], location .. "[" .. i .. "]")
    end
  end
end

return reference
