local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local raises, same = support.assert_raises, reference.assert_same
local MIN, MAX = -(1 << 31), (1 << 31) - 1

local function check_against_map(index, keys)
  local find, distinct, first_rows = reference.build_map(keys)
  local queries = reference.generate_queries(keys, math.min(#keys + 20, 9000))
  assert.equal(#distinct, #index)
  same(reference.map_list(keys, find), index:query(keys))
  same(reference.map_list(queries, find), index:query(queries))
  local coords, rows = index:keys()
  same(distinct, coords)
  same(first_rows, rows)
  for i = 1, 6 do assert.equal(find(queries[i]), index:find(queries[i]) or 0) end
end

support.describe_each_device(_ENV, "a table #vectors", function(device)
  before_each(function() math.randomseed(2027) end)

  it("lists sparse rows in order", function()
    for _, size in ipairs { { 3, 1 }, { 700, 2 }, { 2500, 3 }, { 6000, 5 } } do
      for _, row_count in ipairs { 65536, 65537, 3000000, MAX } do
        local _, keys = reference.build_map(reference.generate_random_keys(size[1], size[2], -20, 20))
        local rows, is_used = { row_count }, { [row_count] = true }
        while #rows < #keys do
          -- Half of the rows are adjacent to another, and so share all but their last bits.
          local row = #rows % 2 == 0 and math.max(rows[#rows] - 1, 1) or math.random(row_count)
          if is_used[row] then row = math.random(row_count) end
          if not is_used[row] then rows[#rows + 1], is_used[row] = row, true end
        end
        table.sort(rows)
        local listed_keys, listed_rows = cuhash.restore(keys, rows, row_count):keys()
        same(keys, listed_keys)
        same(rows, listed_rows)
      end
    end
  end)

  it("needs memory for its keys, not for every row that it has numbered", function()
    local index = cuhash.restore({ { 1 }, { 2 } }, { 1, 2 }, MAX - 1)
    collectgarbage()
    cuhash.trim()
    local initial_bytes = cuhash.memory().used
    same({ { 1 }, { 2 } }, (index:keys()))
    assert.matches("2  %-> row  2", cuhash.show(index))
    assert.equal(MAX, index:insert { { 3 } }:find(3))
    same({ 1, 2, MAX }, select(2, index:to(device):keys()))
    assert(index:save(support.get_path "sparse.bpk"))
    same({ 1, 2, MAX }, select(2, assert(cuhash.open(support.get_path "sparse.bpk")):keys()))
    assert.is_true(cuhash.memory().peak - initial_bytes < 4 << 20)
  end)

  it("reserves no key", function()
    for _, dims in ipairs { 1, 2, 3, 4, 7 } do
      local keys = reference.map_list({ -1, 0, MIN, MAX }, function(value)
        return reference.generate_random_keys(1, dims, value, value)[1]
      end)
      same({ 1, 2, 3, 4 }, cuhash.build(keys):query(keys))
    end
  end)

  it("gives each key of a solid cube its own row", function()
    local keys, rows = {}, {}
    for i = 0, 33 * 33 * 33 - 1 do
      keys[i + 1], rows[i + 1] = { i // 1089 - 16, i // 33 % 33 - 16, i % 33 - 16 }, i + 1
    end
    local index = cuhash.build(keys)
    assert.equal(35937, #index)
    same(rows, index:query(keys))
  end)

  it("returns a row for each duplicate query", function()
    same({ 2, 2, 0 }, cuhash.build { 7, 9 }:query { 9, 9, 8 })
  end)

  it("accepts empty keys and empty queries", function()
    local empty = cuhash.zeros { 0, 3 }
    local index = cuhash.build(empty)
    same({ 0, 0 }, index:query { { 0, 0, 0 }, { 1, 2, 3 } })
    same({ -1 }, index:query({ { 0, 0, 0 } }, { base = 0 }))
    assert.is_nil(index:find(0, 0, 0))
    assert.same({ 0, 3 }, (index:keys()):shape())
    assert.same({ 0 }, cuhash.build { { 1, 2, 3 } }:query(empty):shape())
    assert.same({ 0 }, cuhash.build { { 1, 2, 3 } }:query {}:shape())
  end)

  it("takes its dimension count from the first insert when built from {}", function()
    local index = cuhash.build {}
    same({ 0 }, index:query { { 1, 2 } })
    assert.equal(3, index:insert { { 1, 2, 3 } }:dims())
    assert.equal(1, index:find(1, 2, 3))
  end)

  it("names both dimension counts when they differ", function()
    local index = cuhash.build { { 1, 2, 3 } }
    raises("has 3 dimensions, but these have 2", index.query, index, { { 1, 2 } })
    raises("has 3 dimensions, but these have 2", index.insert, index, { { 1, 2 } })
    raises("has 3 dimensions, but this has 2", index.find, index, 1, 2)
  end)

  it("keeps row 1 of a million equal keys, in little memory", function()
    local index = cuhash.build(cuhash.zeros { 1000000, 3 })
    assert.same({ 1, 1 }, { #index, index:find(0, 0, 0) })
    assert.is_true(index:stats().bytes < 1000000)
  end)

  it("remains valid after its input is closed", function()
    for _, far in ipairs { 5, MAX } do
      local coords = cuhash.buffer { { 1, 2, 3 }, { far, -far, far } }
      local index = cuhash.build(coords)
      coords:close()
      assert.equal(2, index:find(far, -far, far))
    end
  end)

  it("numbers inserted rows after all earlier rows", function()
    local index = cuhash.build { 7, 9 }
    assert.equal(index, index:insert { 9, 4 })
    same({ 1, 2, 4 }, index:query { 7, 9, 4 })
    assert.same({ 3, 4 }, { index:stats().keys, index:stats().rows })
  end)

  local ranges = {
    ["densely packed"] = { -3, 4 },
    ["near zero"] = { -300, 300 },
    ["far from zero"] = { 2000000000, 2000000200 },
    ["at the min int32"] = { MIN, MIN + 40 },
    ["over all of int32"] = { MIN, MAX },
  }
  for name, range in pairs(ranges) do
    it("agrees with a Lua map in every dimension, " .. name, function()
      for _, dims in ipairs { 1, 2, 3, 4, 5, 6, 9, 32, 256 } do
        local keys = reference.generate_random_keys(dims > 9 and 150 or 1500, dims, range[1], range[2])
        table.move(keys, 20, 60, #keys + 1)
        check_against_map(cuhash.build(keys), keys)
      end
    end)
  end

  it("packs a long thin box, and many axes with small ranges", function()
    local thin = reference.generate_random_keys(30000, 3, { 0, MIN, -2 }, { 9, MAX, 2 })
    local flat = reference.generate_random_keys(500, 200, 77, 77)
    for row, key in ipairs(flat) do key[3], key[120], key[200] = row % 7, -row, row // 9 end
    for _, keys in ipairs { thin, flat } do
      local index = cuhash.build(keys)
      assert.is_false(index:stats().wide)
      check_against_map(index, keys)
    end
  end)

  it("switches to wide keys for outliers among many keys", function()
    local keys = reference.generate_random_keys(40000, 3, 0, 40)
    keys[39000], keys[39001] = { MIN, MIN, MIN }, { MAX, MAX, MAX }
    local index = cuhash.build(keys)
    assert.is_true(index:stats().wide)
    check_against_map(index, keys)
  end)

  it("agrees with a Lua map on each side of the sizes where the build changes", function()
    for _, count in ipairs { 1, 2, 255, 257, 1025, 2049, 3001, 4096, 4097, 16385, 20001, 33000 } do
      for _, high in ipairs { 20, 100000 } do
        local keys = reference.generate_random_keys(count, 3, -high, high)
        check_against_map(cuhash.build(keys), keys)
      end
    end
  end)

  it("passes the independent check at sizes past every threshold", function()
    local emulated = cuhash.hardware() == "emulator"
    for _, count in ipairs(emulated and { 150000 } or { 300001, 1500001, 4500000 }) do
      for _, shape in ipairs { { 3, 90 }, { 3, 500000 }, { 4, MAX }, { 2, 40 } } do
        local options = { shape = { count, shape[1] }, low = 0, high = shape[2], seed = count }
        local coords <close> = cuhash.random(options)
        local queries <close> = cuhash.concat { coords:slice(count // 2), coords:slice(1, 9999) - 1 }
        local index <close> = cuhash.build(coords)
        assert.is_true(cuhash.check(coords, queries, index:query(queries)))
      end
    end
  end)

  it("looks up short batches of every length in a table larger than the cache", function()
    local coords = cuhash.random { shape = { 150000, 3 }, low = 0, high = 150, seed = 4 }
    for _, keys in ipairs { coords, cuhash.concat { coords, { { MIN, MIN, MIN } } } } do
      local index = cuhash.build(keys)
      local rows = index:query(keys)
      for count = 1, 40 do
        assert.is_true(index:query(keys:slice(-count)):equals(rows:slice(-count)))
        assert.same(rows:slice(-count):totable(), index:neighbors(keys:slice(-count))[14])
      end
    end
  end)

  it("handles one hot key among scattered ones, and a dense block among them", function()
    local scattered = cuhash.random { shape = { 30000, 3 }, low = -9999, high = 9999, seed = 1 }
    local block = cuhash.random { shape = { 9000, 3 }, low = 0, high = 16, seed = 2 }
    local coords = cuhash.concat { scattered, cuhash.zeros { 60000, 3 } + 5, block, scattered }
    assert.is_true(cuhash.check(coords, coords, cuhash.build(coords):query(coords)))
  end)

  it("agrees with a Lua map through inserts that widen its box", function()
    local keys = reference.generate_random_keys(300, 3, -5, 5)
    local index = cuhash.build(keys)
    for _, high in ipairs { 5, 9000, 1 << 24, MAX, 5 } do
      for _ = 1, 3 do
        local inserted = reference.generate_random_keys(math.random(200), 3, -high, high)
        index:insert(inserted)
        table.move(inserted, 1, #inserted, #keys + 1, keys)
      end
      check_against_map(index, keys)
    end
    for _, other in ipairs(cuhash.devices()) do check_against_map(index:to(other), keys) end
  end)

  it("gives the same results on any number of threads", function()
    local coords = cuhash.random { shape = { 330000, 3 }, low = 0, high = 70, seed = 3 }
    local threads, expected = cuhash.threads(), cuhash.build(coords):query(coords)
    finally(function() cuhash.threads(threads) end)
    for _, count in ipairs { 1, 3, 7 } do
      assert.equal(count, cuhash.threads(count))
      assert.is_true(expected:equals(cuhash.build(coords):query(coords)))
    end
  end)

  it("keeps its numbering and its batches in a copy", function()
    local copy = cuhash.build({ { 0, 5 }, { 0, 5 } }, { batched = true }):to(device)
    assert.equal(3, copy:insert { { 1, 5 } }:find(1, 5))
    assert.is_true(copy:stats().batched)
    assert.equal(device, copy:device())
  end)

  it("accepts integral values of any type, and names the row of any other", function()
    local index = cuhash.build(cuhash.buffer({ 3, 200 }, { dtype = "u8" }))
    same({ 2, 1 }, index:query { 200.0, 3 })
    same({ true, false }, index:contains(cuhash.buffer({ 3, 4 }, { dtype = "i64" })))
    raises("row 2 holds 1.5", cuhash.build, { { 1, 2 }, { 1.5, 2 } })
    raises("row 3 holds 2147483648", index.query, index, { 1, 2, MAX + 1 })
    raises("row 1", index.insert, index, { 0 / 0 })
    raises("key: an integer expected, got 0.5", index.find, index, 0.5)
    raises("1 to 256 dimensions", cuhash.build, cuhash.zeros { 1, 257 })
    raises("N x D", cuhash.build, cuhash.zeros { 2, 2, 2 })
    assert.equal(2, index:stats().rows)
  end)

  it("writes into out, and rejects an invalid one", function()
    local index, queries = cuhash.build { 7, 9 }, cuhash.buffer { 9, 8 }
    local out = cuhash.zeros(2)
    local copy = out:reshape(2)
    assert.equal(0, out[1])
    assert.equal(out, index:query(queries, { out = out, base = 0 }))
    assert.same({ 1, -1 }, { out[1], out[2] })
    same({ 0, 0 }, copy)
    raises("out: i32 [2]", index.query, index, queries, { out = cuhash.zeros(3) })
    raises("got i64", index.query, index, queries, { out = cuhash.zeros(2, { dtype = "i64" }) })
    raises("out must not overlap an input", index.query, index, queries, { out = queries })
    raises("unknown option 'output'", index.query, index, queries, { output = out })
    raises("base: 0 to 1", index.query, index, queries, { base = 2 })
  end)

  it("accepts operands from any device", function()
    for _, other in ipairs(cuhash.devices()) do
      local rows = cuhash.build({ 7, 9 }, { device = other }):query(cuhash.buffer { 9 })
      assert.same({ other, 2 }, { rows:device(), rows[1] })
    end
  end)

  it("describes itself, and rejects use once closed", function()
    local index = cuhash.build { { 1, 2 } }
    assert.matches("1 keys, 2%-D, on " .. device, tostring(index))
    index:close()
    index:close()
    assert.matches("closed", tostring(index))
    raises("closed cuhash.table", index.query, index, { { 1, 2 } })
  end)

  it("has a check that names the first wrong query", function()
    assert.is_true(cuhash.check({ 7, 9, 7 }, { 7, 8 }, { 1, 0 }))
    assert.is_true(cuhash.check({}, { 7 }, { -1 }, { base = 0 }))
    assert.same({ false, "query 2: row 1 expected, got 3" },
      { cuhash.check({ 7, 9, 7 }, { 9, 7, 8 }, { 2, 3, 1 }) })
    raises("one entry for each of 2 queries", cuhash.check, { 7 }, { 7, 8 }, { 1 })
  end)
end)
