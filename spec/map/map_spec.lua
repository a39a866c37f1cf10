local cuhash = require "cuhash"
local edits = require "spec.support.edits"
local reference = require "spec.support.reference"
local support = require "spec.support"

local COMBINERS = {
  replace = function(previous, value, is_repeat) return is_repeat and previous or value end,
  add = function(previous, value) return previous + value end,
  min = function(previous, value) return math.min(previous, value) end,
  max = function(previous, value) return math.max(previous, value) end,
}
local OP_NAMES = { "replace", "add", "min", "max" }

-- A model entry has a `count` and a `sum` of two numbers. `sums` may be nil.
local function set_model_values(model, keys, counts, sums, ops)
  local is_seen = {}
  for row, key in ipairs(keys) do
    local entry, is_new = model:insert(key)
    local function combine(op, previous, value)
      return is_new and value or COMBINERS[op](previous, value, is_seen[entry])
    end
    entry.count, entry.sum = combine(ops.count, entry.count, counts[row]), entry.sum or { 0, 0 }
    for i = 1, sums and 2 or 0 do entry.sum[i] = combine(ops.sum, entry.sum[i], sums[row][i]) end
    is_seen[entry] = true
  end
end

local function check_map(model, map, queries)
  model:check(map, queries)
  local entries, _, values, slots = model:list_entries(), map:get_items()
  local queried, found = map:get_values(queries, { fill = -1 })
  reference.assert_same(reference.map_list(entries, function(entry) return entry.row end), slots)
  reference.assert_same(reference.map_list(queries, function(key) return model:find(key) ~= nil end), found)
  for name, fill in pairs { count = -1, sum = { -1, -1 } } do
    reference.assert_same(reference.map_list(entries, function(entry) return entry[name] end),
      values[name], name)
    local function get_expected_value(key) return (model:find(key) or {})[name] or fill end
    reference.assert_same(reference.map_list(queries, get_expected_value), queried[name], name)
  end
end

local function edit_randomly(model, map, keys, round)
  if round % 4 == 2 then
    map:erase_keys(keys)
    for _, key in ipairs(keys) do model:erase(key) end
    return
  end
  local counts = reference.map_list(keys, function() return math.random(-99, 99) end)
  local sums = round % 5 > 0
    and reference.map_list(keys, function() return { math.random(), -math.random() } end)
  local ops = { count = OP_NAMES[math.random(4)], sum = OP_NAMES[math.random(4)] }
  map:set_values(keys, { count = counts, sum = sums or nil }, { op = ops })
  set_model_values(model, keys, counts, sums, ops)
end

local function format_state(map) return cuhash.pack.new():add("map", map):bytes() end

