-- Calls that are large enough to run in parallel, for ThreadSanitizer. Each result must equal the
-- single-threaded one.
local cuhash = require "cuhash"

cuhash.device "cpu"
local keys = cuhash.random { shape = { 330000, 3 }, low = 0, high = 90, seed = 1 }
local large_keys = cuhash.random { shape = 1600000, low = 0, high = 1 << 22, seed = 2 }
local points = keys / 2

local function query_tiled_table()
  local path = os.tmpname()
  local _ <close> = setmetatable({}, { __close = function() os.remove(path) end })
  local writer <close> = assert(cuhash.tiled.create(path, { memory = 32 << 20 }))
  writer:append(keys)
  writer:append(keys + 45)
  assert(writer:finish())
  local tiled <close> = assert(cuhash.tiled.open(path))
  assert(tiled:stats().tiles > 1)
  return tiled:query(keys + 1)
end

local calls = {
  build = function() return cuhash.build(keys):query(keys + 1) end,
  ["large build"] = function() return (cuhash.build(large_keys):keys()) end,
  ["many axes"] = function() return cuhash.distinct(keys:columns { 1, 2, 3, 1, 2 }) end,
  neighbors = function() return (cuhash.pairlist((cuhash.build(keys):neighbors(keys:slice(1, 30000))))) end,
  means = function() return cuhash.voxelize(points, 0.75):reduce(points, "mean") end,
  components = function() return (cuhash.components(keys, { connectivity = "face" })) end,
  bins = function() return cuhash.bins.fit(points):bin(points, { dense = false }):hits() end,
  argsort = function() return points:columns { 1 }:argsort() end,
  matmul = function() return points:matmul(points, { transpose_left = true }) end,
  tiled = query_tiled_table,
}

for name, call in pairs(calls) do
  cuhash.threads(1)
  local expected = call()
  cuhash.threads(3)
  assert(call():equals(expected), name)
end
