local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local assert_raises, assert_same, map_list = support.assert_raises, reference.assert_same, reference.map_list
local MIN, MAX, NAN = -(1 << 31), (1 << 31) - 1, 0 / 0

local function create_buffer(dtype, values) return cuhash.buffer(values, { dtype = dtype }) end

-- `keys[row]` is false for a row that is dropped.
local function assert_groups(keys, groups)
  local group_indices, expected = {}, { coords = {}, inverse = {}, counts = {}, first = {} }
  for row, key in ipairs(keys) do
    local name = key and table.concat(key, ",")
    if key and not group_indices[name] then
      local group = #expected.coords + 1
      group_indices[name], expected.coords[group] = group, key
      expected.first[group], expected.counts[group] = row, 0
    end
    expected.inverse[row] = group_indices[name] or 0
    if key then expected.counts[group_indices[name]] = expected.counts[group_indices[name]] + 1 end
  end
  for part, values in pairs(expected) do assert_same(values, groups[part], part) end
end

support.describe_each_device(_ENV, "groups #vectors", function()
  before_each(function() math.randomseed(3) end)

  it("come in first-seen order", function()
    local groups <close> = cuhash.unique { 6, 2, 6, 4 }
    assert_same({ { { 6 }, { 2 }, { 4 } }, { 1, 2, 4 }, { 1, 2, 1, 3 }, { 2, 1, 1 } },
      { groups.coords, groups.first, groups.inverse, groups.counts })
    assert.matches("3 of 4 rows", tostring(groups))
  end)

  it("agree with brute force for narrow, wide, distinct and no keys", function()
    for _, case in ipairs { { 25000, 3, 14 }, { 900, 1, 50 }, { 900, 3, MAX }, { 400, 40, 9 } } do
      local keys = reference.generate_random_keys(case[1], case[2], -case[3], case[3])
      for _ = 1, 2 do
        local groups = cuhash.unique(keys)
        assert_groups(keys, groups)
        assert.is_true(cuhash.distinct(keys):equals(groups.coords))
        table.move(keys, 5, 300, #keys - 40)
      end
    end
    assert.same({ 0, 3 }, cuhash.distinct(cuhash.zeros { 0, 3 }):shape())
    assert_groups({}, cuhash.unique {})
    assert.same({ 0, 3 }, cuhash.voxelize(cuhash.zeros { 0, 3 }, 1).coords:shape())
  end)

  it("floor the exact quotient and keep georeferenced precision", function()
    assert_same({ { -1 }, { 0 }, { -1 } }, cuhash.quantize({ -0.25, 0.25, -1.0 }, 1))
    assert_same({ { 48000000 }, { 48000001 } }, cuhash.quantize({ 6000000.0625, 6000000.1875 }, 0.125))
    assert_same({ { 2 } }, cuhash.quantize({ 0.3 }, 0.1))
    assert_same({ { MIN }, { MAX } }, cuhash.quantize({ MIN, MAX + 0.5 }, 1))
    assert_same({ 2, 1 }, cuhash.voxelize({ { 0, 0, 0 }, { 0.25, 0, 0 }, { 5000, 5000, 5000 } }, 1).counts)
  end)

  it("drop points that are not finite", function()
    local voxels = cuhash.voxelize({ 4.5, NAN, 4.6 }, 1)
    assert_same({ 1, { 1, 0, 1 }, 1 }, { #voxels, voxels.inverse, voxels.dropped })
    assert_same({ 4 }, voxels:reduce({ 1, 100, 3 }, "sum"))
    local none = cuhash.voxelize({ { 1e300, math.huge } }, 1)
    assert_same({ 0, { 0 }, {} }, { #none, none.inverse, none:reduce({ 1 }, "mean") })
  end)

  it("agree with brute force for sizes, origins, batches and NaN points", function()
    local size, origin, points, batch, keys = { 0.3, 2, 0.7 }, { 1, -0.5, 0 }, {}, {}, {}
    for row = 1, 6000 do
      points[row], batch[row] = { math.random(), 9 * math.random(), -4 * math.random() }, row % 3
      keys[row] = map_list(points[row], function(p, c) return math.floor((p - origin[c]) / size[c]) end)
    end
    assert_same(keys, cuhash.quantize(points, size, { origin = origin }))
    assert_groups(keys, cuhash.voxelize(points, size, { origin = origin }))
    for row, key in ipairs(keys) do
      table.insert(key, 1, batch[row])
      if row % 7 == 1 then keys[row], points[row][2] = false, NAN end
    end
    assert_groups(keys, cuhash.voxelize(points, size, { origin = origin, batch = batch }))
  end)

  it("reject invalid sizes, out-of-range cells and wrong lengths", function()
    for _, size in ipairs { 0, -1, NAN, math.huge, { 1, 0 } } do
      assert_raises("size: a positive, finite number", cuhash.voxelize, { { 1, 2 } }, size)
    end
    assert_raises("size: a number expected, got nil", cuhash.quantize, { 1 })
    assert_raises("one for each of 2 axes", cuhash.quantize, { { 1, 2 } }, { 1, 1, 1 })
    assert_raises("row 2 holds", cuhash.quantize, { 1, NAN }, 1)
    assert_raises("row 3 holds 3000000000", cuhash.voxelize, { NAN, 1, 3e9 }, 1)
    assert_raises("one integer for each of 2 points", cuhash.voxelize, { 1, 2 }, 1, { batch = { 1 } })
    assert_raises("stride: 1 to", cuhash.coarsen, { 1 }, 0)
    local groups = cuhash.unique { 1, 2 }
    assert_raises("one row for each of 2", groups.reduce, groups, { 1 }, "sum")
    assert_raises("op: sum, mean, min, max or first", groups.reduce, groups, { 1, 2 }, "median")
  end)

  it("coarsen by flooring, and keep the batch column", function()
    local keys = reference.generate_random_keys(3000, 3, { 0, -20, MIN }, { 3, 20, MIN + 30 })
    assert_groups(map_list(keys, function(key) return { key[1], key[2] // 4, key[3] // 3 } end),
      cuhash.coarsen(keys, { 4, 3 }, { batched = true }))
    assert_groups(map_list(keys, function(key) return { key[1] // 2, key[2] // 2, key[3] // 2 } end),
      cuhash.coarsen(keys, 2))
  end)

  it("reduce as brute force does, with one group holding half the rows", function()
    local reducers = { min = math.min, max = math.max, first = function(a) return a end }
    reducers.sum = function(a, b) return a + b end
    reducers.mean = reducers.sum
    local keys = {}
    for row = 1, 5000 do keys[row] = row % 2 * math.random(math.random(400)) end
    local groups = cuhash.unique(keys)
    local inverse, counts = groups.inverse:totable(), groups.counts:totable()
    for dtype, width in pairs { f32 = 3, f64 = 1, i16 = 2, i64 = 3, u64 = 1, f16 = 5 } do
      local values = reference.generate_random_keys(#keys, width, dtype == "u64" and 0 or -999, 999)
      for op, reduce in pairs(reducers) do
        local totals = {}
        for row, group in ipairs(inverse) do
          local old = totals[group]
          totals[group] = map_list(values[row], function(v, c) return old and reduce(old[c], v) or v end)
        end
        for group = 1, op == "mean" and #counts or 0 do
          totals[group] = map_list(totals[group], function(sum) return sum / counts[group] end)
        end
        local result = groups:reduce(create_buffer(dtype, values), op)
        assert_same(totals, result, op .. " of " .. dtype)
        local sum_type = dtype:find "f" and "f64" or "i64"
        assert.equal(({ sum = sum_type, mean = "f64" })[op] or dtype, result:dtype())
      end
    end
  end)

  it("reduce every type, in short rows and long ones", function()
    local groups = cuhash.unique { 1, 2, 1, 1 }
    for dtype in ("bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64"):gmatch "%S+" do
      for _, width in ipairs { 1, 3, 4, 150 } do
        local rows = reference.generate_random_keys(4, width, dtype:find "^[ifb][^o]" and -99 or 0,
          dtype == "bool" and 1 or 99)
        if dtype:find "f" then rows[3][1] = NAN end
        local function sum(a, b, c) return a + b + c end
        local reducers = { sum = sum, min = math.min, max = math.max }
        function reducers.mean(...) return sum(...) / 3 end
        for op, reduce in pairs(reducers) do
          local first = map_list(rows[3], function(value, c)
            return value ~= value and NAN or reduce(rows[1][c], value, rows[4][c])
          end)
          assert_same({ first, rows[2] }, groups:reduce(cuhash.buffer(rows):astype(dtype), op):astype "f64",
            op .. " of " .. dtype)
        end
      end
    end
  end)

  it("reduce many rows of f16 as they do the same values in f64", function()
    local groups = cuhash.unique(cuhash.random { shape = 2500, low = 0, high = 300, seed = 1 })
    for _, width in ipairs { 1, 3, 9, 31, 32 } do
      local values = cuhash.random { shape = { 2500, width }, low = -9, high = 9, seed = 2, dtype = "f16" }
      for _, op in ipairs { "sum", "min", "max" } do
        assert.is_true(groups:reduce(values, op):equals(groups:reduce(values:astype "f64", op)))
      end
    end
  end)

  it("reduce without drift or overflow, and are deterministic", function()
    local copies = (cuhash.zeros(4096) + 300000.25):astype "f32"
    assert_same({ 300000.25 }, cuhash.voxelize(copies, 1):reduce(copies, "mean"))
    local three = cuhash.unique { 1, 1, 1 }
    assert_same({ math.maxinteger }, three:reduce({ math.maxinteger, 5, -5 }, "sum"))
    assert_raises("overflow in the sum of group 1", three.reduce, three, { math.maxinteger, 5, 0 }, "sum")
    assert_same({ -1 }, three:reduce(create_buffer("u64", { 1, -1, 2 }), "max"))
    assert_same({ NAN }, three:reduce({ 1, NAN, 0 }, "min"))
    local points = cuhash.random { shape = { 200000, 3 }, low = 0, high = 1, seed = 1, dtype = "f64" }
    local voxels, threads = cuhash.voxelize(points * points * points, 0.01), cuhash.threads()
    finally(function() cuhash.threads(threads) end)
    local sums = voxels:reduce(points, "sum"):bytes()
    cuhash.threads(threads == 1 and 3 or 1)
    assert.is_true(sums == voxels:reduce(points, "sum"):bytes())
  end)

  it("give the set operations", function()
    local a, b = { 5, 3, 5, 8, 1 }, create_buffer("u8", { 8, 9, 9, 5 })
    assert_same({ { 5 }, { 3 }, { 8 }, { 1 }, { 9 } }, cuhash.union(a, b))
    assert_same({ { 5 }, { 8 } }, cuhash.intersection(a, b))
    assert_same({ { 3 }, { 1 } }, cuhash.difference(a, b))
    assert_same({ { 1, 2 } }, cuhash.union({}, { { 1, 2 } }))
    assert_same({ { 1, 2 } }, cuhash.difference({ { 1, 2 } }, {}))
    assert.same({ 0, 2 }, cuhash.intersection({}, { { 1, 2 } }):shape())
    assert_raises("a has 1 dimensions, but b has 2", cuhash.union, a, { { 1, 2 } })

    local left, right = reference.generate_random_keys(2000, 3, -6, 6),
      reference.generate_random_keys(900, 3, -6, 6)
    local in_right, common, left_only = reference.build_map(right), {}, {}
    for _, key in ipairs(select(2, reference.build_map(left))) do
      table.insert(in_right(key) > 0 and common or left_only, key)
    end
    assert_same(common, cuhash.intersection(left, right))
    assert_same(left_only, cuhash.difference(left, right))
    local union = cuhash.union(left, right)
    assert_same(select(2, reference.build_map(table.move(right, 1, #right, #left + 1, left))), union)
  end)
end)
