-- Times cuhash's builds and queries against the fastest baseline on the default device.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local jobs = require "benchmark.jobs"
local measure = require "benchmark.measure"
local util = require "benchmark.util"

local compare = {}

---The constructors of the default device's baselines, by name.
---@return table<string, fun(dims: integer, can_pack: boolean, capacity: integer): any>
function compare.get_baselines()
  if cuhash.device() == "cpu" then return { boost = require "peers_boost".boost } end
  local gpu = require "peers_gpu"
  local baselines = package.searchpath("peers_cuco", package.cpath) and require "peers_cuco" or {}
  baselines.classic, baselines.packed = gpu.classic, gpu.packed
  return baselines
end

---The `counts` that are within `settings.max_row_count`, or else that limit.
---@param settings benchmark.Settings
---@param counts integer[]
---@return integer[]
function compare.limit_sizes(settings, counts)
  local selected = {}
  for _, count in ipairs(counts) do
    if count <= settings.max_row_count then selected[#selected + 1] = count end
  end
  return #selected > 0 and selected or { settings.max_row_count }
end

---The cases of `input`: one for each of `counts`, or one for a scan.
---@param settings benchmark.Settings
---@param input benchmark.Input
---@param counts integer[]
---@param kernel_size? integer
---@return benchmark.Case[]
function compare.list_cases(settings, input, counts, kernel_size)
  local cases = {}
  for i, count in ipairs(compare.limit_sizes(settings, input.is_scan and {} or counts)) do
    cases[i] = { input = input, count = count, kernel_size = kernel_size }
  end
  return cases
end

---@class benchmark.Timing
---@field seconds number on one thread if on the CPU
---@field threaded_seconds? number on all the CPU's threads
---@field peer_seconds number of the fastest peer
---@field peer_name string

---@param action fun(): any
---@param options? {min_seconds?: number}
---@return benchmark.Timing
---@return any result
function compare.time_cuhash(action, options)
  local timing = { peer_seconds = math.huge }
  if cuhash.device() == "cpu" and cuhash.threads() > 1 then
    local seconds, result = measure.seconds(action, options)
    timing.threaded_seconds = seconds
    result:close()
  end
  local seconds, result = measure.with_threads(1, function() return measure.seconds(action, options) end)
  timing.seconds = seconds
  return timing, result
end

---@param timing benchmark.Timing
---@param name string
---@param seconds number
function compare.record_peer(timing, name, seconds)
  if seconds < timing.peer_seconds then timing.peer_seconds, timing.peer_name = seconds, name end
end

---A small case on the CPU is shorter than a fluctuation in the machine's speed, which could affect
---only one side. So the comparison is repeated, and the one with the median ratio is returned.
---@param row_count integer
---@param run_comparison fun(): benchmark.Timing
---@return benchmark.Timing
function compare.select_median(row_count, run_comparison)
  local timings = {}
  for trial = 1, cuhash.device() == "cpu" and row_count < 200000 and 5 or 1 do
    timings[trial] = run_comparison()
  end
  return measure.get_median(timings,
    function(a, b) return a.peer_seconds / a.seconds < b.peer_seconds / b.seconds end)
end

---A process selects its instruction set once, so AVX-512 is timed in a child process.
---@param settings benchmark.Settings
---@param job_name string
---@param case benchmark.Case
---@return number? seconds nil unless AVX-512 is available and is not the main figure
local function time_avx512(settings, job_name, case)
  if cuhash.device() ~= "cpu" or not settings.should_time_avx512 then return nil end
  local pipe <close> = assert(io.popen(("CUHASH_VECTORS=avx512 lua5.4 %s %s %s %d %s"):format(
    util.quote_argument(settings.source_directory .. "/scripts/benchmark/time_job.lua"), job_name,
    util.quote_argument(case.input.name), case.count, case.kernel_size or "")))
  return (assert(pipe:read "n", "time_job.lua failed"))
end

---Table cells: cuhash's time, the ratio to the peer's, and the speedup from threads.
---@param timing benchmark.Timing
---@return string, string, string
function compare.format_timing(timing)
  local peer = cuhash.device() == "cpu" and "" or " " .. timing.peer_name
  return format.time(timing.seconds), format.ratio(timing.peer_seconds / timing.seconds) .. peer,
    timing.threaded_seconds and format.ratio(timing.seconds / timing.threaded_seconds) or "-"
end

---The cells of `format_timing`, with the ratio for AVX-512 before the last.
---@param settings benchmark.Settings
---@param job_name string
---@param case benchmark.Case
---@param timing benchmark.Timing
---@return string[]
function compare.format_cells(settings, job_name, case, timing)
  local time, ratio, threads = compare.format_timing(timing)
  local avx512_seconds = time_avx512(settings, job_name, case)
  local avx512_ratio = avx512_seconds and format.ratio(timing.peer_seconds / avx512_seconds) or "-"
  return { time, ratio, avx512_ratio, threads }
end

---The default device, with the instruction set of the main figure if it is the CPU.
---@return string
function compare.describe_device()
  return cuhash.device() == "cpu" and ("cpu (%s)"):format(cuhash.hardware "cpu") or cuhash.device()
end

---The seconds that peers/open3d_`name`.py reports for `points`, if Python has Open3D.
---@param settings benchmark.Settings
---@param name string
---@param points cuhash.Buffer
---@return number?
function compare.time_open3d(settings, name, points)
  local path = settings.build_directory .. "/benchmark/points.npy"
  assert(points:save(path))
  local pipe <close> = assert(io.popen(("OMP_NUM_THREADS=1 %s '%s' '%s' 2>/dev/null"):format(
    os.getenv "CUHASH_PYTHON" or "python3",
    ("%s/scripts/benchmark/peers/open3d_%s.py"):format(settings.source_directory, name), path)))
  local seconds = pipe:read "n"
  os.remove(path)
  return seconds
end

---The table's bytes per key, and its build's scratch bytes per row.
---@return string[]
local function measure_memory(keys)
  collectgarbage()
  cuhash.trim()
  local index <close> = cuhash.build(keys)
  local memory = cuhash.memory()
  local table_bytes, scratch_bytes = index:stats().bytes, memory.peak - memory.used
  return { ("%.1f"):format(table_bytes / #index), ("%.1f"):format(scratch_bytes / #keys) }
end

---Calls `callback` with each baseline that supports the keys, after it has been built once.
---@param input benchmark.Input
---@param keys cuhash.Buffer
---@param key_count integer the distinct keys
---@param callback fun(name: string, peer: any)
function compare.for_each_baseline(input, keys, key_count, callback)
  for name, create_peer in pairs(compare.get_baselines()) do
    -- Boost is told how many keys are distinct; the GPU's tables are sized by rows, as is usual.
    local capacity = name == "boost" and key_count or #keys
    local peer <close> = create_peer(keys:shape()[2], not input.is_wide, capacity)
    if peer then
      peer:build(keys:pointer(), #keys)
      callback(name, peer)
    end
  end
end

---@param case benchmark.Case
---@return benchmark.Timing
---@return integer row_count
---@return string[] memory_cells
local function time_build(case)
  local action, keys <close> = jobs.build(case)
  local memory_cells = measure_memory(keys)
  return compare.select_median(#keys, function()
    local timing, index <close> = compare.time_cuhash(action)
    compare.for_each_baseline(case.input, keys, #index, function(name, peer)
      compare.record_peer(timing, name, (measure.seconds(function() peer:build(keys:pointer(), #keys) end,
        { setup = function() peer:clear() end })))
    end)
    return timing
  end), #keys, memory_cells
end

---@param case benchmark.Case
---@return benchmark.Timing
local function time_query(case)
  local action, keys, index, queries = jobs.query(case)
  local _ <close> = util.defer(function()
    for _, handle in ipairs { keys, index, queries } do handle:close() end
  end)
  local peer_rows <close> = cuhash.zeros(#queries)
  return compare.select_median(#keys, function()
    local timing, rows <close> = compare.time_cuhash(action)
    assert(cuhash.check(keys, queries, rows))
    compare.for_each_baseline(case.input, keys, #index, function(name, peer)
      compare.record_peer(timing, name, (measure.seconds(function()
        peer:query(queries:pointer(), #queries, peer_rows:pointer())
      end)))
      -- A baseline may return any row of a repeated key.
      assert(keys:gather(peer_rows):equals(keys:gather(rows)), name .. " returned different rows")
    end)
    return timing
  end)
end

---@param title string
---@param timings benchmark.Timing[]
local function print_summary(title, timings)
  if #timings == 0 then return end
  local ratios, speedups = {}, {}
  for i, timing in ipairs(timings) do
    ratios[i] = timing.peer_seconds / timing.seconds
    speedups[i] = timing.seconds / (timing.threaded_seconds or timing.seconds)
  end
  print(("\n%s (%d cells), against the peer: %s in geometric mean, %s at worst. Threads: %s."):format(title,
    #timings, format.ratio(measure.get_geometric_mean(ratios)), format.ratio(math.min(table.unpack(ratios))),
    format.ratio(measure.get_geometric_mean(speedups))))
end

local MAX_SUMMARY_ROWS = 16000000

---Prints a table of builds and queries for each device.
---@param settings benchmark.Settings
---@param title string
---@param inputs benchmark.Input[]
---@param get_counts fun(device: cuhash.Device, input: benchmark.Input): integer[]
function compare.print_tables(settings, title, inputs, get_counts)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    local print_row = format.start_table(("%s on %s"):format(title, compare.describe_device()),
      "Keys              ", "Rows  ", "Build   ", "vs peer", "AVX-512", "Threads",
      "Query   ", "vs peer", "AVX-512", "Threads", "B/key", "Scratch B/row")
    local all_timings, main_timings = {}, {}
    for _, input in ipairs(inputs) do
      for _, case in ipairs(compare.list_cases(settings, input, get_counts(device, input))) do
        local build, row_count, memory_cells = time_build(case)
        local build_cells = compare.format_cells(settings, "build", case, build)
        local query = time_query(case)
        print_row(table.unpack(util.concatenate_lists({ input.name, format.count(row_count) }, build_cells,
          compare.format_cells(settings, "query", case, query), memory_cells)))
        all_timings = util.concatenate_lists(all_timings, { build, query })
        if input.is_in_summary and row_count <= MAX_SUMMARY_ROWS then
          main_timings = util.concatenate_lists(main_timings, { build, query })
        end
      end
    end
    print_summary("Surfaces, shuffled surfaces and random keys", main_timings)
    print_summary("All inputs", all_timings)
  end
end

return compare
