local cuhash = require "cuhash"
local reference = require "spec.search.reference"
local support = require "spec.support"

support.describe_each_device(_ENV, "cluster_points #vectors", function(device)
  for index, cloud in ipairs(reference.clouds) do
    it("matches brute force on " .. cloud.name, function()
      local points = cloud.generate(200, 1):astype(index % 2 == 0 and "f32" or "f64")
      local lists = reference.sort_neighbors(points, points)
      for _, case in ipairs { { 0, 1 }, { 0.06, 3 }, { 0.12, 1 }, { 0.15, 4 }, { 0.6, 100 } } do
        local labels, count = cuhash.cluster_points(points, case[1], { min_points = case[2] })
        assert.same({ reference.cluster_points(lists, case[1], case[2]) }, { labels:totable(), count })
      end
    end)
  end

  it("numbers a cluster by its first point, and joins a border point to the nearest core point", function()
    local x = { 38, 0, 1, 2, 3, 10, 19, 27, 34, 35, 36, 99 }
    local points = cuhash.concat({ x, cuhash.zeros(#x) }, { axis = 2 })
    local labels, count = cuhash.cluster_points(points, 9, { min_points = 5 })
    assert.same({ { 1, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 0 }, 2 }, { labels:totable(), count })
  end)

  it("clusters dense regions without visiting every pair", function()
    local count = device == "cpu" and not support.is_sanitized and 200000 or 1500
    local cube = cuhash.random { shape = { count, 3 }, low = 0, high = 1, seed = 1, dtype = "f32" }
    local points = cuhash.concat { cube, cube + 5 }
    local labels, cluster_count = cuhash.cluster_points(points, 2, { min_points = 9 })
    assert.same({ 2, count, count }, { cluster_count, labels:slice(1, count):sum(), labels:eq(2):count() })
  end)

  it("accepts no points, and rejects invalid arguments", function()
    assert.equal(0, select(2, cuhash.cluster_points({}, 1)))
    support.assert_raises("radius: a non-negative", cuhash.cluster_points, { { 0, 0 } }, 0 / 0)
    support.assert_raises("min_points: ", cuhash.cluster_points, { { 0, 0 } }, 1, { min_points = 0 })
  end)
end)
