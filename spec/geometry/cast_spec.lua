local cuhash = require "cuhash"
local rays = require "spec.support.rays"
local support = require "spec.support"

local INT32_MIN, INT32_MAX = -(1 << 31), (1 << 31) - 1

local function generate_values(count, dims, low, high, seed, dtype)
  return cuhash.random { shape = { count, dims }, low = low, high = high, seed = seed, dtype = dtype }
end

-- Compares with slab tests of every key, and returns the number of hits.
local function check_rays(index, origins, directions)
  local stats, coords, key_rows = index:stats(), index:keys()
  local size, grid_origin = stats.size or 1, stats.origin or 0
  local rows, distances, normals = index:cast_rays(origins, directions)
  local keys, positions = coords:totable(), ((origins - grid_origin) / size):totable()
  local velocities, lengths = (directions / size):totable(), (directions * directions):sum { axis = 2 }:sqrt()
  for ray, velocity in ipairs(velocities) do
    local hit = rays.list_hits(positions[ray], velocity, keys)[1]
    local expected_normal = {}
    for axis, speed in ipairs(velocity) do
      expected_normal[axis] = hit and hit.axis == axis and (speed < 0 and 1 or -1) or 0
    end
    assert.equal(hit and key_rows[hit.index] or 0, rows[ray], "the row of ray " .. ray)
    assert.same(expected_normal, normals[ray])
    if hit then
      assert.near(hit.entry * lengths[ray], distances[ray], 1e-12 * distances[ray])
    else
      assert.equal(math.huge, distances[ray])
    end
  end
  return rows:count()
end

