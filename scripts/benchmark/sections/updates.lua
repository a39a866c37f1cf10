-- Edits of tables and maps: a moving scan, single keys from Lua, and queries after churn.
local create_peer = require "peers_updates"
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local measure = require "benchmark.measure"

local FRAME_ROW_COUNT, SLABS_PER_FRAME, MIN_FRAME_COUNT = 100000, 3, 30

---Returns a function from a frame's number to its keys. A frame is SLABS_PER_FRAME slabs of a
---terrain, and the next frame is one slab further on.
---@param row_count integer
---@param is_shuffled boolean
---@return fun(frame: integer): cuhash.Buffer
local function create_scan(row_count, is_shuffled)
  local slab, slabs = generate.surface(row_count // SLABS_PER_FRAME), {}
  local min, max = slab:bounds()
  local step = max[1] - min[1] + 1
  for i = 1, SLABS_PER_FRAME do slabs[i] = slab + { i * step, 0, 0 } end
  local keys = cuhash.concat(slabs)
  keys = is_shuffled and generate.shuffled_rows(keys, 1) or keys
  return function(frame) return keys + { frame * step, 0, 0 } end
end

---Inserts, queries and later erases each frame, so that about `key_count` keys stay. The timed
---frames replace all of them twice, so the means include rehashing.
---@param key_count integer
---@param row_count integer of a frame
---@param is_shuffled boolean
---@return table<string, number> seconds per frame, by operation
local function time_moving_scan(key_count, row_count, is_shuffled)
  local get_frame, window = create_scan(row_count, is_shuffled), key_count * SLABS_PER_FRAME // row_count
  local frame_count, seconds = math.max(2 * window, MIN_FRAME_COUNT), {}
  local index <close> = cuhash.build {}
  local map <close> = cuhash.create_map { dims = 3, fields = { count = "i32", sum = { "f64", 3 } } }
  local peer <close> = create_peer()
  local points <close> = get_frame(0) / 2
  local host_points <close>, count = points:to "cpu", #points
  local rows <close>, expected_rows = cuhash.zeros(count), cuhash.zeros(count, { device = "cpu" })
  local values, add, out = { count = 1, sum = points }, { op = "add" }, { out = rows }
  for frame = 1, window + frame_count do
    local function time(name, method, ...)
      local start = cuhash.clock()
      method(...)
      if frame > window then seconds[name] = (seconds[name] or 0) + (cuhash.clock() - start) / frame_count end
    end
    local old_keys <close> = get_frame(frame - window - SLABS_PER_FRAME)
    local host_old_keys <close> = old_keys:to "cpu"
    local keys <close> = get_frame(frame)
    local host_keys <close> = keys:to "cpu"
    time("erase_keys", index.erase_keys, index, old_keys)
    time("insert", index.insert, index, keys)
    time("query", index.query, index, keys, out)
    time("peer erase_keys", peer.erase_keys, peer, host_old_keys:pointer(), count)
    time("peer insert", peer.insert, peer, host_keys:pointer(), count)
    time("peer query", peer.query, peer, host_keys:pointer(), count, expected_rows:pointer())
    time("map erase_keys", map.erase_keys, map, old_keys)
    time("map set_values", map.set_values, map, keys, values, add)
    time("peer map erase_keys", peer.erase_voxels, peer, host_old_keys:pointer(), count)
    time("peer map set_values", peer.add_points, peer, host_keys:pointer(), count, host_points:pointer())
    assert(rows:equals(expected_rows), "the table's rows differ from the peer's")
  end
  local voxel_count, hit_count = peer:count_voxels()
  assert(#index == voxel_count and #map == voxel_count)
  assert(select(2, map:get_items()).count:sum() == hit_count)
  return seconds
end

---@param title string
---@param max_key_count integer
local function print_moving_scans(title, max_key_count)
  local names = { "insert", "erase_keys", "query", "map set_values", "map erase_keys" }
  local columns = {}
  for i, name in ipairs(names) do columns[i] = ("%-17s"):format(name) end
  local print_row = format.start_table(
    title .. ": time per frame, and speed relative to Boost on one CPU thread",
    "Keys  ", "Order   ", table.unpack(columns))
  local row_count = math.min(FRAME_ROW_COUNT, max_key_count)
  for exponent = 0, 3 do
    local key_count = math.floor(row_count * 10 ^ exponent)
    for _, order in ipairs(key_count <= max_key_count and { "sorted", "shuffled" } or {}) do
      local seconds, cells = time_moving_scan(key_count, row_count, order == "shuffled"), {}
      for i, name in ipairs(names) do
        local speed = seconds["peer " .. name] / seconds[name]
        cells[i] = format.time(seconds[name]) .. ", " .. format.ratio(speed)
      end
      print_row(format.count(key_count), order, table.unpack(cells))
    end
  end
end

---@param count integer
---@param print_row fun(...: string)
local function time_single_keys(count, print_row)
  local keys, by_string = generate.shuffled_rows(generate.surface(count), 1):totable(), {}
  local map <close> = cuhash.create_map { dims = 3, fields = { block = "i32" }, device = "cpu" }
  local function time_each(action)
    local start = cuhash.clock()
    for row, key in ipairs(keys) do action(row, key[1], key[2], key[3]) end
    return (cuhash.clock() - start) / count
  end
  local function set_in_map(row, x, y, z) map:set_value("block", row, x, y, z) end
  local function set_in_lua(row, x, y, z) by_string[x .. "," .. y .. "," .. z] = row end
  local cells = {}
  for i, actions in ipairs {
    { set_in_map, set_in_lua },
    { set_in_map, set_in_lua },
    {
      function(row, x, y, z) assert(map:get_value("block", x, y, z) == row) end,
      function(row, x, y, z) assert(by_string[x .. "," .. y .. "," .. z] == row) end,
    },
    {
      function(_, x, y, z) map:erase_key(x, y, z) end,
      function(_, x, y, z) by_string[x .. "," .. y .. "," .. z] = nil end,
    },
  } do
    local seconds = time_each(actions[1])
    cells[i] = format.time(seconds) .. ", " .. format.ratio(time_each(actions[2]) / seconds)
  end
  assert(#map == 0)
  print_row(format.count(count), table.unpack(cells))
end

---Each round replaces the oldest tenth of a map's keys. The ratios are the worst of the last rounds,
---which span more than the interval between two rehashes.
---@param key_count integer
local function time_after_churn(key_count)
  local get_frame = create_scan(key_count // 10, true)
  local map <close> = cuhash.create_map { dims = 3, fields = {} }
  local time_ratio, byte_ratio, round_count = 0, 0, math.min(1000, key_count // 200)
  for round = 1, round_count do
    local old_keys <close> = get_frame(SLABS_PER_FRAME * (round - 10))
    local keys <close> = get_frame(SLABS_PER_FRAME * round)
    map:erase_keys(old_keys):set_values(keys, {})
    if round > round_count - 12 then
      local coords, slots = map:keys()
      local fresh <close> = cuhash.restore(coords, slots, map:stats().rows)
      local queries <close> = generate.queries({ name = "churn", make_keys = generate.surface }, coords)
      local options = { min_seconds = 0.01 }
      local seconds, rows = measure.seconds(function() return map:query(queries) end, options)
      local fresh_seconds, expected_rows =
        measure.seconds(function() return fresh:query(queries) end, options)
      assert(rows:equals(expected_rows))
      time_ratio = math.max(time_ratio, seconds / fresh_seconds)
      byte_ratio = math.max(byte_ratio, map:stats().bytes / fresh:stats().bytes)
    end
  end
  print(("\nAfter %d rounds of churn, %s keys take up to %s a fresh table's query time, and %s its bytes.")
    :format(round_count, format.count(key_count), format.ratio(time_ratio), format.ratio(byte_ratio)))
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    measure.with_threads(1, function()
      print_moving_scans("A moving scan on " .. device .. (device == "cpu" and ", one thread" or ""),
        settings.max_row_count)
      time_after_churn(math.min(1000000, settings.max_row_count))
    end)
  end
  local print_row = format.start_table(
    "One key from Lua on the CPU, and speed relative to a table keyed by a string",
    "Keys  ", "set_value, new ", "set_value      ", "get_value      ", "erase_key      ")
  for _, count in ipairs { 1000, math.min(1000000, settings.max_row_count) } do
    time_single_keys(count, print_row)
  end
end
