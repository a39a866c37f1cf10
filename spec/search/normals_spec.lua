local cuhash = require "cuhash"
local reference = require "spec.search.reference"
local support = require "spec.support"

local assert_raises = support.assert_raises

local function assert_near(expected, actual, tolerance)
  for axis, value in ipairs(expected) do assert.near(value, actual[axis], tolerance) end
end

local function compute_covariance(points)
  local mean, covariance = { 0, 0, 0 }, { { 0, 0, 0 }, { 0, 0, 0 }, { 0, 0, 0 } }
  for _, point in ipairs(points) do
    for i = 1, 3 do mean[i] = mean[i] + point[i] / #points end
  end
  for _, point in ipairs(points) do
    for i = 1, 3 do
      for j = 1, 3 do covariance[i][j] = covariance[i][j] + (point[i] - mean[i]) * (point[j] - mean[j]) end
    end
  end
  return covariance
end

local function compute_dot(a, b) return a[1] * b[1] + a[2] * b[2] + a[3] * b[3] end

support.describe_each_device(_ENV, "estimate_normals #vectors", function()
  it("is precise far from the origin, and faces +z or the viewpoint", function()
    local patch = {}
    for i = 0, 8 do
      local x, y = i // 3 * 0.125, i % 3 * 0.125
      patch[i + 1] = { 500000 + x, 5000000 + y, 100 + 0.75 * x }
    end
    local normals, curvatures = cuhash.estimate_normals(patch)
    local reversed = cuhash.estimate_normals(patch, { viewpoint = { 500000, 5000000, 0 } })
    for row = 1, 9 do
      assert_near({ -0.6, 0, 0.8 }, normals[row], 1e-9)
      assert_near({ 0.6, 0, -0.8 }, reversed[row], 1e-9)
      assert.near(0, curvatures[row], 1e-12)
    end
  end)

  it("gives the unit eigenvector of the neighbours' smallest variance", function()
    local points = reference.clouds[1].generate(100, 1)
    local normals, curvatures = cuhash.estimate_normals(points, { k = 7 })
    for row, rows in ipairs((reference.find_nearest(reference.sort_neighbors(points, points), 7))) do
      local c, normal = compute_covariance(points:gather(rows):totable()), normals[row]
      local trace = c[1][1] + c[2][2] + c[3][3]
      local variance = curvatures[row] * trace
      for i = 1, 3 do assert.near(variance * normal[i], compute_dot(c[i], normal), 1e-13) end
      -- The other two eigenvalues follow from their sum and the sum of their squares.
      local sum = trace - variance
      local squares = -variance ^ 2
      for i = 1, 3 do squares = squares + compute_dot(c[i], c[i]) end
      assert.is_true(variance <= (sum - math.sqrt(2 * squares - sum ^ 2)) / 2)
      assert.near(1, compute_dot(normal, normal), 1e-13)
      assert.is_true(normal[3] >= 0)
    end
  end)

  it("gives the CPU's bits, in the points' type", function()
    local points = reference.clouds[4].generate(400, 1):astype "f32"
    local normals, curvatures = cuhash.estimate_normals(points)
    local cpu_normals, cpu_curvatures = cuhash.estimate_normals(points, { device = "cpu" })
    assert(normals:equals(cpu_normals) and curvatures:equals(cpu_curvatures))
    assert.same({ "f32", "f32" }, { normals:dtype(), curvatures:dtype() })
  end)

  it("gives NaN with fewer than three neighbours", function()
    local points = { { 0, 0, 0 }, { 1, 0, 0 }, { 0, 1, 0 }, { 9, 9, 9 }, { 9, 9, 8 }, { 0 / 0, 0, 0 } }
    local normals, curvatures = cuhash.estimate_normals(points, { radius = 2 })
    local up, missing = { 0, 0, 1 }, { 0 / 0, 0 / 0, 0 / 0 }
    assert(normals:equals { up, up, up, missing, missing, missing })
    assert(curvatures:equals { 0, 0, 0, 0 / 0, 0 / 0, 0 / 0 })
    assert.equal(0, #cuhash.estimate_normals {})
  end)

  it("uses every point within the radius when k is very large", function()
    local points = reference.clouds[1].generate(200, 1)
    local normals = cuhash.estimate_normals(points, { k = 1 << 30, radius = 0.25 })
    assert(normals:equals((cuhash.estimate_normals(points, { k = 60, radius = 0.25 }))))
  end)

  it("fits a line in two dimensions", function()
    assert_near({ -0.6, 0.8 }, cuhash.estimate_normals { { 0, 0 }, { 4, 3 }, { 8, 6 } }[2], 1e-12)
  end)

  it("rejects invalid arguments", function()
    local points = { { 0, 0, 0 } }
    assert_raises("k: ", cuhash.estimate_normals, points, { k = 0 })
    assert_raises("radius: a non-negative", cuhash.estimate_normals, points, { radius = -1 })
    assert_raises("viewpoint: 3 coordinates", cuhash.estimate_normals, points, { viewpoint = { 1, 2 } })
    assert_raises("viewpoint: finite", cuhash.estimate_normals, points, { viewpoint = { 1, 2, 1 / 0 } })
  end)
end)

describe("estimate_normals on the CPU", function()
  it("gives a sphere's radial directions over several chunks", function()
    local points = {}
    for i = 1, 20000 do
      local z, angle = 1 - (2 * i - 1) / 20000, i * math.pi * (3 - math.sqrt(5))
      points[i] = { math.sqrt(1 - z * z) * math.cos(angle), math.sqrt(1 - z * z) * math.sin(angle), z }
    end
    points = cuhash.buffer(points, { device = "cpu" })
    local errors = cuhash.estimate_normals(points, { k = 30, viewpoint = { 0, 0, 0 } }) + points
    assert.equal(3 * #points, (errors * errors):lt(0.02 ^ 2):count())
  end)
end)