-- Checks rays from `origins` toward a point in or near each of `keys`.
local function check_aimed_rays(index, origins, keys)
  return check_rays(index, origins,
    keys + generate_values(#keys, keys:shape()[2], -0.2, 1.2, 9, "f64") - origins)
end

support.describe_each_device(_ENV, "cast_rays", function()
  it("follows edges and axes by the half-open rule", function()
    local index <close> = cuhash.build { { 3, 0, 0 }, { 3, 1, 0 }, { -3, 0, 0 } }
    local rows, distances, normals = index:cast_rays({ { 0.5, 1, 0.5 }, { 0.5, 0.5, 0.5 } },
      { { 1, 0, 0 }, { -1, -0.0, 0 } })
    assert.same({ 2, 3 }, rows:totable())
    assert.same({ 2.5, 2.5 }, distances:totable())
    assert.same({ { -1, 0, 0 }, { 1, 0, 0 } }, normals:totable())
  end)

  it("crosses two billion empty cells", function()
    local index <close> = cuhash.build { { 0, 0, 0 }, { 2000000000, 0, 0 } }
    local rows, distances = index:cast_rays({ 1.5, 0.5, 0.5 }, cuhash.zeros { 1000, 3 } + { 1, 0, 0 })
    assert.equal(1000, rows:eq(2):count())
    assert.equal(1999999998.5, distances[1000])
  end)

  it("misses with a zero or non-finite ray, and hits at once from inside a key", function()
    local index <close> = cuhash.build { { 0, 0, 0 } }
    local rows, distances, normals = index:cast_rays({ 0.5, 0.5, 0.5 },
      { { 0, 0, 0 }, { 0 / 0, 1, 0 }, { math.huge, 0, 0 }, { 0, 0, -1 } }, { base = 0 })
    assert.same({ -1, -1, -1, 0 }, rows:totable())
    assert.same({ math.huge, math.huge, math.huge, 0 }, distances:totable())
    assert.equal(0, normals:count())
    assert.same({ 0 }, index:cast_rays({ 0 / 0, 0, 0 }, { 1, 0, 0 }):totable())
  end)

  it("ignores the length of a direction, and includes max_distance", function()
    local index <close> = cuhash.build({ { 6, 8, 0 } }, { size = 0.5 })
    for _, scale in ipairs { 1, 1e-310, 1e-30, 1e300 } do
      local _, distances = index:cast_rays({ 0, 0.25, 0 }, { 3 * scale, 4 * scale, 0 })
      assert.near(5, distances[1], 1e-9)
      assert.equal(1,
        index:cast_rays({ 0, 0.25, 0 }, { 3 * scale, 4 * scale, 0 }, { max_distance = distances[1] })[1])
    end
    assert.equal(0, index:cast_rays({ 0, 0.25, 0 }, { 3, 4, 0 }, { max_distance = 5 - 1e-14 })[1])
  end)

  for dims = 2, 3 do
    it(("matches slab tests in %d dimensions #vectors"):format(dims), function()
      for _, extent in ipairs { 6, 100, 100000, INT32_MAX } do
        local keys = generate_values(150, dims, -extent, extent, extent)
        local index <close> = cuhash.build(keys)
        assert.equal(dims == 3 and extent == INT32_MAX, index:stats().wide)
        assert.is_true(
          check_aimed_rays(index, generate_values(150, dims, -2 * extent, 2 * extent, 1, "f64"), keys) > 50)
      end
    end)

    it(("matches slab tests through corners and along faces in %d dimensions"):format(dims), function()
      local index <close> = cuhash.build(generate_values(dims == 2 and 60 or 300, dims, -16, 16, 2))
      local directions = generate_values(600, dims, -3, 4, 3)
      directions = directions:filter(directions:abs():sum { axis = 2 })
      assert.is_true(check_rays(index, generate_values(#directions, dims, -36, 36, 4) / 2, directions) > 30)
    end)
  end

  it("hits the corners of int32, and dense bricks of a wide table", function()
    local keys = cuhash.concat {
      { { INT32_MIN, INT32_MIN, INT32_MIN }, { INT32_MAX, INT32_MAX, INT32_MAX } },
      generate_values(100, 3, -4, 4, 5),
    }
    local index <close> = cuhash.build(keys)
    assert.is_true(index:stats().wide)
    assert.is_true(check_aimed_rays(index, generate_values(#keys, 3, -30, 30, 6, "f64"), keys) > 50)
    local rows = index:cast_rays({ { -2 ^ 33, INT32_MIN, INT32_MIN }, { 2 ^ 33, INT32_MAX, INT32_MAX } },
      { { 1, 0, 0 }, { -1, 0, 0 } })
    assert.same({ 1, 2 }, rows:totable())
  end)

  it("uses the table's grid at map coordinates", function()
    local grid = { size = { 0.05, 0.05, 0.2 }, origin = { 0.013, -7, 100 } }
    local points = generate_values(200, 3, 0, 60, 7, "f64") + { 480000, 5200000, 300 }
    local origins = generate_values(200, 3, -500, 500, 8, "f64") + { 480000, 5200000, 300 }
    local index <close> = cuhash.build(cuhash.quantize(points, grid.size, { origin = grid.origin }), grid)
    assert.equal(200, check_rays(index, origins, points - origins))
  end)

  it("gives the same bits as the CPU, for f32 too", function()
    local index <close> = cuhash.build(generate_values(3000, 3, -40, 40, 10), { size = 0.3 })
    local host_index <close> = index:to "cpu"
    local origins, directions =
      generate_values(2000, 3, -15, 15, 11, "f32"), generate_values(2000, 3, -1, 1, 12, "f32")
    local expected = { host_index:cast_rays(origins:astype "f64", directions:astype "f64") }
    assert.is_true(expected[1]:count() > 100)
    for i, result in ipairs { index:cast_rays(origins, directions) } do
      assert.is_true(result:equals(expected[i]))
    end
  end)

  for name, kind in pairs {
    table = { create = function() return cuhash.build {} end, insert = function(t, keys) t:insert(keys) end },
    map = {
      create = function() return cuhash.create_map { dims = 3, fields = { label = "i32" } } end,
      insert = function(map, keys) map:set_values(keys, { label = 1 }) end,
    },
  } do
    it("follows the insertions and erasures of a " .. name, function()
      local index <close> = kind.create()
      kind.insert(index, generate_values(120, 3, -20, 20, 13))
      local origins = generate_values(30, 3, -50, 50, 14, "f64")
      for step, extent in ipairs { 20, 20, 300, 20, 70000, 300, INT32_MAX, 20, 5000, 20, 20, 20 } do
        local keys = generate_values(30, 3, -extent, extent, step)
        check_aimed_rays(index, origins, keys)
        kind.insert(index, keys)
        assert.is_true(check_aimed_rays(index, origins, keys) > 5)
        local erased_keys = index:keys():slice(1, 30)
        index:erase_keys(erased_keys)
        check_aimed_rays(index, origins, erased_keys)
      end
      local batch = generate_values(600, 3, 1000, 1100, 15)
      kind.insert(index, batch)
      assert.is_true(check_aimed_rays(index, origins, batch:slice(1, 30)) > 5)
      index:erase_keys((index:keys()))
      assert.equal(0, check_aimed_rays(index, origins, batch:slice(1, 30)))
      kind.insert(index, { { -900, 4, 4 } })
      assert.equal(1, check_rays(index, cuhash.buffer { { 0, 4.5, 4.5 } }, cuhash.buffer { { -1, 0, 0 } }))
    end)
  end

  it("uses a map's grid, also after it is cleared", function()
    local map <close> = cuhash.create_map { dims = 2, size = 0.25, fields = { label = "i32" } }
    for _, x in ipairs { 8, 4000 } do
      map:set_values({ { x, 0 } }, { label = 7 })
      assert.equal(x / 4, select(2, map:cast_rays({ 0, 0.1 }, { 1, 0 }))[1])
      map:clear()
    end
  end)

  it("accepts an empty table and no rays", function()
    assert.same({ 0 }, cuhash.build {}:cast_rays({ 0, 0, 0 }, { 1, 0, 0 }):totable())
    assert.same({ 0, 3 }, select(3, cuhash.build { { 1, 2, 3 } }:cast_rays({}, {})):shape())
  end)

  it("rejects invalid arguments", function()
    local index <close> = cuhash.build { { 1, 2, 3 } }
    local cast, zero, x = index.cast_rays, { 0, 0, 0 }, { 1, 0, 0 }
    support.assert_raises("the table has 3 dimensions, but these have 2", cast, index, { 0, 0 }, { 1, 0 })
    support.assert_raises("the origins have 2 dimensions", cast, index, { 0, 0 }, x)
    support.assert_raises("one for each of 3 directions", cast, index, { zero, zero }, { x, x, x })
    support.assert_raises("max_distance", cast, index, zero, x, { max_distance = -1 })
    support.assert_raises("ray 2 starts more than 2^47 cells", cast, index, { zero, { 1e300, 0, 0 } },
      { x, x })
    support.assert_raises("batch column", cast, cuhash.build({ zero }, { batched = true }), zero, x)
    support.assert_raises("2 or 3 dimensions, got 4", cast, cuhash.build { { 1, 2, 3, 4 } }, zero, x)
  end)
end)
