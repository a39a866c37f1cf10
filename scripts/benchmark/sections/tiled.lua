-- Tiled tables against an ordinary table of the same keys.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local inputs = require "benchmark.inputs"
local measure = require "benchmark.measure"
local util = require "benchmark.util"

local BUDGET, BATCH_SIZE, QUERY_COUNT = 256 << 20, 1000000, 10000000

local function format_megabytes(bytes) return ("%.0f MB"):format(bytes / (1 << 20)) end

-- The seconds of one run, and its peak increase in resident memory.
local function measure_once(action)
  local seconds = 0.0
  local bytes = measure.memory_growth(function()
    local start = cuhash.clock()
    action()
    seconds = cuhash.clock() - start
  end)
  return seconds, bytes
end

local function write_tiled(path, keys)
  os.remove(path)
  local writer <close> = assert(cuhash.tiled.create(path, { memory = BUDGET }))
  for first = 1, #keys, BATCH_SIZE do
    local batch <close> = keys:slice(first, first + BATCH_SIZE - 1)
    writer:append(batch)
  end
  assert(writer:finish())
end

-- The better of two runs: the largest inputs take too long for a median.
local function measure_best_of_two(action)
  local first, bytes = measure_once(action)
  local start = cuhash.clock()
  action()
  return math.min(first, cuhash.clock() - start), bytes
end

local function time_queries(index, queries, dtype)
  local out = cuhash.zeros(#queries, { dtype = dtype })
  return measure.seconds(function() index:query(queries, { out = out }) end), out
end

local function measure_reading(result, path, input, keys)
  local queries = generate.queries(input, keys:slice(1, QUERY_COUNT))
  local plain <close> = cuhash.build(keys)
  local expected, rows
  result.queries, result.plain, expected = #queries, time_queries(plain, queries, "i32")
  local resident_table <close> = assert(cuhash.tiled.open(path, { memory = math.huge }))
  result.resident, rows = time_queries(resident_table, queries, "i64")
  assert(#resident_table == #plain and rows:equals(expected), "a tiled table's rows differ")
  result.stats = resident_table:stats()
  resident_table:close()
  result.cold, result.reader_bytes = measure_once(function()
    local tiled <close> = assert(cuhash.tiled.open(path, { memory = BUDGET }))
    tiled:query(queries, { out = rows })
    result.loads = tiled:stats().tile_loads
  end)
  assert(rows:equals(expected), "a tiled table's rows differ under its budget")
end

local function measure_input(input, count)
  local keys <close> = input.make_keys(count)
  local path, result = os.tmpname(), { name = input.name, count = count }
  local _ <close> = util.defer(function() os.remove(path) end)
  if cuhash.device() == "cpu" then
    result.write, result.writer_bytes = measure_best_of_two(function() write_tiled(path, keys) end)
    result.build = measure_best_of_two(function() cuhash.build(keys):close() end)
  else
    write_tiled(path, keys) -- untimed, since the writer works on the CPU
  end
  measure_reading(result, path, input, keys)
  return result
end

local function print_writing(results)
  local print_row = format.start_table(
    "Writing a tiled table within " .. format_megabytes(BUDGET) .. ", per key",
    "input            ", "keys  ", "write   ", "build   ", "rate ", "memory", "file  ", "tiles")
  for _, result in ipairs(results) do
    print_row(result.name, format.count(result.count), format.time(result.write / result.count),
      format.time(result.build / result.count), format.ratio(result.build / result.write),
      format_megabytes(result.writer_bytes),
      ("%.1f B"):format(result.stats.file_bytes / result.count), result.stats.tiles)
  end
end

local function print_reading(results)
  local print_row = format.start_table(
    ("Querying it on %s, per query: all resident, and cold in the budget"):format(cuhash.device()),
    "input            ", "keys  ", "resident", "table   ", "time ", "from file", "memory", "loads")
  for _, result in ipairs(results) do
    print_row(result.name, format.count(result.count), format.time(result.resident / result.queries),
      format.time(result.plain / result.queries), format.ratio(result.resident / result.plain),
      format.time(result.cold / result.queries), format_megabytes(result.reader_bytes), result.loads)
  end
end

---@param settings benchmark.Settings
return function(settings)
  local max_count = math.min(200000000, settings.max_row_count)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    local results = {}
    for _, input in ipairs { inputs.tuned[1], inputs.tuned[2] } do
      for _, count in ipairs { max_count // 10, max_count } do
        results[#results + 1] = measure_input(input, count)
      end
    end
    if device == "cpu" then print_writing(results) end
    print_reading(results)
  end
end
