-- The latency of small calls from Lua and from C, and of `require`.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local measure = require "benchmark.measure"
local repeat_in_c = require "peers_c_api"

local CALL_COUNT = 200

---@param count integer
---@param print_row fun(...: string)
local function time_lua_and_c(count, print_row)
  local keys <close> = generate.surface(count)
  local index <close> = cuhash.build(keys)
  local rows, map = { out = cuhash.zeros(count) }, { out = cuhash.zeros { 27, count } }
  for _, case in ipairs {
    { "find", function() return index:find(1, 2, 3) end },
    { "query", function() return index:query(keys, rows) end },
    { "neighbors", function() return index:neighbors(keys, map) end, map },
    { "build", function() cuhash.build(keys):close() end },
    { "voxelize", function() cuhash.voxelize(keys, 1):close() end },
  } do
    local name, action, out = case[1], case[2], (case[3] or rows).out
    local lua_seconds = measure.seconds(function() for _ = 1, CALL_COUNT do action() end end) / CALL_COUNT
    local c_seconds = measure.seconds(function()
      repeat_in_c(name, CALL_COUNT, index, keys, out)
    end) / CALL_COUNT
    print_row(name, format.count(count), format.time(lua_seconds), format.time(c_seconds))
  end
  assert(cuhash.check(keys, keys, rows.out) and rows.out:equals(map.out[14]))
end

---@param count integer
local function time_find(count)
  local keys = generate.shuffled_rows(generate.surface(count), 1):totable()
  local index <close>, rows_by_string = cuhash.build(keys, { device = "cpu" }), {}
  for row, key in ipairs(keys) do rows_by_string[key[1] .. "," .. key[2] .. "," .. key[3]] = row end
  local cuhash_seconds = measure.seconds(function()
    for row, key in ipairs(keys) do assert(index:find(key[1], key[2], key[3]) == row) end
  end)
  local lua_seconds = measure.seconds(function()
    for row, key in ipairs(keys) do
      assert(rows_by_string[key[1] .. "," .. key[2] .. "," .. key[3]] == row)
    end
  end)
  print(("`find` among %s keys on the CPU: %s, %s a Lua table keyed by a string."):format(
    format.count(count), format.time(cuhash_seconds / count), format.ratio(lua_seconds / cuhash_seconds)))
end

local function time_require()
  local script = "local start = os.clock() require 'cuhash' print(os.clock() - start, "
    .. "io.open '/proc/self/maps':read 'a':find 'libcuda%.so' and 1 or 0)"
  local times = {}
  for run = 1, 11 do
    local pipe <close> = assert(io.popen(('lua5.4 -e "%s"'):format(script)))
    local seconds, has_driver = pipe:read("n", "n")
    assert(has_driver == 0, "require loaded the CUDA driver")
    times[run] = seconds
  end
  print(("\n`require`: %s of processor time, without loading CUDA."):format(
    format.time(measure.get_median(times))))
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    local print_row = format.start_table("Small calls on " .. device,
      "Call     ", "Rows", "From Lua", "From C  ")
    time_lua_and_c(1, print_row)
    time_lua_and_c(1000, print_row)
  end
  time_require()
  time_find(1000)
  time_find(math.min(100000, settings.max_row_count))
end
