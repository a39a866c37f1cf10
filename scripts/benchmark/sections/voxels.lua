-- Neighbour maps and voxelising, against the same jobs on the baselines.
local compare = require "benchmark.compare"
local cuhash = require "cuhash"
local format = require "benchmark.format"
local inputs = require "benchmark.inputs"
local jobs = require "benchmark.jobs"
local measure = require "benchmark.measure"
local util = require "benchmark.util"

local MAX_MAP_ENTRIES = 1 << 29
local ROW_COUNTS = { 100000, 1000000, 16000000 }

---The seconds of the sorted-search baseline, whose map is of the keys in sorted order.
---@param case benchmark.Case
---@param keys cuhash.Buffer
---@param map cuhash.Buffer receives the baseline's map
---@param includes_sort boolean
---@return number
local function time_sorted_search(case, keys, map, includes_sort)
  local search = require(cuhash.device() == "cpu" and "peers_sorted_cpu" or "peers_sorted_gpu")
  local count, low, high = #keys, keys:bounds()
  local scratch <close> = cuhash.zeros(search.get_scratch_bytes(low, high, count), { dtype = "u8" })
  local order <close> = cuhash.zeros(count)
  local function sort_keys()
    search.sort(low, high, count, scratch:pointer(), keys:pointer(), order:pointer())
  end
  sort_keys()
  local seconds = measure.seconds(function()
    if includes_sort then sort_keys() end
    search.neighbors(low, high, count, scratch:pointer(), case.kernel_size, map:pointer())
  end)
  local sorted_keys <close> = keys:gather(order)
  local index <close> = cuhash.build(sorted_keys, { batched = case.input.is_batched })
  local expected <close> = index:neighbors(sorted_keys, { kernel = case.kernel_size })
  assert(#index == count and expected:equals(map), "the sorted search returned a different neighbour map")
  return seconds
end

---Times cuhash against the hash tables, and also returns the last one's map.
---@param case benchmark.Case
---@param action fun(): cuhash.Buffer
---@param keys cuhash.Buffer
---@param includes_build boolean
---@return benchmark.Timing
---@return cuhash.Buffer
local function time_hash_tables(case, action, keys, includes_build)
  local timing, map <close> = compare.time_cuhash(action)
  local peer_map = cuhash.zeros(map:shape())
  compare.for_each_baseline(case.input, keys, #keys, function(name, peer)
    compare.record_peer(timing, name, (measure.seconds(function()
      if includes_build then peer:build(keys:pointer(), #keys) end
      peer:neighbors(keys:pointer(), #keys, case.kernel_size, peer_map:pointer())
    end, { setup = includes_build and function() peer:clear() end or nil })))
    assert(map:equals(peer_map), name .. " returned a different neighbour map")
  end)
  return timing, peer_map
end

---"vs peer" is against the fastest hash table, and "vs sorted" against the sorted search.
---@param settings benchmark.Settings
---@param title string
---@param job_name "map"|"build_and_map"
---@param other_kernel_sizes integer[] timed on the sorted surface, besides 3 on every input
local function time_maps(settings, title, job_name, other_kernel_sizes)
  local print_row = format.start_table(("%s on %s"):format(title, compare.describe_device()),
    "Keys              ", "Rows  ", "Kernel", "Time    ", "vs peer", "AVX-512", "Threads", "vs sorted")
  local function print_rows(input, kernel_size)
    for _, case in ipairs(compare.list_cases(settings, input, ROW_COUNTS, kernel_size)) do
      if input.is_scan or case.count * kernel_size ^ 3 <= MAX_MAP_ENTRIES then
        local action, keys <close> = jobs[job_name](case)
        local timing, peer_map <close> = time_hash_tables(case, action, keys, job_name ~= "map")
        local sorted_seconds = time_sorted_search(case, keys, peer_map, job_name ~= "map")
        print_row(table.unpack(util.concatenate_lists(
          { input.name, format.count(#keys), kernel_size .. "^3" },
          compare.format_cells(settings, job_name, case, timing),
          { format.ratio(sorted_seconds / timing.seconds) })))
      end
      collectgarbage()
    end
  end
  local sorted, shuffled, _, _, batched = table.unpack(inputs.tuned)
  for _, input in ipairs(util.concatenate_lists({ sorted, shuffled, batched }, inputs.scan_voxels)) do
    print_rows(input, 3)
  end
  for _, kernel_size in ipairs(other_kernel_sizes) do print_rows(sorted, kernel_size) end
end

---Returns the baseline's name, its time, and its counts by row.
---@param points cuhash.Buffer
---@param voxel_size number
---@param voxel_count integer
---@return string, number, cuhash.Buffer
local function time_baseline_voxelize(points, voxel_size, voxel_count)
  local inverse, counts = cuhash.zeros(#points), cuhash.zeros(voxel_count)
  if cuhash.device() ~= "cpu" then
    local sort_unique = require "peers_gpu".sort_unique
    local scratch <close> = cuhash.zeros(sort_unique(points:pointer(), #points), { dtype = "u8" })
    return "sort", measure.seconds(function()
      sort_unique(points:pointer(), #points, voxel_size, inverse:pointer(), counts:pointer(),
        scratch:pointer())
    end), counts:gather(inverse)
  end
  local boost = require "peers_boost"
  local coords, first = cuhash.zeros { voxel_count, 3 }, cuhash.zeros(voxel_count)
  local peer <close> = boost.boost(3, true, voxel_count)
  return "boost", measure.seconds(function()
    boost.voxelize(peer, points:pointer(), #points, voxel_size, coords:pointer(), inverse:pointer(),
      counts:pointer(), first:pointer())
  end, { setup = function() peer:clear() end }), counts:gather(inverse)
end

---The time of grouping and averaging the points, and its ratio to Open3D's, which uses a voxel size of 1.
---@param settings benchmark.Settings
---@param points cuhash.Buffer
---@param voxel_size number
---@param voxels cuhash.Groups
---@return string[]
local function time_centroids(settings, points, voxel_size, voxels)
  local timing, centroids <close> = compare.time_cuhash(function()
    local groups <close> = cuhash.voxelize(points, voxel_size)
    return groups:reduce(points, "mean")
  end)
  assert(voxels.coords:equals(cuhash.quantize(centroids, voxel_size)), "a centroid lies outside its voxel")
  local open3d = cuhash.device() == "cpu" and voxel_size == 1
    and compare.time_open3d(settings, "voxels", points)
  return { format.time(timing.seconds), open3d and format.ratio(open3d / timing.seconds) or "-" }
end

---@param settings benchmark.Settings
local function time_voxelize(settings)
  local print_row = format.start_table("Voxelising on " .. compare.describe_device(), "Input             ",
    "Points", "Groups  ", "vs peer", "AVX-512", "Threads", "With means", "vs Open3D")
  for _, input in ipairs(util.concatenate_lists({ inputs.points }, inputs.scans)) do
    for _, case in ipairs(compare.list_cases(settings, input, ROW_COUNTS)) do
      local action, points <close> = jobs.voxelize(case)
      local timing, voxels <close> = compare.time_cuhash(action)
      local name, seconds, counts = time_baseline_voxelize(points, input.voxel_size, #voxels)
      compare.record_peer(timing, name, seconds)
      assert(voxels.counts:gather(voxels.inverse):equals(counts), "the counts differ")
      assert(voxels.coords:gather(voxels.inverse):equals(cuhash.quantize(points, input.voxel_size)),
        "the cells differ")
      print_row(table.unpack(util.concatenate_lists({ input.name, format.count(#points) },
        compare.format_cells(settings, "voxelize", case, timing),
        time_centroids(settings, points, input.voxel_size, voxels))))
    end
  end
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    time_maps(settings, "Neighbour maps, without the build or the sort,", "map", { 2, 4, 5, 6, 7 })
    time_maps(settings, "Build and map, with the sort,", "build_and_map", {})
    time_voxelize(settings)
  end
end
