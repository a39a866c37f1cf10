local cuhash = require "cuhash"
local reference = require "spec.search.reference"
local support = require "spec.support"

local assert_raises = support.assert_raises

local function assert_nearest(lists, tree, queries, options)
  local rows, distances = tree:find_nearest(queries, options)
  local expected_rows, expected_distances = reference.find_nearest(lists, options.k, options.radius)
  assert(rows:equals(expected_rows), "the rows differ for k = " .. options.k)
  assert(distances:equals(expected_distances), "the distances differ for k = " .. options.k)
end

local function assert_within(lists, tree, queries, radius, options)
  local rows, query_rows, counts = tree:find_within(queries, radius, options)
  assert(tree:count_within(queries, radius, options):equals(counts))
  rows, query_rows, counts = rows:totable(), query_rows:totable(), counts:totable()
  local offset = 0
  for query, expected in ipairs(reference.find_within(lists, radius)) do
    local actual = table.move(rows, offset + 1, offset + counts[query], 1, {})
    table.sort(actual)
    table.sort(expected)
    assert.equal(table.concat(expected, " "), table.concat(actual, " "))
    for i = offset + 1, offset + #actual do
      if query_rows[i] ~= query then assert.equal(query, query_rows[i]) end
    end
    offset = offset + #actual
  end
  assert.same({ offset, offset }, { #rows, #query_rows })
end

local function generate_uniform(count, seed)
  return cuhash.random { shape = { count, 3 }, low = 0, high = 1, seed = seed, dtype = "f32" }
end

support.describe_each_device(_ENV, "a search tree #vectors", function(device)
  for _, cloud in ipairs(reference.clouds) do
    for _, dtype in ipairs { "f32", "f64" } do
      it(("matches brute force on %s in %s"):format(cloud.name, dtype), function()
        local points, queries = cloud.generate(300, 1):astype(dtype), cloud.generate(70, 5):astype(dtype)
        local tree <close> = cuhash.build_tree(points)
        local lists = reference.sort_neighbors(points, queries)
        for _, k in ipairs { 1, 2, 8, 16, 21, 40, 260 } do assert_nearest(lists, tree, queries, { k = k }) end
        assert_nearest(lists, tree, queries, { k = 1, radius = 0.1 })
        assert_nearest(lists, tree, queries, { k = 6, radius = 0.2 })
        for _, radius in ipairs { 0, 0.2, math.huge } do assert_within(lists, tree, queries, radius) end
      end)
    end
  end

  it("matches brute force for few, distant queries in a deep tree", function()
    local points, queries = generate_uniform(2500, 1), generate_uniform(12, 2) * 9 - 4
    local tree <close> = cuhash.build_tree(points)
    local lists = reference.sort_neighbors(points, queries)
    for _, k in ipairs { 1, 32, 2600 } do assert_nearest(lists, tree, queries, { k = k }) end
    assert_within(lists, tree, queries, 4)
  end)

  it("computes in f64 unless points and queries are both f32", function()
    for _, case in ipairs { { "f32", "f64" }, { "f64", "f32" }, { "i32", "f32" } } do
      local points = (generate_uniform(200, 1) * 50 // 1):astype(case[1])
      local queries = (generate_uniform(20, 2) * 50):astype(case[2])
      local tree <close> = cuhash.build_tree(points)
      local lists = reference.sort_neighbors(points, queries)
      assert_nearest(lists, tree, queries, { k = 3 })
      assert_within(lists, tree, queries, 12)
      assert.equal("f64", select(2, tree:find_nearest(queries)):dtype())
    end
    assert.equal("f32", select(2, cuhash.build_tree(generate_uniform(3, 1)):find_nearest()):dtype())
  end)

  it("searches only a query's own batch", function()
    local points, queries = generate_uniform(1500, 1), generate_uniform(70, 2)
    local batch = cuhash.concat {
      cuhash.random { shape = 1490, low = -1, high = 2, seed = 3 } * 2000000000,
      { 1, 1, 1, 2, 3, 3, 3, 3, 3, 5 },
    }
    local query_batch = cuhash.concat { batch:slice(-68), { 4, -1 } }
    local tree <close> = cuhash.build_tree(points, { batch = batch })
    local lists = reference.sort_neighbors(points, queries, batch, query_batch)
    for _, k in ipairs { 1, 4, 40 } do
      assert_nearest(lists, tree, queries, { k = k, batch = query_batch })
    end
    for _, radius in ipairs { 0.2, 9 } do
      assert_within(lists, tree, queries, radius, { batch = query_batch })
    end
    assert(tree:find_nearest { k = 3 }:equals((tree:find_nearest(points, { k = 3, batch = batch }))))
  end)

  it("uses its own points as queries, and outlives them", function()
    local points = reference.clouds[4].generate(130, 1):astype "f32"
    local tree <close> = cuhash.build_tree(points)
    local lists = reference.sort_neighbors(points, points)
    points:close()
    assert_nearest(lists, tree, nil, { k = 5 })
    assert_within(lists, tree, nil, 0.3)
  end)

  it("gives the same results as one CPU thread, in the same order", function()
    local points = reference.clouds[4].generate(2400, 1):astype "f32"
    local function search(search_device)
      local tree <close> = cuhash.build_tree(points, { device = search_device })
      local rows, distances = tree:find_nearest { k = 16 }
      return { rows, distances, tree:count_within(nil, 0.7), tree:find_within(points:slice(-1100), 0.1) }
    end
    local actual, thread_count = search(device), cuhash.threads()
    finally(function() cuhash.threads(thread_count) end)
    cuhash.threads(1)
    for i, expected in ipairs(search "cpu") do assert(expected:equals(actual[i])) end
  end)

  it("counts whole boxes as a scan of all points does, at every level", function()
    local points, queries = generate_uniform(34000, 1), generate_uniform(6, 2):astype "f64"
    local tree <close> = cuhash.build_tree(points)
    local counts = tree:count_within(queries, 0.7)
    local rows, distances = tree:find_nearest(queries)
    for index, query in ipairs(queries) do
      local squares = (points - query) * (points - query)
      squares = squares:columns { 1 } + squares:columns { 2 } + squares:columns { 3 }
      assert.equal(squares:le(0.49):count(), counts[index])
      local min_square = squares:bounds()[1]
      assert.same({ min_square, math.sqrt(min_square) }, { squares[rows[index][1]][1], distances[index][1] })
    end
  end)

  it("includes points on the radius", function()
    local tree <close> =
      cuhash.build_tree { { 3, 4, 0 }, { 0, 0, 5 }, { -5, 0, 0 }, { 0, 0, 5.000001 }, { 1, 2, 2 } }
    local rows = tree:find_within({ { 0, 0, 0 } }, 5):totable()
    table.sort(rows)
    assert.same({ 1, 2, 3, 5 }, rows)
  end)

  it("pads with misses when k exceeds the point count", function()
    local tree <close> = cuhash.build_tree { { 0, 0, 0 }, { 4, 0, 0 } }
    local rows, distances = tree:find_nearest({ { 3, 0, 0 } }, { k = 4 })
    assert.same({ { 2, 1, 0, 0 } }, rows:totable())
    assert.same({ { 1, 3, math.huge, math.huge } }, distances:totable())
    assert.same({ { 1, 0, -1 } }, tree:find_nearest({ { 3, 0, 0 } }, { k = 3, base = 0 }):totable())
    local within_rows, query_rows = tree:find_within({ { 3, 0, 0 } }, 2, { base = 0 })
    assert.same({ { 1 }, { 0 } }, { within_rows:totable(), query_rows:totable() })
  end)

  it("finds the first rows of one point repeated many times", function()
    local count = device == "cpu" and not support.is_sanitized and 1000000 or 3000
    local tree <close> = cuhash.build_tree(cuhash.zeros({ count, 3 }, { dtype = "f32" }))
    assert.equal(2 * count, tree:find_nearest { k = 2 }:eq { 1, 2 }:count())
    assert.equal(count, tree:count_within(nil, 0):eq(count):count())
  end)

  it("gives the same neighbours beside a point at 1e30", function()
    local points = generate_uniform(500, 1)
    local outlier = cuhash.buffer({ { 1e30, 0, 0 } }, { dtype = "f32" })
    local rows = cuhash.build_tree(cuhash.concat { points, outlier }):find_nearest { k = 3 }
    assert(rows:slice(1, 500):equals((cuhash.build_tree(points):find_nearest { k = 3 })))
    assert.same({ 501, 1, 2 }, rows[501])
  end)

  it("accepts no points, and no queries", function()
    local empty <close> = cuhash.build_tree {}
    assert.same({ { 0, 0 } }, empty:find_nearest({ { 1, 2 } }, { k = 2 }):totable())
    assert.same({ 0 }, empty:count_within({ { 1, 2, 3 } }, math.huge):totable())
    assert.same({ 0, 1 }, empty:find_nearest():shape())
    assert.equal(0, #cuhash.build_tree { { 1, 2 } }:find_within({}, 1))
    local batched <close> = cuhash.build_tree({}, { batch = {} })
    assert.same({ 0 }, batched:count_within({ { 1, 2 } }, 1, { batch = { 7 } }):totable())
  end)

  it("describes itself, and takes at most 20 bytes per f32 point", function()
    local tree <close> = cuhash.build_tree(generate_uniform(2000, 1))
    assert.equal("cuhash.tree of 2000 points, 3-D f32, on " .. device, tostring(tree))
    assert.same({ 2000, device }, { #tree, tree:device() })
    assert.is_true(tree:stats().bytes <= 20 * 2000)
  end)

  it("rejects invalid arguments", function()
    local origin = { { 0, 0, 0 } }
    local tree, batched = cuhash.build_tree(origin), cuhash.build_tree(origin, { batch = { 1 } })
    assert_raises("points: N x 2 or N x 3 expected, got i32 [3]", cuhash.build_tree, { 1, 2, 3 })
    assert_raises("batch: one integer for each of 1 points", cuhash.build_tree, origin, { batch = { 1, 2 } })
    assert_raises("radius: a non-negative number expected, got -1", tree.find_within, tree, origin, -1)
    assert_raises("radius: a non-negative number expected, got nan", tree.count_within, tree, origin, 0 / 0)
    assert_raises("radius: a non-negative", tree.find_nearest, tree, origin, { radius = -1 })
    assert_raises("k: ", tree.find_nearest, tree, origin, { k = 0 })
    assert_raises("queries: N x 3 expected", tree.find_nearest, tree, { { 0, 0 } })
    assert_raises("built without one", tree.find_nearest, tree, origin, { batch = { 1 } })
    assert_raises("the tree is batched", batched.find_nearest, batched, origin)
    assert_raises("needs queries", batched.find_nearest, batched, { batch = { 1 } })
    tree:close()
    assert_raises("closed", tree.find_nearest, tree)
  end)
end)

describe("a search tree on the CPU", function()
  it("rejects more pairs than memory holds", function()
    local tree <close> = cuhash.build_tree(cuhash.zeros({ 1000000, 2 }, { dtype = "f32", device = "cpu" }))
    assert_raises("cannot allocate 4000000000000 bytes", tree.find_within, tree, nil, 1)
  end)

  support.it_with_data(_ENV, "matches brute force on a real scan", "points/kitti_000008.bin", function(path)
    local points = assert(cuhash.load(path, { width = 4, device = "cpu" }))
    local sample = cuhash.random { shape = 4, low = 1, high = #points, seed = 1, device = "cpu" }
    local rows = cuhash.build_tree(points):find_nearest { k = 16 }
    local lists = reference.sort_neighbors(points, points:gather(sample))
    assert(rows:gather(sample):equals((reference.find_nearest(lists, 16))))
  end)
end)
