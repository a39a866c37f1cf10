local cuhash = require "cuhash"
local meshes = require "spec.support.meshes"
local reference = require "spec.support.reference"
local support = require "spec.support"

local MIN, MAX = -(1 << 31), (1 << 31) - 1

local function list_cube_cells(max)
  local cells = {}
  meshes.visit_box({ 0, 0, 0 }, { max, max, max }, function(cell) cells[#cells + 1] = cell end)
  return cells
end

local function get_normal(points, face)
  return meshes.compute_cross(meshes.subtract_vectors(points[face[2]], points[face[1]]),
    meshes.subtract_vectors(points[face[3]], points[face[1]]))
end

describe("the marching-cubes case table", function()
  it("is what its script generates", function()
    assert.equal(support.read_file "kernels/mesh/cube_cases.h",
      (support.run_shell "spec/support/lua scripts/cube_cases.lua"))
  end)
end)

support.describe_each_device(_ENV, "extract_faces", function()
  it("gives a voxel 8 vertices and 12 outward triangles", function()
    local vertices, faces, rows = cuhash.extract_faces { { 2, -3, 4 } }
    assert.same({ 8, 12, 12 }, { #vertices, #faces, rows:sum() })
    assert.same({ { 2, -3, 4 }, { 3, -2, 5 } }, { vertices:bounds() })
    assert.equal(1, meshes.compute_volume(vertices, faces))
    meshes.assert_closed_manifold(vertices, faces)
  end)

  it("lists each exposed face once, with the first row of its voxel", function()
    math.randomseed(20)
    local keys = reference.generate_random_keys(900, 3, -5, 5)
    local find_row, distinct = reference.build_map(keys)
    local vertices, faces, rows = cuhash.extract_faces(keys)
    local points, expected_rows = vertices:totable(), {}
    for _, key in ipairs(distinct) do
      for side = 0, 5 do
        local neighbor = { table.unpack(key) }
        neighbor[side // 2 + 1] = neighbor[side // 2 + 1] + side % 2 * 2 - 1
        for _ = 1, find_row(neighbor) == 0 and 2 or 0 do expected_rows[#expected_rows + 1] = find_row(key) end
      end
    end
    reference.assert_same(expected_rows, rows)
    local inner_cells = reference.map_list(faces:totable(), function(face)
      return reference.map_list(get_normal(points, face), function(component, axis)
        local centroid = (points[face[1]][axis] + points[face[2]][axis] + points[face[3]][axis]) / 3
        return math.floor(centroid - component / 2)
      end)
    end)
    reference.assert_same(inner_cells, cuhash.buffer(keys):gather(rows))
    assert.equal(#distinct, meshes.compute_volume(vertices, faces))
    assert.equal(#vertices, #cuhash.distinct(vertices))
    assert.is_true(faces:equals((select(2, cuhash.extract_faces(keys, { device = "cpu" })))))
  end)

  it("accepts no voxels, and rejects corners beyond int32", function()
    local vertices, faces, rows = cuhash.extract_faces {}
    assert.same({ { 0, 3 }, { 0, 3 }, { 0 } }, { vertices:shape(), faces:shape(), rows:shape() })
    assert.equal(16, #cuhash.extract_faces { { MIN, MIN, MIN }, { MAX - 1, MAX - 1, MAX - 1 } })
    support.assert_raises("beyond int32", cuhash.extract_faces, { { 0, MAX, 0 } })
    support.assert_raises("coords: N x 3 expected", cuhash.extract_faces, { { 0, 0 } })
  end)
end)

support.describe_each_device(_ENV, "extract_isosurface", function()
  it("finds a sphere's surface, facing the higher values", function()
    local coords, distances = meshes.shapes.create_sphere_field(12.3)
    local vertices, faces = cuhash.extract_isosurface(coords, distances + 5, { level = 5 })
    local min, max = (vertices * vertices):sum { axis = 2 }:sqrt():bounds()
    assert.near(12.3, min[1], 0.02)
    assert.near(12.3, max[1], 0.02)
    assert.near(1, meshes.compute_volume(vertices, faces) / (4 / 3 * math.pi * 12.3 ^ 3), 0.01)
    assert.equal(2, #vertices - #faces / 2)
    meshes.assert_closed_manifold(vertices, faces)
    assert.is_true(meshes.compute_volume(cuhash.extract_isosurface(coords, -distances)) < 0)
    local cpu_vertices, cpu_faces =
      cuhash.extract_isosurface(coords, distances + 5, { level = 5, device = "cpu" })
    assert.is_true(vertices:equals(cpu_vertices) and faces:equals(cpu_faces))
  end)

  it("has no cracks in noise that contains all 256 cases", function()
    math.randomseed(20)
    local cells = list_cube_cells(17)
    local values = reference.map_list(cells, function(cell)
      local is_border = math.min(table.unpack(cell)) == 0 or math.max(table.unpack(cell)) == 17
      return is_border and 1 or math.random(-4, 3)
    end)
    local cases = {}
    meshes.visit_box({ 0, 0, 0 }, { 16, 16, 16 }, function(cell)
      local case = 0
      meshes.visit_box(cell, meshes.subtract_vectors(cell, { -1, -1, -1 }), function(corner)
        case = 2 * case + (values[meshes.compute_dot(corner, { 18 * 18, 18, 1 }) + 1] < 0 and 1 or 0)
      end)
      cases[#cases + 1] = case
    end)
    assert.equal(256, #cuhash.distinct(cases))
    meshes.assert_closed_manifold(cuhash.extract_isosurface(cells, values))
  end)

  it("interpolates along edges, with the first value of a repeated key", function()
    local cells = cuhash.buffer(list_cube_cells(1)) + (MAX - 1)
    for _, scale in ipairs { 1, 2 ^ 1022, 2 ^ -1074 } do
      local values = cuhash.buffer { -1, 3, 1, 1, 3, 1, 1, 1 } * scale
      local vertices, faces = cuhash.extract_isosurface(cuhash.concat { cells, cells },
        cuhash.concat { values, -values })
      reference.assert_same({ { 0.25, 0, 0 }, { 0, 0.5, 0 }, { 0, 0, 0.25 } }, vertices - (MAX - 1))
      reference.assert_same({ { 1, 2, 3 } }, faces)
    end
  end)

  it("skips a cube with a missing corner or a value that is not finite", function()
    local cells = cuhash.buffer(list_cube_cells(1))
    assert.same({ 0, 3 }, cuhash.extract_isosurface(cells:slice(1, 7), { -1, 1, 1, 1, 1, 1, 1 }):shape())
    for _, value in ipairs { 0 / 0, math.huge } do
      assert.same({ 0, 3 }, cuhash.extract_isosurface(cells, { -1, 1, 1, 1, 1, 1, 1, value }):shape())
    end
    assert.same({ 0, 3 }, select(2, cuhash.extract_isosurface({}, {})):shape())
  end)

  it("names an invalid argument", function()
    local extract, cell = cuhash.extract_isosurface, { { 0, 0, 0 } }
    support.assert_raises("values: one number for each of 1 rows", extract, cell, { 1, 2 })
    support.assert_raises("values: one number for each of 1 rows", extract, cell, { { 1, 2 } })
    support.assert_raises("level: a finite number expected", extract, cell, { 1 }, { level = 0 / 0 })
    support.assert_raises("coords: N x 3 expected", extract, { 1 }, { 1 })
  end)
end)
