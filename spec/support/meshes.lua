-- Reference checks of meshes and cell sets.
local assert = require "luassert"
local reference = require "spec.support.reference"

local meshes = {}

meshes.shapes = dofile "scripts/shapes.lua"

function meshes.subtract_vectors(a, b) return { a[1] - b[1], a[2] - b[2], a[3] - b[3] } end

function meshes.compute_dot(a, b) return a[1] * b[1] + a[2] * b[2] + a[3] * b[3] end

function meshes.compute_cross(a, b)
  return { a[2] * b[3] - a[3] * b[2], a[3] * b[1] - a[1] * b[3], a[1] * b[2] - a[2] * b[1] }
end

-- Calls `action` with each cell from `min` to `max`, inclusive.
function meshes.visit_box(min, max, action)
  for x = min[1], max[1] do
    for y = min[2], max[2] do
      for z = min[3], max[3] do action { x, y, z } end
    end
  end
end

-- Asserts that the buffer `actual` lists each of the `expected` cells once, in any order.
function meshes.assert_same_cells(expected, actual)
  local function serialize_cells(cells)
    local names = reference.map_list(cells, function(cell) return table.concat(cell, ",") end)
    table.sort(names)
    return names
  end
  reference.assert_same(serialize_cells(expected), serialize_cells(actual:totable()))
end

-- The signed volume, which is positive if the faces point outward.
function meshes.compute_volume(vertices, faces)
  local points, total = vertices:totable(), 0
  for _, face in ipairs(faces:totable()) do
    local a, b, c = points[face[1]], points[face[2]], points[face[3]]
    total = total + meshes.compute_dot(a, meshes.compute_cross(b, c))
  end
  return total / 6
end

-- Asserts that every vertex is used, and that each edge occurs exactly once in each direction.
function meshes.assert_closed_manifold(vertices, faces)
  local edges, used_vertices, defect_count = {}, {}, 0
  for _, face in ipairs(faces:totable()) do
    for i = 1, 3 do
      local edge = face[i] << 32 | face[i % 3 + 1]
      edges[edge], used_vertices[face[i]] = (edges[edge] or 0) + 1, true
    end
  end
  for edge, count in pairs(edges) do
    if count ~= 1 or not edges[edge << 32 | edge >> 32] then defect_count = defect_count + 1 end
  end
  for row = 1, #vertices do
    if not used_vertices[row] then defect_count = defect_count + 1 end
  end
  assert.is_true(#faces > 0)
  assert.equal(0, defect_count)
end

return meshes
