local cuhash = require "cuhash"
local meshes = require "spec.support.meshes"
local reference = require "spec.support.reference"
local support = require "spec.support"

local MIN, MAX = -(1 << 31), (1 << 31) - 1
local ONE_FACE = { { 1, 2, 3 } }
local UNIT_AXES = { { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 } }
local dot, cross, subtract = meshes.compute_dot, meshes.compute_cross, meshes.subtract_vectors

-- The 13-axis separating test in integers, for half-open cells of `size`.
local function list_touched_cells(triangle, size)
  local edges = reference.map_list(triangle, function(vertex, i)
    return subtract(triangle[i % 3 + 1], vertex)
  end)
  local axes, min, max, cells = { cross(edges[1], edges[2]) }, {}, {}, {}
  for i, unit in ipairs(UNIT_AXES) do
    min[i] = math.min(triangle[1][i], triangle[2][i], triangle[3][i]) // size
    max[i] = math.max(triangle[1][i], triangle[2][i], triangle[3][i]) // size
    for _, edge in ipairs(edges) do axes[#axes + 1] = cross(edge, unit) end
  end
  local ranges = reference.map_list(axes, function(axis)
    local a, b, c = dot(axis, triangle[1]), dot(axis, triangle[2]), dot(axis, triangle[3])
    local positive, negative = 0, 0
    for i = 1, 3 do positive, negative = positive + math.max(axis[i], 0), negative + math.min(axis[i], 0) end
    return { math.min(a, b, c) - size * positive + (positive > 0 and 1 or 0),
      math.max(a, b, c) - size * negative - (negative < 0 and 1 or 0) }
  end)
  meshes.visit_box(min, max, function(cell)
    for i, axis in ipairs(axes) do
      local projection = size * dot(axis, cell)
      if projection < ranges[i][1] or projection > ranges[i][2] then return end
    end
    cells[#cells + 1] = cell
  end)
  return cells
end

-- The cells of 0 to `max` on each axis that a dense flood fill from outside does not reach.
local function list_unreachable_cells(surface, max)
  local is_visited, stack, cells = {}, {}, {}
  local function encode_cell(x, y, z) return (x + 1) << 16 | (y + 1) << 8 | (z + 1) end
  for _, cell in ipairs(surface) do is_visited[encode_cell(table.unpack(cell))] = "surface" end
  local function push_cell(x, y, z)
    if math.min(x, y, z) < -1 or math.max(x, y, z) > max + 1 then return end
    if is_visited[encode_cell(x, y, z)] then return end
    is_visited[encode_cell(x, y, z)], stack[#stack + 1] = "outside", { x, y, z }
  end
  push_cell(-1, -1, -1)
  while #stack > 0 do
    local x, y, z = table.unpack(table.remove(stack))
    for step = -1, 1, 2 do
      for _, unit in ipairs(UNIT_AXES) do
        push_cell(x + step * unit[1], y + step * unit[2], z + step * unit[3])
      end
    end
  end
  meshes.visit_box({ 0, 0, 0 }, { max, max, max }, function(cell)
    if is_visited[encode_cell(table.unpack(cell))] ~= "outside" then cells[#cells + 1] = cell end
  end)
  return cells
end

local function repeat_faces(faces, count)
  return faces:gather(cuhash.arange(count * #faces, { base = 0 }) % #faces + 1)
end

support.describe_each_device(_ENV, "voxelize_mesh", function()
  before_each(function() math.randomseed(20) end)

  it("covers a triangle's interior", function()
    local expected = {}
    meshes.visit_box({ 0, 0, 0 }, { 5, 5, 0 }, function(cell)
      if cell[1] + cell[2] <= 5 then expected[#expected + 1] = cell end
    end)
    assert.equal(21, #expected)
    meshes.assert_same_cells(expected,
      cuhash.voxelize_mesh({ { 0.25, 0.25, 0.5 }, { 5.25, 0.25, 0.5 }, { 0.25, 5.25, 0.5 } }, ONE_FACE, 1))
  end)

  it("matches an integer reference, through cell boundaries and for degenerate triangles", function()
    for trial = 1, 240 do
      local size = 1 << trial % 4 * 2
      local extent = size * (trial % 40 < 4 and 12 or 3)
      local triangle = reference.generate_random_keys(3, 3, -extent, extent)
      if trial % 7 == 0 then triangle[3] = triangle[trial % 2 + 1] end
      if trial % 21 == 0 then triangle = { triangle[1], triangle[1], triangle[1] } end
      meshes.assert_same_cells(list_touched_cells(triangle, size),
        cuhash.voxelize_mesh(triangle, ONE_FACE, size))
    end
  end)

  it("resolves a distance from a cell's edge that float64 products round away", function()
    for _, epsilon in ipairs { 2 ^ -60, 1e-300 } do
      for _, case in ipairs { { epsilon, { 1, 0, 0 } }, { -epsilon, { 0, 1, 0 } } } do
        local cells = cuhash.voxelize_mesh({ { case[1], 0, 0 }, { 1.5, 1.5, 0 } }, { { 1, 2, 2 } }, 1)
        meshes.assert_same_cells({ { 0, 0, 0 }, case[2], { 1, 1, 0 }, case[1] < 0 and { -1, 0, 0 } or nil },
          cells)
      end
      local plane = { { 3, 0, 0 }, { 0, 3, 0 }, { 0, 0, 3 } }
      assert.is_truthy(cuhash.build(cuhash.voxelize_mesh(plane, ONE_FACE, 1)):find(1, 1, 1))
      plane[1][2] = -epsilon
      assert.is_nil(cuhash.build(cuhash.voxelize_mesh(plane, ONE_FACE, 1)):find(1, 1, 1))
    end
  end)

  it("applies a size and an origin for each axis, up to the ends of int32", function()
    local triangle = { { 0, 9, 3 }, { 15, 0, 15 }, { 4, 15, 0 } }
    local expected = cuhash.buffer(list_touched_cells(triangle, 1))
    for _, shift in ipairs { 0, MIN, MAX - 15 } do
      local vertices = (cuhash.buffer(triangle, { dtype = "f64" }) + shift) * { 0.5, 2, 4 } + { 7, -3, 0.25 }
      meshes.assert_same_cells((expected + shift):totable(),
        cuhash.voxelize_mesh(vertices, ONE_FACE, { 0.5, 2, 4 }, { origin = { 7, -3, 0.25 } }))
    end
  end)

  it("handles a long sliver among small triangles in memory proportional to its cells", function()
    local vertices = { { 0.5, 0.5, 0.5 }, { -3, 0, 0 }, { 30000.5, 30000.5, 30000.5 }, { -2, 0, 0 } }
    collectgarbage()
    cuhash.trim()
    local cells = cuhash.voxelize_mesh(vertices, { { 2, 2, 2 }, { 1, 3, 1 }, { 4, 4, 4 } }, 1,
      { solid = true })
    assert.is_true(cuhash.memory().peak - cuhash.memory().used < 32 << 20)
    assert.same({ 30003, { -3, 0, 0 }, { 30000, 30000, 30000 } }, { #cells, cells:bounds() })
    assert.equal(3 * 30000 * 30001 // 2 - 5, cells:sum())
  end)

  it("merges the chunks of a mesh whose triangles overlap", function()
    local vertices, faces = meshes.shapes.create_sphere(60, 6)
    local first_half = repeat_faces(faces:slice(1, #faces // 2), 120)
    local cells = cuhash.voxelize_mesh(vertices, cuhash.concat { first_half, faces }, 1)
    assert.is_true(cells:equals(cuhash.voxelize_mesh(vertices, faces, 1)))
  end)

  it("fills a closed mesh to its volume, also with repeated or flipped faces", function()
    local vertices, faces = meshes.shapes.create_sphere(20, 16)
    local surface = cuhash.voxelize_mesh(vertices, faces, 1)
    local solid = cuhash.voxelize_mesh(vertices, faces, 1, { solid = true })
    assert.near(1, (#solid - #surface / 2) / meshes.compute_volume(vertices, faces), 0.01)
    assert.is_true(solid:slice(1, #surface):equals(surface))
    local flipped = cuhash.concat { faces:slice(1, 300):columns { 3, 2, 1 }, faces:slice(301) }
    for _, variant in ipairs { flipped, cuhash.concat { faces, faces:slice(1, 333) } } do
      assert.is_true(solid:equals(cuhash.voxelize_mesh(vertices, variant, 1, { solid = true })))
    end
    assert.is_true(solid:equals(cuhash.voxelize_mesh(vertices, faces, 1, { solid = true, device = "cpu" })))
  end)

  it("fills exactly what a dense flood fill does not reach", function()
    local enclosed_count = 0
    for trial = 1, 12 do
      local points = reference.generate_random_keys(250 * trial, 3, 0, 11)
      local faces = reference.map_list(points, function(_, row) return { row, row, row } end)
      local expected = list_unreachable_cells(points, 11)
      enclosed_count = enclosed_count + #expected - #cuhash.distinct(points)
      meshes.assert_same_cells(expected, cuhash.voxelize_mesh(points, faces, 1, { solid = true }))
    end
    assert.is_true(enclosed_count > 500)
  end)

  it("fills nothing inside a mesh with an opening", function()
    local vertices, faces = meshes.shapes.create_sphere(10, 8)
    local open_faces = faces:slice(40)
    assert.is_true(cuhash.voxelize_mesh(vertices, open_faces, 1)
      :equals(cuhash.voxelize_mesh(vertices, open_faces, 1, { solid = true })))
  end)

  it("returns no cells for no faces", function()
    assert.same({ 0, 3 }, cuhash.voxelize_mesh({}, {}, 1, { solid = true }):shape())
    assert.same({ 0, 3 }, cuhash.voxelize_mesh(UNIT_AXES, {}, 1):shape())
  end)

  it("names an invalid argument and its row", function()
    local function assert_rejected(text, ...) support.assert_raises(text, cuhash.voxelize_mesh, ...) end
    assert_rejected("faces: row 2 holds 4, but vertices has 3 rows",
      UNIT_AXES, { { 1, 2, 3 }, { 1, 4, 2 } }, 1)
    assert_rejected("faces: row 1 holds 0", UNIT_AXES, { { 0, 1, 2 } }, 1)
    assert_rejected("faces: row 1 holds 1.5", UNIT_AXES, { { 1.5, 1, 2 } }, 1)
    assert_rejected("faces: N x 3 expected", UNIT_AXES, { { 1, 2, 3, 1 } }, 1)
    assert_rejected("vertices: N x 3 expected", { { 1, 2 } }, { { 1, 1, 1 } }, 1)
    assert_rejected("size", UNIT_AXES, ONE_FACE, 0)
    assert_rejected("size", UNIT_AXES, ONE_FACE, { 1, 1 })
    for _, value in ipairs { 0 / 0, math.huge, 2 ^ 31 } do
      assert_rejected("vertices: row 2 holds", { { 0, 0, 0 }, { 0, value, 0 } }, { { 1, 1, 2 } }, 1)
    end
  end)

  it("rejects a surface with too many cells before it uses memory for them", function()
    collectgarbage()
    cuhash.trim()
    support.assert_raises("more than 2147483647 cells", cuhash.voxelize_mesh, UNIT_AXES, ONE_FACE, 1e-5)
    support.assert_raises("more than 2147483647 cells", cuhash.voxelize_mesh,
      { { MIN, 0, 0 }, { MAX, 0, 0 } }, { { 1, 2, 2 } }, 1)
    assert.is_true(cuhash.memory().peak - cuhash.memory().used < 1 << 20)
  end)
end)
