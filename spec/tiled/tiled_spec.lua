local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local MIN, MAX = -(1 << 31), (1 << 31) - 1
local TINY_BUDGET = "64KB" -- tiles of about 150 keys

local function write_table(name, batches, options)
  local path = support.get_path(name)
  local writer <close> = assert(cuhash.tiled.create(path, options or { memory = TINY_BUDGET }))
  for _, batch in ipairs(batches) do writer:append(batch) end
  assert.is_true(writer:finish())
  return path
end

local function open_table(path, memory) return assert(cuhash.tiled.open(path, { memory = memory })) end

local function random_keys(count, dims, low, high, seed)
  return cuhash.random { shape = { count, dims }, low = low, high = high + 1, seed = seed or 1 }
end

local function split_into_batches(keys)
  local batches, first = {}, 1
  while first <= #keys do
    local size = math.random(0, 1 << math.random(0, 12))
    batches[#batches + 1], first = keys:slice(first, first + size - 1), first + size
  end
  return batches
end

local function assert_equal_rows(expected, actual)
  assert.equal("i64", actual:dtype())
  if not actual:equals(expected) then reference.assert_same(expected:totable(), actual) end
end

local function get_max_tile_size(tiled)
  local largest = 0
  for coords in tiled:chunks() do largest = math.max(largest, #coords) end
  return largest
end

local function create_grid(side)
  local keys = {}
  for i = 0, side * side - 1 do
    keys[i + 1] = { i // side, i % side, (i // side + i % side) // 8 }
  end
  return cuhash.buffer(keys)
end

local distributions = {
  ["a cloud with duplicates"] = function() return random_keys(3000, 3, -8, 8) end,
  ["a sorted surface"] = function() return create_grid(50) end,
  ["keys all over int32"] = function() return random_keys(1500, 3, MIN, MAX) end,
  ["a dense cluster among outliers"] = function()
    local spot = random_keys(2000, 3, 0, 12)
    return cuhash.concat { random_keys(200, 3, MIN, MAX), spot, random_keys(9, 3, MIN, MAX, 2) }
  end,
  ["one dominant duplicate key"] = function()
    return cuhash.concat { random_keys(300, 2, 0, 99), random_keys(20000, 2, 7, 7),
      random_keys(300, 2, 0, 99, 2) }
  end,
  ["the min and max of int32"] = function()
    return cuhash.concat { random_keys(400, 9, 0, 1) * MAX, random_keys(400, 9, 0, 1, 2) * MIN }
  end,
  ["one axis"] = function() return random_keys(2000, 1, -1500, 1500) end,
  ["four axes"] = function() return random_keys(2000, 4, -5, 5) end,
  ["256 axes"] = function() return random_keys(90, 256, -1, 1) end,
  ["keys along the axes"] = function()
    local keys = reference.generate_random_keys(400, 20, 0, 0)
    for i, key in ipairs(keys) do key[i % 20 + 1] = i // 20 end
    return cuhash.buffer(keys)
  end,
}

support.describe_each_device(_ENV, "a tiled table", function(device)
  before_each(function() math.randomseed(6) end)

  for name, generate in pairs(distributions) do
    it("matches a plain table of the same rows, for " .. name .. " #vectors", function()
      local keys = generate()
      local plain, dims = cuhash.build(keys), keys:shape()[2]
      local near = reference.generate_queries(keys:slice(1, 400):totable(), 300)
      local queries = cuhash.concat { keys, cuhash.buffer(near) }
      local tiled <close> = open_table(write_table("shape.tiles", split_into_batches(keys)), TINY_BUDGET)
      local stats = tiled:stats()
      assert.same({ #plain, #keys, dims }, { #tiled, stats.rows, tiled:dims() })
      assert.equal(device, tiled:device())
      assert.is_true(stats.tiles > 2 and stats.tiles < #plain / 3)
      assert.is_true(get_max_tile_size(tiled) <= math.max(16384 // (80 + 8 * dims), 16))
      assert_equal_rows(plain:query(queries), tiled:query(queries))
      assert.equal(stats.tiles, tiled:stats().tile_loads)
      local fully_resident <close> = open_table(support.get_path "shape.tiles")
      fully_resident:query(keys)
      assert_equal_rows(plain:query(queries), fully_resident:query(queries))
      assert.is_true(tiled:contains(near):equals(plain:contains(near)))
      for i = 1, 6 do assert.equal(plain:find(near[i]), tiled:find(near[i])) end
    end)
  end

  it("distinguishes keys whose narrow codes are equal #vectors", function()
    local keys, far = random_keys(1000, 3, 0, 30), { 0, 0, 1 << 21 }
    for _, all in ipairs { keys, cuhash.concat { keys, keys + { 1 << 24, 0, 0 } + far } } do
      local tiled = open_table(write_table("alike.tiles", { all }))
      assert.equal(#all, tiled:query(all):count())
      assert.equal(0, tiled:query(keys + far):count())
    end
  end)

  it("lists each distinct key once, with its first row", function()
    local keys = random_keys(2000, 2, 0, 40)
    local plain, tiled = cuhash.build(keys), open_table(write_table("chunks.tiles", split_into_batches(keys)))
    local all = {}
    for coords, rows in tiled:chunks() do
      assert.equal(device, coords:device())
      assert_equal_rows(plain:query(coords), rows)
      all[#all + 1] = coords
    end
    assert.equal(tiled:stats().tiles, #all)
    assert.same({ #plain, #plain }, { #cuhash.concat(all), #cuhash.build(cuhash.concat(all)) })
    assert.equal(0, tiled:stats().resident)
  end)

  it("honours out and base", function()
    local keys = create_grid(30)
    local tiled, queries = open_table(write_table("out.tiles", { keys }), TINY_BUDGET), keys + { 0, 3, 0 }
    local out = cuhash.zeros(#keys, { dtype = "i64" })
    assert.equal(out, tiled:query(queries, { out = out, base = 0 }))
    assert_equal_rows(cuhash.build(keys):query(queries, { base = 0 }), out)
    support.assert_raises("out: i64 [900]", tiled.query, tiled, keys, { out = cuhash.zeros(900) })
    support.assert_raises("the table has 3 dimensions, but these have 2", tiled.query, tiled, { { 1, 2 } })
    support.assert_raises("the table has 3 dimensions, but this has 1", tiled.find, tiled, 1)
    assert.same({ 0 }, tiled:query({}):shape())
  end)

  it("maps neighbours across tile boundaries, with every option #vectors", function()
    local kernels = {
      {},
      { kernel = { 2, 5 }, dilation = { 3, 1 }, base = 0 },
      { stride = { 2, 1 } },
      { kernel = 2, stride = { 2, 3 }, transpose = true },
      { offsets = { { MAX, 0 }, { 0, 0 }, { MIN, -1 }, { 20, 20 } } },
    }
    for _, batched in ipairs { false, true } do
      local keys = cuhash.concat { random_keys(900, 2, -20, 20), { { MAX, 0 }, { MIN, 0 }, { -2, 0 } } }
      if batched then keys = cuhash.concat({ random_keys(#keys, 1, 0, 2, 3), keys }, { axis = 2 }) end
      local plain = cuhash.build(keys, { batched = batched })
      local path = write_table("map.tiles", { keys }, { memory = TINY_BUDGET, batched = batched })
      local tiled = open_table(path, "24KB")
      assert.equal(batched, tiled:stats().batched)
      for _, kernel in ipairs(kernels) do
        local loads = tiled:stats().tile_loads
        local expected, offsets = plain:neighbors(keys, kernel)
        local map, input = tiled:neighbors(keys, kernel)
        assert_equal_rows(expected, map)
        assert.is_true(offsets:equals(input))
        assert.is_true(tiled:stats().tile_loads - loads <= tiled:stats().tiles)
      end
      local out = cuhash.zeros({ 9, #keys }, { dtype = "i64" })
      assert.equal(out, (tiled:neighbors(keys, { out = out })))
      assert_equal_rows(plain:neighbors(keys), out)
    end
  end)

  it("computes a large map in chunks", function()
    local keys = cuhash.concat({ cuhash.zeros { 1100, 98 }, random_keys(1100, 2, 0, 35) }, { axis = 2 })
    local offsets = cuhash.concat({ cuhash.zeros { 12, 98 }, random_keys(12, 2, -2, 2) }, { axis = 2 })
    local tiled = open_table(write_table("pieces.tiles", { keys }, { memory = "1MB" }), "300KB")
    for _, centers in ipairs { keys, cuhash.concat { keys, keys } } do
      local expected = cuhash.build(keys):neighbors(centers, { offsets = offsets })
      assert_equal_rows(expected, (tiled:neighbors(centers, { offsets = offsets })))
    end
  end)

  it("maps one centre under the largest kernel", function()
    local keys, options = random_keys(300, 2, 0, 255), { kernel = 256 }
    local tiled = open_table(write_table("kernel.tiles", { keys }))
    assert_equal_rows(cuhash.build(keys):neighbors({ { 0, 0 } }, options),
      (tiled:neighbors({ { 0, 0 } }, options)))
  end)

  it("numbers rows beyond 32 bits, and the first still wins #vectors", function()
    for _, keys in ipairs { random_keys(900, 3, 0, 11), random_keys(900, 3, MIN, MAX) } do
      local path, gap = support.get_path "far.tiles", (1 << 57) + 5
      local writer = assert(cuhash.tiled.create(path, { memory = TINY_BUDGET }))
      assert.equal(1, writer:append(keys:slice(1, 400)))
      assert.equal(401, writer:skip(gap))
      assert.equal(401 + gap, writer:append(keys:slice(401)))
      assert.equal(901 + gap, writer:append(keys))
      assert(writer:finish())
      local tiled, rows = open_table(path, TINY_BUDGET), cuhash.build(keys):query(keys):astype "i64"
      local expected = rows + rows:gt(400):astype "i64" * gap
      assert_equal_rows(expected, tiled:query(keys))
      assert.equal(expected[900], tiled:find(keys[900]))
      assert.equal(1800 + gap, tiled:stats().rows)
    end
  end)

  it("loads each tile once for a batch, after using those that are resident", function()
    local keys = random_keys(3000, 3, 0, 200)
    local tiled = open_table(write_table("order.tiles", { keys }), TINY_BUDGET)
    tiled:query(keys)
    local first = tiled:stats()
    assert.is_true(first.resident > 1 and first.resident < first.tiles)
    assert.is_true(first.bytes <= first.memory)
    assert.same({ 0, first.tiles }, { first.tile_hits, first.tile_loads })
    tiled:query(keys)
    local second = tiled:stats()
    assert.equal(first.resident, second.tile_hits)
    assert.equal(2 * first.tiles - first.resident, second.tile_loads)
  end)

  it("evicts the least recently used tile", function()
    local tiled = open_table(write_table("recent.tiles", { random_keys(2000, 3, 0, 200) }), TINY_BUDGET)
    local hot_key
    for coords in tiled:chunks() do
      hot_key = hot_key or coords[1]
      assert.is_truthy(tiled:find(coords[1]) and tiled:find(hot_key))
    end
    local stats = tiled:stats()
    assert.is_true(stats.resident < stats.tiles)
    assert.same({ stats.tiles, stats.tiles }, { stats.tile_loads, stats.tile_hits })
  end)

  it("touches few tiles for local queries, despite outliers, and none for empty space", function()
    local noise = random_keys(300, 3, -60, 60) * { 1, 1, 1 << 24 }
    local tiled = open_table(write_table("local.tiles", { create_grid(120), noise }))
    assert.equal(0, tiled:query({ { 500, 5, 0 }, { 5, -500, 0 } }):count())
    assert.equal(0, tiled:stats().tile_loads)
    assert.is_true(tiled:stats().tiles > 100)
    assert.is_true(tiled:neighbors(create_grid(8) + { 56, 56, 14 }):count() > 500)
    assert.is_true(tiled:stats().tile_loads <= 6)
  end)

  it("may be empty, or one key many times", function()
    local empty = open_table(write_table("empty.tiles", { {} }))
    assert.same({ 0, 0, 0 }, { #empty, empty:dims(), empty:stats().tiles })
    assert.same({ -1 }, empty:query({ { 1, 2 } }, { base = 0 }):totable())
    assert.same({ 9, 1 }, empty:neighbors({ { 1, 2 } }):shape())
    assert.is_nil(empty:find(1, 2, 3))
    assert.is_nil(empty:chunks()())
    assert.equal(3, open_table(write_table("empty.tiles", { cuhash.zeros { 0, 3 } })):dims())
    local one = open_table(write_table("one.tiles", { cuhash.zeros { 30000, 2 }, { { 0, 0 } } }))
    assert.equal(("cuhash.tiled of 1 keys in 1 tiles, 2-D, on %s"):format(device), tostring(one))
    assert.same({ 1, 30001 }, { one:find(0, 0), one:stats().rows })
  end)

  it("reads a version 1 file", function()
    local tiled = open_table "spec/fixtures/grid-v1.tiles"
    local keys = cuhash.concat({ cuhash.zeros { 400, 1 } - 3, create_grid(20) * 1000 }, { axis = 2 })
    local stats = tiled:stats()
    assert.same({ 401, 4, true, 4 }, { stats.keys, stats.dims, stats.batched, stats.tiles })
    assert_equal_rows(cuhash.build(keys):query(keys), tiled:query(keys))
    assert.equal((1 << 40) + 402, tiled:find(MAX, MIN, 0, 1))
  end)
end)
