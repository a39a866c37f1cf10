-- Point search against nanoflann on one CPU thread, with the tree's build included on both sides.
-- Real scans are read from the directory CUHASH_TEST_DATA, if that is set.
local compare = require "benchmark.compare"
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local measure = require "benchmark.measure"
local nanoflann = require "peers_nanoflann"

local SCANS = { "kitti_000008.bin", "small_gicp_source.ply", "room_scan1.pcd", "autzen_trim.laz" }
local SCATTERED_QUERY_COUNT = 10000

---@param values number[]|number[][]
---@return cuhash.Buffer
local function make_f32(values) return cuhash.buffer(values, { dtype = "f32" }) end

---Uniform points in the bounding box of `points`, moved along each axis by `shift` box lengths.
---@param points cuhash.Buffer
---@param count integer
---@param shift number
---@return cuhash.Buffer
local function generate_in_box(points, count, shift)
  local min, max = points:bounds()
  local fractions =
    cuhash.random { shape = { count, 3 }, low = shift, high = shift + 1, seed = 3, dtype = "f32" }
  return fractions * (make_f32(max) - make_f32(min)) + make_f32(min)
end

---@param settings benchmark.Settings
---@return {name: string, load: fun(): cuhash.Buffer}[]
local function list_clouds(settings)
  local clouds, directory = {}, os.getenv "CUHASH_TEST_DATA"
  for _, file in ipairs(directory and SCANS or {}) do
    local function load_scan()
      local path = directory .. "/points/" .. file
      local points = assert(cuhash.load(path, { width = file:find "%.bin$" and 4 }))
      return (points - points:bounds()):astype "f32":slice(1, settings.max_row_count // #SCANS)
    end
    clouds[#clouds + 1] = { name = file:match "^[^.]*", load = load_scan }
  end
  for _, count in ipairs(compare.limit_sizes(settings, { 10000, 100000, 1000000, 10000000 })) do
    clouds[#clouds + 1] = { name = "surface, shuffled", load = function() return generate.points(count) end }
  end
  return clouds
end

---@param action fun(): ...
---@return benchmark.Timing
---@return any result
local function time_cuhash(action) return compare.time_cuhash(action, { min_seconds = 0.01 }) end

---The time of nanoflann's one run, or of its median run where runs are short.
---@param action fun()
---@return number
local function time_peer(action)
  local start = cuhash.clock()
  action()
  local seconds = cuhash.clock() - start
  return seconds > 1 and seconds or (measure.seconds(action, { min_seconds = 0 }))
end

---@param points cuhash.Buffer
---@param queries cuhash.Buffer? nil for the points themselves
---@param k integer
---@return benchmark.Timing
local function time_nearest(points, queries, k)
  local timing, distances <close> = time_cuhash(function()
    local tree <close> = cuhash.build_tree(points)
    local rows, distances = tree:find_nearest(queries, { k = k })
    return distances, rows
  end)
  local host_points <close> = points:to "cpu"
  local host_queries <close> = (queries or points):to "cpu"
  local rows <close> = cuhash.zeros(distances:shape(), { device = "cpu" })
  local peer_distances <close> = cuhash.zeros(distances:shape(), { dtype = "f32", device = "cpu" })
  compare.record_peer(timing, "nanoflann", time_peer(function()
    nanoflann.find_nearest(host_points:pointer(), #points, host_queries:pointer(), #host_queries, k,
      rows:pointer(), peer_distances:pointer())
  end))
  -- nanoflann orders ties differently, and may fuse multiply-adds.
  local errors <close> = peer_distances - distances
  assert((errors * errors):le(peer_distances * peer_distances * 1e-11):count() == #rows * k,
    "nanoflann returned different distances")
  return timing
end

---@param points cuhash.Buffer
---@param radius number
---@return benchmark.Timing
local function time_within(points, radius)
  local timing, counts <close> = time_cuhash(function()
    local tree <close> = cuhash.build_tree(points)
    local rows, queries, counts = tree:find_within(nil, radius)
    return counts, rows, queries
  end)
  local host_points <close>, pair_count = points:to "cpu", counts:sum()
  local rows <close> = cuhash.zeros(pair_count, { device = "cpu" })
  local peer_counts <close> = cuhash.zeros(#points, { device = "cpu" })
  compare.record_peer(timing, "nanoflann", time_peer(function()
    nanoflann.find_within(host_points:pointer(), #points, host_points:pointer(), #points, radius,
      peer_counts:pointer(), rows:pointer(), pair_count)
  end))
  -- A pair on the radius depends on nanoflann's rounding.
  assert(peer_counts:ne(counts):count() <= #points / 1000, "nanoflann returned different counts")
  return timing
end

---A radius with about 35 neighbours per point, besides the point's own copies.
---@param points cuhash.Buffer
---@return number
local function choose_radius(points)
  local tree <close> = cuhash.build_tree(points)
  local sample = points:gather(cuhash.random { shape = 500, low = 1, high = #points, seed = 1 })
  local radius, pair_count = 1e-3, tree:count_within(sample, 0):sum() + math.min(30, #points // 2) * #sample
  while tree:count_within(sample, radius):sum() < pair_count do radius = radius * 1.14 end
  return radius
end

---@param settings benchmark.Settings
---@param points cuhash.Buffer
---@param print_case fun(name: string, time: string, ratio: string, threads: string)
local function time_cloud(settings, points, print_case)
  local function print_without_peer(name, timing, ratio)
    local time, _, threads = compare.format_timing(timing)
    print_case(name, time, ratio or "-", threads)
  end
  local build, tree <close> = time_cuhash(function() return cuhash.build_tree(points) end)
  print_without_peer(("build, %.1f B/point"):format(tree:stats().bytes / #points), build)
  print_case("itself, k = 16", compare.format_timing(time_nearest(points, nil, 16)))
  local radius = choose_radius(points)
  print_case("itself, radius lists", compare.format_timing(time_within(points, radius)))

  -- Another scan of the same scene: each point is displaced by up to half that radius per axis.
  local noise <close> =
    cuhash.random { shape = points:shape(), low = -radius / 2, high = radius / 2, seed = 2, dtype = "f32" }
  local other_scan <close> = points + noise
  print_case("another scan, k = 1", compare.format_timing(time_nearest(points, other_scan, 1)))
  local query_count = math.min(SCATTERED_QUERY_COUNT, #points // 10)
  local scattered, far = generate_in_box(points, query_count, 0), generate_in_box(points, query_count, 2)
  for _, k in ipairs { 1, 16 } do
    print_case("scattered, k = " .. k, compare.format_timing(time_nearest(points, scattered, k)))
    print_case("far away, k = " .. k, compare.format_timing(time_nearest(points, far, k)))
  end
  local query, _ <close> = time_cuhash(function() return tree:find_nearest(scattered) end)
  print_without_peer("scattered, without build", query)

  local timing, normals <close> = time_cuhash(function() return cuhash.estimate_normals(points) end)
  assert(math.abs((normals * normals):sum() / #points - 1) < 1e-5, "the normals are not unit vectors")
  local open3d = cuhash.device() == "cpu" and compare.time_open3d(settings, "normals", points)
  print_without_peer("normals, k = 16", timing, open3d and format.ratio(open3d / timing.seconds) .. " Open3D")
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    local print_row = format.start_table("Point search on " .. device, "Points           ", "Rows  ",
      "Queries                 ", "Time    ", "vs peer", "Threads")
    for _, cloud in ipairs(list_clouds(settings)) do
      local points <close> = cloud.load()
      time_cloud(settings, points, function(...) print_row(cloud.name, format.count(#points), ...) end)
    end
  end
end
