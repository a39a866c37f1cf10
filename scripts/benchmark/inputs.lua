-- The key distributions that the benchmark measures.
local cuhash = require "cuhash"
local generate = require "benchmark.generate"

local inputs = {}

local INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1

---@class benchmark.Input
---@field name string
---@field make_keys fun(count: integer): cuhash.Buffer
---@field is_ordered? boolean whether the queries keep the keys' order
---@field is_wide? boolean whether the keys are too wide for a baseline to pack in 64 bits
---@field is_batched? boolean
---@field is_in_summary? boolean whether it counts towards the geometric mean of the main cells
---@field make_points? fun(count: integer): cuhash.Buffer f32 points, with `voxel_size`
---@field voxel_size? number
---@field is_scan? boolean whether it has a fixed size, so that `count` is only a limit

---The inputs that the code was tuned on.
---@type benchmark.Input[]
inputs.tuned = {
  { name = "surface, sorted", make_keys = generate.surface, is_ordered = true, is_in_summary = true },
  {
    name = "surface, shuffled",
    is_in_summary = true,
    make_keys = function(n) return generate.shuffled_rows(generate.surface(n), 1) end,
  },
  {
    name = "uniform random",
    is_in_summary = true,
    make_keys = function(n) return generate.uniform(n, 3, -500000, 500000) end,
  },
  {
    name = "each key ten times",
    make_keys = function(n) return generate.surface(n // 10):gather((generate.sequence(n, 1) + 9) // 10) end,
  },
  {
    name = "batched, D = 4",
    is_ordered = true,
    is_batched = true,
    make_keys = function(n)
      local row = generate.sequence(n) - 1
      local batch = row // (n // 8)
      return cuhash.concat({ batch, generate.surface(n // 8):gather(row - batch * (n // 8) + 1) },
        { axis = 2 })
    end,
  },
  {
    name = "wide keys",
    make_keys = function(n) return generate.uniform(n, 3, INT32_MIN, INT32_MAX - 3) end,
    is_wide = true,
  },
}

---The inputs that it was not tuned on.
---@type benchmark.Input[]
inputs.untuned = {
  { name = "solid block", make_keys = function(n) return generate.block(n, 3) end, is_ordered = true },
  {
    name = "lines along x",
    make_keys = function(n) return generate.block(n, 2):columns { 2, 1, 1 } * { 1, 8, 0 } end,
    is_ordered = true,
  },
  {
    name = "lattice, stride 8",
    make_keys = function(n) return generate.block(n, 3) * 8 end,
    is_ordered = true,
  },
  { name = "D = 1", make_keys = function(n) return generate.uniform(n, 1, 0, 4 * n) end },
  {
    name = "D = 2",
    make_keys = function(n) return generate.shuffled_rows(generate.block(n, 2) * { 1, 2 }, 1) end,
  },
  { name = "D = 6", make_keys = function(n) return generate.uniform(n, 6, 0, 200) end },
  { name = "D = 32", make_keys = function(n) return generate.uniform(n, 32, 0, 256) end, is_wide = true },
  {
    name = "map coordinates",
    make_keys = function(n) return generate.surface(n) + { 48000000, 520000000, 9000 } end,
    is_ordered = true,
  },
  {
    name = "one hot key",
    make_keys = function(n) return generate.surface(n) * generate.uniform(n, 1, 0, 2) end,
    is_ordered = true,
  },
}

---@type benchmark.Input
inputs.points = {
  name = "5 points per voxel",
  voxel_size = 1,
  make_points = generate.points,
  make_keys = function(n) return cuhash.quantize(generate.points(n), 1) end,
}

---Real scans in scan order, if CUHASH_TEST_DATA names their directory. The keys of `scans` are the
---cells of the points, with repeats; those of `scan_voxels` are distinct.
---@type benchmark.Input[], benchmark.Input[]
inputs.scans, inputs.scan_voxels = {}, {}

---@param name string
---@param path string
---@param voxel_size number
local function add_scan(name, path, voxel_size)
  local function make_points(max_count)
    local points <close> = assert(cuhash.load(path, { width = path:match "%.bin$" and 4 }))
    return points:slice(1, math.min(#points, max_count)):columns { 1, 2, 3 }:astype "f32"
  end
  local function make_keys(max_count) return cuhash.quantize(make_points(max_count), voxel_size) end
  table.insert(inputs.scans, {
    name = name, is_scan = true, is_ordered = true,
    make_keys = make_keys, make_points = make_points, voxel_size = voxel_size,
  })
  table.insert(inputs.scan_voxels, {
    name = name .. " voxels", is_scan = true, is_ordered = true,
    make_keys = function(max_count) return cuhash.unique(make_keys(max_count)).coords end,
  })
end

local data_directory = os.getenv "CUHASH_TEST_DATA"
if data_directory then
  add_scan("KITTI", data_directory .. "/points/kitti_000008.bin", 0.05)
  add_scan("room", data_directory .. "/points/room_scan1.pcd", 1 / 32)
  add_scan("small_gicp", data_directory .. "/points/small_gicp_source.ply", 0.1)
  add_scan("spconv", data_directory .. "/points/spconv_benchmark_f4.npy", 0.25)
end

---@param name string
---@return benchmark.Input
function inputs.find(name)
  local lists = { inputs.tuned, inputs.untuned, { inputs.points }, inputs.scans, inputs.scan_voxels }
  for _, list in ipairs(lists) do
    for _, input in ipairs(list) do
      if input.name == name then return input end
    end
  end
  error(("unknown input '%s'"):format(name))
end

return inputs