support.describe_each_device(_ENV, "a map #vectors", function(device)
  before_each(function() math.randomseed(18) end)

  for _, distribution in ipairs(edits.distributions) do
    it("equals a model after random edits of " .. distribution.name, function()
      local model, generate_key = edits.create_model(true), distribution.generate_key
      local fields = { count = "i32", sum = { "f64", 2 } }
      local map = cuhash.create_map { dims = distribution.dims, fields = fields }
      for round = 1, 30 do
        local keys = model:mix_keys(math.random(round % 3 == 0 and 3 or 120), generate_key, round)
        edit_randomly(model, map, keys, round)
        local erased, assigned = table.unpack(model:mix_keys(2, generate_key, round))
        assert.equal(model:erase(erased), map:erase_key(erased))
        map:set_value("count", round, table.unpack(assigned))
        set_model_values(model, { assigned }, { round }, nil, { count = "replace" })
        assert.same((model:find(keys[1]) or {}).sum, map:get_value("sum", keys[1]))
        if round == 15 then map = map:to "cpu":to(device) end
        if round == 23 then map = assert(cuhash.pack.parse(format_state(map))):get "map" end
        check_map(model, map, keys)
      end
    end)
  end

  it("grows past its capacity in one batch", function()
    local map <close> = cuhash.create_map { dims = 3, fields = { x = "i32" }, capacity = 4 }
    local keys = cuhash.distinct(cuhash.random { shape = { 11000, 3 }, low = 0, high = 99, seed = 1 })
      :slice(1, 10000)
    assert.equal(4, map:stats().capacity)
    local values, found = map:set_values(keys, { x = keys:columns { 1 } }):get_values(keys)
    assert.same({ 10000, 10000 }, { #map, found:count() })
    assert.is_true(values.x:equals(keys:columns { 1 }:reshape(10000)))
  end)

  it("keeps its size over 1,000 rounds of churn", function()
    local map <close> = cuhash.create_map { dims = 3, fields = { round = "i32" } }
    local frame = cuhash.distinct(cuhash.random { shape = { 60, 3 }, low = 0, high = 6, seed = 1 })
    local max_bytes, capacity = 0, nil
    for round = 1, 1000 do
      map:erase_keys(frame + { 4096 * (round - 10), 0, 0 })
      map:set_values(frame + { 4096 * round, 0, 0 }, { round = round })
      if round == 10 then capacity = map:stats().capacity end
      if round <= 50 then max_bytes = math.max(max_bytes, map:stats().bytes) end
      assert(map:stats().bytes <= 1.25 * max_bytes, round)
    end
    local stats = map:stats()
    assert.same({ 10 * #frame, 10 * #frame, capacity }, { stats.keys, stats.rows, stats.capacity })
    assert.equal(9955 * #frame, select(2, map:get_items()).round:sum())
  end)

  it("combines values of every type", function()
    for dtype in ("i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64"):gmatch "%S+" do
      for op, expected in pairs { replace = { 5, 3 }, add = { 14, 8 }, min = { 2, 3 }, max = { 7, 5 } } do
        local map <close> = cuhash.create_map { dims = 1, fields = { v = dtype } }
        map:set_value("v", 7, 1):set_values({ 1, 2, 1, 2 }, { v = { 5, 3, 2, 5 } }, { op = op })
        assert.same(expected, { map:get_value("v", 1), map:get_value("v", 2) }, dtype .. " " .. op)
        assert.equal(dtype, map:get_values { 1 }.v:dtype())
      end
    end
    local map <close> = cuhash.create_map { dims = 1, fields = { seen = "bool", id = "u64", low = "f32" } }
    map:set_values({ 1, 1, 2 }, { seen = { false, true, false }, id = { 1, -1, 2 }, low = { 1, 0 / 0, 2 } },
      { op = { seen = "max", id = "max", low = "min" } })
    assert.same({ true, false, -1 },
      { map:get_value("seen", 1), map:get_value("seen", 2), map:get_value("id", 1) })
    reference.assert_same({ 0 / 0, 2 }, map:get_values { 1, 2 }.low)
  end)

  it("takes one value, or one row, for all keys", function()
    local fields = { a = { "i16", 3 }, b = { "f32", 3 }, c = { "u8", 1 } }
    local map <close> = cuhash.create_map { dims = 1, fields = fields }
    local values = map:set_values({ 4, 5, 6 }, { a = { 1, 2, 3 }, b = 0.5, c = { 7, 8, 9 } }):get_values { 6 }
    assert.same({ { { 1, 2, 3 } }, { { 0.5, 0.5, 0.5 } }, { { 9 } } },
      { values.a:totable(), values.b:totable(), values.c:totable() })
    assert.same({ 4, 5, 6 }, map:set_value("a", { 4, 5, 6 }, 9):get_value("a", 9))
    assert.same({ 0, 0, 0 }, map:get_value("b", 9))
    assert.is_nil(map:get_values({ 4 }, { fields = { "a" } }).b)
    assert.equal(4, #map:set_values({}, { a = {} }))
  end)

  it("is unchanged by an integer overflow", function()
    for dtype, max in pairs { i8 = 127, u16 = 65535, i32 = (1 << 31) - 1, i64 = math.maxinteger, u64 = -1 } do
      local map <close> = cuhash.create_map { dims = 1, fields = { a = "f32", b = "i32", c = dtype } }
      map:set_values({ 1, 2, 3 }, { a = 1, b = 2, c = max - 1 }):erase_key(2)
      local state = format_state(map)
      support.assert_raises(("values.c: %s overflow in the sum at row 4"):format(dtype),
        map.set_values, map, { 9, 1, 700, 1, 3 }, { a = 1, b = 1, c = 1 }, { op = "add" })
      assert.equal(state, format_state(map))
      assert.same({ 2, 4 }, map:set_values({ 700, 9 }, {}):query { 700, 9 }:totable())
      assert.equal(0, map:get_value("b", 700))
    end
  end)

  it("gathers a field by the slots of neighbours, with a free slot as a miss", function()
    local map <close> = cuhash.create_map { dims = 2, batched = true, fields = { v = "f32" } }
    map:set_values({ { 0, 1 }, { 0, 2 }, { 1, 3 }, { 0, 3 } }, { v = { 10, 20, 30, 40 } }):erase_key(0, 3)
    assert.same({ { 10 }, { 20 }, { -1 } },
      map:gather_field("v", map:neighbors { { 0, 2 } }, { fill = -1 }):totable())
    assert.same({ 30, 0 }, map:gather_field("v", { 3, 4 }):totable())
    support.assert_raises("there are 4 rows", map.gather_field, map, "v", { 5 })
    assert.same({ 3, 2, device }, { map:find(1, 3), map:dims(), map:device() })
    assert.same({ true, false }, map:contains { { 0, 1 }, { 0, 3 } }:totable())
  end)

  it("starts from the first slot and from zeros after clear", function()
    local map <close> = cuhash.create_map { dims = 1, fields = { a = "i32", b = "i32" } }
    assert.same({ 7 }, map:get_values({ 1 }, { fill = 7 }).a:totable())
    assert.equal(0, #map:set_values({ 1, 2, 3 }, { a = 1, b = 2 }):erase_keys { 2 }:clear())
    map:set_values({ 3 }, { a = 5 }, { op = "add" })
    assert.same({ 1, 5, 0 }, { map:find(3), map:get_value("a", 3), map:get_value("b", 3) })
  end)

  it("names the cause of each invalid argument", function()
    local map <close> = cuhash.create_map { dims = 2, fields = { n = "u8", p = { "f32", 3 }, flag = "bool" } }
    local keys = { { 1, 2 }, { 3, 4 } }
    for _, case in ipairs {
      { "unknown field 'x' (the fields are: flag, n, p)", "set_values", keys, { x = 1 } },
      { "op: unknown field 'x'", "set_values", keys, { n = 1 }, { op = { x = "add" } } },
      { "op: replace, add, min or max expected", "set_values", keys, { n = 1 }, { op = "sum" } },
      { "cannot add to the bool field 'flag'", "set_values", keys, { flag = true }, { op = "add" } },
      { "values.p: 2 rows of width 3", "set_values", keys, { p = keys } },
      { "values.n: 2 rows of width 1", "set_values", keys, { n = { 1 } } },
      { "values.n: row 2 holds 256", "set_values", keys, { n = { 1, 256 } } },
      { "values.n: row 1 holds 0.5", "set_values", keys, { n = 0.5 } },
      { "values: a table by field name expected", "set_values", keys },
      { "the table has 2 dimensions", "set_values", { 1 }, {} },
      { "value: 256 is not within u8", "set_value", "n", 256, 1, 2 },
      { "value: a list of 3 expected for 'p'", "set_value", "p", { 1, 2 }, 1, 2 },
      { "the table has 2 dimensions", "erase_key", 1 },
      { "field: unknown field 'x'", "get_value", "x", 1, 2 },
      { "fields: unknown field 'x'", "get_values", keys, { fields = { "x" } } },
    } do
      support.assert_raises(case[1], map[case[2]], map, table.unpack(case, 3))
    end
    assert.equal(0, #map)
    for message, options in pairs {
      ["dims: an integer expected"] = { fields = {} },
      ["fields: a table by field name expected"] = { dims = 1 },
      ["dtype: i8"] = { dims = 1, fields = { a = "int" } },
      ["width: 1 to 4096"] = { dims = 1, fields = { a = { "i32", 0 } } },
      ["a name of 1 to 63 bytes"] = { dims = 1, fields = { [("a"):rep(64)] = "i32" } },
      ["need a batch column"] = { dims = 1, fields = {}, batched = true },
      ["size: a positive, finite number"] = { dims = 1, fields = {}, size = 0 },
      ["origin: one number, or one for each of 3 axes"] =
        { dims = 3, fields = {}, size = 1, origin = { 1, 2 } },
    } do
      support.assert_raises(message, cuhash.create_map, options)
    end
  end)
end)
