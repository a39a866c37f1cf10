local cuhash = require "cuhash"
local support = require "spec.support"

local raises = support.assert_raises
local NAN, HALF_ROOT = 0 / 0, math.sqrt(0.5)

local function create_buffer(dtype, values) return cuhash.buffer(values, { dtype = dtype }) end

-- The first two of three rows share a group.
local function merge_fields(fields, merge)
  return cuhash.unique { 4, 4, 9 }:merge_fields(fields, { merge = merge })
end

local function assert_merges(expected, name, dtype, values, op)
  local merged = merge_fields({ [name] = create_buffer(dtype, values) }, { [name] = op })[name]
  assert.equal(dtype, merged:dtype())
  assert(merged:equals(create_buffer(dtype, expected)), name .. ": " .. cuhash.show(merged))
end

local function assert_near(expected, actual)
  local min, max = (actual - expected):bounds()
  assert.equal(0, actual:ne(actual):count())
  assert.near(0, math.max(-math.min(table.unpack(min)), table.unpack(max)), 1e-14)
end

support.describe_each_device(_ENV, "merging fields", function()
  it("takes the first of whole numbers, whatever their name or type", function()
    for _, name in ipairs { "scalar_Classification", "treeID", "material", "4", "r", "is_red", "color" } do
      for _, dtype in ipairs { "u8", "i64", "f32", "f64" } do
        assert_merges({ 2, 5 }, name, dtype, { 2, 6, 5 })
      end
    end
    assert_merges({ 2, NAN }, "label", "f32", { 2, 6, NAN })
    assert_merges({ 1700000000123456789, 0 }, "time", "i64", { 1700000000123456789, 1, 0 })
  end)

  it("averages colours and intensities in their own type", function()
    for _, name in ipairs { "red", "Blue", "diffuse_green", "scalar_Intensity", "nir", "reflectance" } do
      assert_merges({ 253, 7 }, name, "u8", { 250, 255, 7 })
      assert_merges({ 252.5, 7 }, name, "f32", { 250, 255, 7 })
    end
    assert_merges({ { 2, 3, 4 }, { 7, 8, 9 } }, "colors", "u16", { { 1, 2, 3 }, { 3, 4, 5 }, { 7, 8, 9 } })
    assert.same({ 3, 0 }, merge_fields { r = { 2, 4, 0 }, g = { 0, 0, 0 }, b = { 0, 0, 0 } }.r:totable())
  end)

  it("averages floats with fractions, skipping NaN", function()
    assert_merges({ 4, 0.5 }, "range", "f32", { 2, 6, 0.5 })
    assert_merges({ 1.5, NAN }, "range", "f64", { NAN, 1.5, NAN })
    assert_merges({ { 1, 1.5 }, { 0, 0 } }, "pair", "f16", { { NAN, 1 }, { 1, 2 }, { 0.0, 0 } }, "mean")
  end)

  it("takes the first of rotations and of packed colours", function()
    for _, name in ipairs { "rot_0", "qw", "quaternion_x", "yaw", "rgb" } do
      assert_merges({ 0.5, 1 }, name, "f32", { 0.5, -0.5, 1 })
    end
  end)

  it("averages and renormalises normals", function()
    local expected = { { HALF_ROOT, -HALF_ROOT, 0 }, { 0, 0, 1 } }
    for _, names in ipairs { { "nx", "ny", "nz" }, { "normal_x", "normal_y", "normal_z" },
      { "NormalX", "NormalY", "NormalZ" } } do
      local merged = merge_fields { [names[1]] = { 1.0, 0, 0 }, [names[2]] = { 0.0, -1, 0 },
        [names[3]] = { 0.0, 0, 1 } }
      for axis, name in ipairs(names) do
        assert_near({ expected[1][axis], expected[2][axis] }, merged[name])
      end
    end
    assert_near(expected, merge_fields { normal = { { 1.0, 0, 0 }, { 0, -1, 0 }, { 0, 0, 1 } } }.normal)
    local third = math.sqrt(1 / 3)
    assert_near({ third, third, third },
      merge_fields { normal = { { 1.0, 1, 1 }, { 1, 1, 1 }, { 2, 2, 2 } } }.normal)
  end)

  it("skips NaN normals, and takes the first of those that cancel or are integers", function()
    local zeros, nans = { 0, 0, 0 }, { NAN, NAN, NAN }
    assert_merges({ { 0, 0, 1 }, nans }, "normals", "f32", { nans, { 0, 0, 1 }, nans })
    assert_merges({ { -1, 0, 0 }, zeros }, "normals", "f32", { { -1, 0, 0 }, { 1, 0, 0 }, zeros })
    assert.same({ 127, 0 }, merge_fields { nx = { 127, 0, 0 }, ny = { 0, 127, 127 } }.nx:totable())
  end)

  it("applies overrides, for one field or for all", function()
    for op, expected in pairs { first = 6, mean = 4, min = 2, max = 6, sum = 8 } do
      assert_merges({ expected, 5 }, "label", "u8", { 6, 2, 5 }, op)
      assert_merges({ op == "first" and NAN or -2, NAN }, "range", "f32", { NAN, -2, NAN }, op)
    end
    assert.same({ 0.5, 3 }, merge_fields({ red = { 0.5, 1, 3 } }, "first").red:totable())
  end)

  it("rejects invalid arguments, and a sum that its type cannot hold", function()
    raises("the sum of the field 'n', as u8", merge_fields,
      { n = create_buffer("u8", { 200, 200, 0 }) }, "sum")
    raises("there is no field 'b'", merge_fields, { a = { 1, 2, 3 } }, { b = "sum" })
    raises("or sum expected, got 'mode'", merge_fields, { a = { 1, 2, 3 } }, { a = "mode" })
    raises("'a' must be N or N x C with N = 3, got [2]", merge_fields, { a = { 1, 2 } })
    raises("unknown option 'op'", cuhash.create_merger, { op = "sum" })
    local merger <close> = cuhash.create_merger():append(cuhash.unique { 1 }, { a = { 1 } })
    raises("'a' of i32 expected", merger.append, merger, cuhash.unique { 1 }, { a = { 0.5 } })
    raises("'b' is not in the first chunk", merger.append, merger, cuhash.unique { 1 },
      { a = { 1 }, b = { 1 } })
    merger:finish()
    raises("closed cuhash.merger", merger.finish, merger)
  end)

  it("gives the same results chunk by chunk", function()
    local ROW_COUNT = 240
    local function generate(seed, high)
      return cuhash.random { shape = ROW_COUNT, low = 0, high = high, seed = seed }
    end
    local keys, zeros = generate(1, 60), generate(2, 3)
    -- Only the last chunks of `late` have fractions, and only those of `sparse` have NaN.
    local is_late = cuhash.concat { cuhash.zeros(200), cuhash.zeros(ROW_COUNT - 200) + 1 }
    local nan_or_one = (zeros + ~is_late) / (zeros + ~is_late)
    local fields = { label = generate(3, 9):astype "f32", red = generate(4, 256):astype "u8",
      late = generate(5, 9) + is_late / 2, sparse = generate(6, 9) / 4 * nan_or_one,
      low = generate(7, 99) * nan_or_one, count = generate(8, 9), nx = generate(9, 3) / 2, ny = zeros / 2 }
    local options = { merge = { low = "min", count = "sum" } }
    local groups = cuhash.unique(keys)
    local expected = groups:merge_fields(fields, options)
    for _, rows_per_chunk in ipairs { 25, ROW_COUNT } do
      local merger <close> = cuhash.create_merger(options)
      for first = 1, ROW_COUNT + rows_per_chunk, rows_per_chunk do
        local chunk, last = {}, first + rows_per_chunk - 1
        for name, field in pairs(fields) do chunk[name] = field:slice(first, last) end
        merger:append(cuhash.unique(keys:slice(first, last):reshape { #chunk.red, 1 }), chunk)
      end
      local coords, merged, counts = merger:finish()
      assert.is_true(coords:equals(groups.coords) and counts:equals(groups.counts))
      for name, field in pairs(expected) do
        assert(merged[name]:equals(field) and merged[name]:dtype() == fields[name]:dtype(), name)
      end
    end
  end)
end)
