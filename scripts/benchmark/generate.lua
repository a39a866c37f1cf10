-- Generates the benchmark's keys, queries and points, on the default device.
local cuhash = require "cuhash"
local native = require "peers_inputs"

local generate = {}

---1 to `count`, shuffled if there is a seed.
---@param count integer
---@param seed? integer
---@return cuhash.Buffer
function generate.sequence(count, seed)
  local values <close> = cuhash.zeros(count, { device = "cpu" })
  native.sequence(values:pointer(), count, seed)
  return values:to(cuhash.device())
end

---@param rows cuhash.Buffer
---@param seed integer
---@return cuhash.Buffer
function generate.shuffled_rows(rows, seed) return rows:gather(generate.sequence(#rows, seed)) end

---A terrain one voxel thick, sorted.
---@param count integer
---@return cuhash.Buffer
function generate.surface(count)
  local keys <close> = cuhash.zeros({ count, 3 }, { device = "cpu" })
  native.surface(keys:pointer(), count)
  return keys:to(cuhash.device())
end

---@return cuhash.Buffer
function generate.uniform(count, dims, low, high)
  return cuhash.random { shape = { count, dims }, low = low, high = high, seed = count + dims }
end

---Every cell of a cube of `dims` axes, in order, up to `count` cells.
---@return cuhash.Buffer
function generate.block(count, dims)
  local side, quotient, columns = math.ceil(count ^ (1 / dims)), generate.sequence(count) - 1, {}
  for axis = dims, 1, -1 do
    columns[axis] = quotient - quotient // side * side
    quotient = quotient // side
  end
  return cuhash.concat(columns, { axis = 2 })
end

---Five points in each voxel of a surface of voxel size 1, in random order.
---@param count integer
---@return cuhash.Buffer
function generate.points(count)
  local cells = generate.surface(count // 5):gather((generate.sequence(count, 1) + 4) // 5)
  local options = { shape = { count, 3 }, low = 0.05, high = 0.95, seed = 1, dtype = "f32" }
  return cells:astype "f32" + cuhash.random(options)
end

---As many queries as keys: each key, or half the time a cell near it that is usually empty.
---@param input benchmark.Input
---@param keys cuhash.Buffer
---@return cuhash.Buffer
function generate.queries(input, keys)
  local offset = {}
  for axis = 1, keys:shape()[2] do offset[axis] = 0 end
  offset[#offset] = 3
  local queries = keys + (cuhash.zeros(keys:shape()) + offset) * generate.uniform(#keys, 1, 0, 2)
  return input.is_ordered and queries or generate.shuffled_rows(queries, 2)
end

return generate
