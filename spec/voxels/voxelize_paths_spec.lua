-- A GPU quantizes 3-D floats inside the build. The row counts reach each of the emulator's builds.
local cuhash = require "cuhash"
local support = require "spec.support"

local MIN, MAX = -(1 << 31), (1 << 31) - 1

-- Compares with separate steps on the CPU.
local function assert_voxelizes(points, size, options)
  local groups <close> = cuhash.voxelize(points:to(cuhash.device()), size, options)
  local expected <close> = cuhash.unique(cuhash.quantize(points:to "cpu", size, options))
  assert.equal(0, groups.dropped)
  for _, part in ipairs { "coords", "inverse", "counts", "first" } do
    assert.is_true(groups[part]:to "cpu":equals(expected[part]), part)
  end
end

local function generate_points(row_count, dtype, radius)
  return cuhash.random { shape = { row_count, 3 }, low = -radius, high = radius, dtype = dtype, seed = 5 }
end

support.describe_each_device(_ENV, "voxelize", function()
  for _, row_count in ipairs { 1, 1023, 1024, 1025, 3500, 4500, 21000 } do
    it(("equals quantize and unique for %d points"):format(row_count), function()
      assert_voxelizes(generate_points(row_count, "f32", 5), 0.7)
      assert_voxelizes(generate_points(row_count, "f64", 5), { 0.3, 1, 2 }, { origin = { 0.1, -3, 7 } })
    end)

    it(("drops a NaN after %d finite points"):format(row_count), function()
      local finite = generate_points(row_count, "f32", 5)
      local nan_point = cuhash.buffer({ { 0, 0, 0 / 0 } }, { dtype = "f32" })
      local groups <close> = cuhash.voxelize(cuhash.concat { finite, nan_point }, 1)
      assert.equal(1, groups.dropped)
      assert.is_true(groups.coords:equals(cuhash.distinct(cuhash.quantize(finite, 1))))
    end)
  end

  it("groups cells whose bounding box needs other fields, or wide keys", function()
    local points = generate_points(1500, "f64", 2e9)
    points = cuhash.concat { points, points }
    assert_voxelizes(points, { 1, 1e8, 1e8 })
    assert_voxelizes(points, 1)
  end)

  it("keeps the min and max cells of int32, and rejects the cells beyond them", function()
    local function create_points(value) return cuhash.buffer({ { 0, value, 0 } }, { dtype = "f64" }) end
    assert_voxelizes(create_points(MIN), 1)
    assert_voxelizes(create_points(MAX + 0.5), 1)
    support.assert_raises("beyond int32", cuhash.voxelize, create_points(MIN - 0.5), 1)
    support.assert_raises("beyond int32", cuhash.voxelize, create_points(MAX + 1), 1)
  end)

  it("leaks nothing when every point is dropped", function()
    local points = cuhash.buffer({ { 1 / 0, 0, 0 }, { -1 / 0, 0, 0 } }, { dtype = "f32" })
    collectgarbage()
    local used_bytes = cuhash.memory().used
    do
      local groups <close> = cuhash.voxelize(points, 1)
      assert.same({ 0, 2 }, { #groups, groups.dropped })
    end
    assert.equal(used_bytes, cuhash.memory().used)
  end)
end)
