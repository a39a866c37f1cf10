-- Measures time and memory for the benchmark's sections.
local cuhash = require "cuhash"
local util = require "benchmark.util"

local measure = {}

---Sorts `values` in place.
---@generic T
---@param values T[]
---@param is_less? fun(a: T, b: T): boolean
---@return T
function measure.get_median(values, is_less)
  table.sort(values, is_less)
  return values[(#values + 1) // 2]
end

---Closes the handles among `values` from `first` on. One left to the collector would make the next
---run wait for fresh memory.
---@param values any[]
---@param first integer
local function close_handles(values, first)
  for i = first, #values do
    local value = values[i]
    if type(value) == "userdata" or type(value) == "table" and value.close then value:close() end
  end
end

---The median time of `action`, after one warm-up run. It runs for about `min_seconds` and at least
---three times, or once if the runs have taken over 4 s. `setup` runs untimed before each. Up to three
---handles that `action` returns are closed untimed, except the last run's first, which is returned.
---@param action fun(): ...
---@param options? {setup?: fun(), min_seconds?: number}
---@return number seconds
---@return any result
function measure.seconds(action, options)
  local setup, min_seconds = options and options.setup, options and options.min_seconds or 0.15
  local times, total_seconds, results = {}, 0, {}
  repeat
    close_handles(results, 1)
    if setup then setup() end
    local start = cuhash.clock()
    local first, second, third = action()
    times[#times + 1] = cuhash.clock() - start
    total_seconds, results = total_seconds + times[#times], { first, second, third }
  until #times > (total_seconds > 4 and 1 or 3) and (total_seconds > min_seconds or #times > 200)
  table.remove(times, 1)
  close_handles(results, 2)
  return measure.get_median(times), results[1]
end

---Runs `action` with the CPU limited to `thread_count` threads.
---@param thread_count integer
---@param action fun(): ...
---@return any ...
function measure.with_threads(thread_count, action)
  local previous = cuhash.threads()
  local _ <close> = util.defer(function() cuhash.threads(previous) end)
  cuhash.threads(thread_count)
  return action()
end

---@param key string
---@return integer bytes
local function read_process_memory(key)
  local status <close> = assert(io.open "/proc/self/status")
  return status:read "a":match(key .. ":%s*(%d+) kB") * 1024
end

---The peak increase in resident memory while `action` runs.
---@param action fun()
---@return integer bytes
function measure.memory_growth(action)
  collectgarbage()
  cuhash.trim()
  local clear_refs = assert(io.open("/proc/self/clear_refs", "w"))
  assert(clear_refs:write "5" and clear_refs:close())
  local initial_bytes = read_process_memory "VmRSS"
  action()
  return read_process_memory "VmHWM" - initial_bytes
end

---@param values number[]
---@return number
function measure.get_geometric_mean(values)
  local sum = 0
  for _, value in ipairs(values) do sum = sum + math.log(value) end
  return math.exp(sum / #values)
end

return measure
