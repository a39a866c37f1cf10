-- Rays from a scanner to its points, against OctoMap or a GPU's packed table; then meshes.
local compare = require "benchmark.compare"
local cuhash = require "cuhash"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local time_meshes = require "benchmark.meshes"

-- The peers' f32 arithmetic changes the result of a few rays that graze a cell.
local MAX_MISMATCH_FRACTION = 0.005

local SCAN_FILES = {
  { name = "kitti_000008.bin", size = 0.2, options = { width = 4 } },
  { name = "room_scan1.pcd", size = 0.05 },
}

---@class benchmark.Scan
---@field name string
---@field points cuhash.Buffer
---@field origin cuhash.Buffer
---@field size number
---@field max_distance number

---A spinning scanner's returns, in scan order, from a hall of 40 x 24 x 6 m.
---@param count integer
---@return cuhash.Buffer
local function generate_hall(count)
  local points, column_count = {}, math.ceil(count / 64)
  for i = 0, count - 1 do
    local azimuth, elevation = i % column_count / column_count * 2 * math.pi, (i // column_count - 31.5) / 80
    local x, y, z = math.cos(azimuth), math.sin(azimuth), math.tan(elevation)
    local scale = 1 / math.max(math.abs(x) / 20.02, math.abs(y) / 12.02, z / 4.52, -z / 1.52)
    points[i + 1] = string.pack("<fff", x * scale, y * scale, z * scale)
  end
  return cuhash.buffer(table.concat(points), { dtype = "f32", shape = { count, 3 } })
end

---The public scans if CUHASH_TEST_DATA is set, and generated ones.
---@param settings benchmark.Settings
---@return benchmark.Scan[]
local function list_scans(settings)
  local scans, directory = {}, os.getenv "CUHASH_TEST_DATA"
  local function add_scan(name, points, size)
    points = points:slice(1, math.min(#points, settings.max_row_count))
    scans[#scans + 1] = {
      name = name, points = points, size = size, max_distance = 100,
      origin = cuhash.buffer({ 0.013, 0.027, 0.031 }, { dtype = "f32" }),
    }
  end
  for _, file in ipairs(directory and SCAN_FILES or {}) do
    local path = directory .. "/points/" .. file.name
    local points = assert(cuhash.load(path, file.options)) --[[@as cuhash.Buffer]]
    points = points:columns { 1, 2, 3 }:astype "f32"
    -- Returns from the scanner's own mount would stop every ray in its first cells.
    local squared_ranges = (points * points):sum { axis = 2 } --[[@as cuhash.Buffer]]
    add_scan(file.name, points:filter(squared_ranges:gt(0.25)), file.size)
  end
  for _, count in ipairs(compare.limit_sizes(settings, { 10000, 1000000 })) do
    add_scan("generated hall", generate_hall(count), 0.2)
  end
  return scans
end

---Returns the peer's name, its time, and the rows that it hit.
---@param scan benchmark.Scan
---@param index cuhash.Table
---@param directions cuhash.Buffer
---@return string, number, cuhash.Buffer
local function time_peer_cast(scan, index, directions)
  local keys, count = index:keys(), #directions
  if cuhash.device() ~= "cpu" then
    local gpu, rows = require "peers_gpu", cuhash.zeros(count)
    local peer <close> = gpu.packed(3, true, #keys)
    peer:build(keys:pointer(), #keys)
    return "packed", measure.seconds(function()
      gpu.cast_rays(peer, scan.origin:pointer(), directions:pointer(), count, scan.size, scan.max_distance,
        rows:pointer())
    end), rows
  end
  local tree <close> = require "peers_octomap".create_tree(keys:pointer(), #keys, scan.size)
  local cells = cuhash.zeros { count, 3 } + (1 << 30)
  return "OctoMap", measure.seconds(function()
    tree:cast_rays(scan.origin:pointer(), directions:pointer(), count, scan.max_distance, cells:pointer())
  end), index:query(cells)
end

---@param scan benchmark.Scan
---@return benchmark.Timing
local function time_cast(scan)
  local index <close> = cuhash.build(cuhash.voxelize(scan.points, scan.size).coords, { size = scan.size })
  local directions <close> = scan.points - scan.origin
  local timing, rows <close> = compare.time_cuhash(function()
    return (index:cast_rays(scan.origin, directions, { max_distance = scan.max_distance }))
  end)
  local name, seconds, peer_rows = time_peer_cast(scan, index, directions)
  compare.record_peer(timing, name, seconds)
  assert(rows:ne(peer_rows):count() <= MAX_MISMATCH_FRACTION * #rows, name .. " hit different cells")
  return timing
end

---@param scan benchmark.Scan
---@return string, string, string
local function time_traverse(scan)
  local timing, cells <close> = compare.time_cuhash(function()
    return cuhash.traverse_rays(scan.origin, scan.points, scan.size)
  end)
  if cuhash.device() ~= "cpu" then
    assert(cells:equals(cuhash.traverse_rays(scan.origin, scan.points, scan.size, { device = "cpu" })),
      "the CPU listed different cells")
    return format.time(timing.seconds), "-", "-"
  end
  local tree <close> = require "peers_octomap".create_tree(cells:pointer(), 0, scan.size)
  local seconds, peer_count = measure.seconds(function()
    return tree:compute_update(scan.origin:pointer(), scan.points:pointer(), #scan.points)
  end)
  compare.record_peer(timing, "OctoMap", seconds)
  local occupied <close> = cuhash.build(cuhash.quantize(scan.points, scan.size))
  local free_count = #cells - occupied:contains(cells):count()
  assert(math.abs(free_count - peer_count) <= MAX_MISMATCH_FRACTION * free_count,
    "the free cell counts differ")
  return compare.format_timing(timing)
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    local print_row = format.start_table("Rays on " .. compare.describe_device(), "Scan            ",
      "Rays  ", "cast_rays", "vs peer", "Threads", "traverse_rays", "vs peer", "Threads")
    for _, scan in ipairs(list_scans(settings)) do
      local time, ratio, threads = compare.format_timing(time_cast(scan))
      print_row(scan.name, format.count(#scan.points), time, ratio, threads, time_traverse(scan))
    end
  end
  time_meshes(settings)
end
