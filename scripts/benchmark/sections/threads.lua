-- The speedup of small calls from CPU threads: in a loop, and after a pause in which workers sleep.
local compare = require "benchmark.compare"
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local measure = require "benchmark.measure"

local PAUSE_SECONDS, LOOP_SECONDS, TRIAL_COUNT = 0.012, 0.004, 31

-- The name; the call; and a function that gives a buffer to compare, if the result is not one.
---@type any[][]
local operations = {
  { "slice", function(x) return x.keys:slice(1) end },
  { "+ a row", function(x) return x.keys + { 1, 0, -1 } end },
  { "quantize", function(x) return cuhash.quantize(x.points, 1) end },
  { "build", function(x) return cuhash.build(x.keys) end, function(r) return (r:keys()) end },
  { "query", function(x) return x.index:query(x.keys) end },
  { "voxelize", function(x) return cuhash.voxelize(x.points, 1) end, function(r) return r.inverse end },
}

---@param seconds number
---@param action fun()
local function repeat_for(seconds, action)
  local start = cuhash.clock()
  repeat action() until cuhash.clock() - start > seconds
end

---The median speedup over one thread. The two alternate, so that the machine's drift affects both.
---@param action fun(): any
---@param setup fun()
---@return string
local function measure_speedup(action, setup)
  local function time_once()
    setup()
    local start = cuhash.clock()
    local _ <close> = action()
    return cuhash.clock() - start
  end
  local speedups = {}
  for trial = 1, TRIAL_COUNT do speedups[trial] = measure.with_threads(1, time_once) / time_once() end
  return format.ratio(measure.get_median(speedups))
end

---@param settings benchmark.Settings
return function(settings)
  cuhash.device "cpu"
  local counts = compare.limit_sizes(settings, { 50000, 100000, 200000, 400000, 1000000 })
  local names, operands = { "Operation" }, {}
  for i, count in ipairs(counts) do
    local keys = generate.surface(count)
    names[i + 1] = ("%-12s"):format(format.count(count))
    operands[i] = { keys = keys, points = generate.points(count), index = cuhash.build(keys) }
  end
  local print_row = format.start_table("The speedup from threads on cpu: after a pause, and in a loop",
    table.unpack(names))
  for _, operation in ipairs(operations) do
    local name, call, to_buffer = table.unpack(operation)
    local cells = { name }
    for i, x in ipairs(operands) do
      local function action() return call(x) end
      local function get_result() return to_buffer and to_buffer(action()) or action() end
      local function pause() repeat_for(PAUSE_SECONDS, function() end) end
      local function loop() repeat_for(LOOP_SECONDS, function() action():close() end) end
      cells[i + 1] = measure_speedup(action, pause) .. ", " .. measure_speedup(action, loop)
      assert(get_result():equals(measure.with_threads(1, get_result)), name .. " differs on one thread")
    end
    print_row(table.unpack(cells))
  end
end
