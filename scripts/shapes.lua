-- Generated meshes and distance fields, for the benchmark, the specs and the docs' picture.
local cuhash = require "cuhash"

local sin, cos, pi = math.sin, math.cos, math.pi

local shapes = {}

---Triangulates a parametric surface over the unit square.
---@param u_count integer
---@param v_count integer
---@param get_point fun(u: number, v: number): number[]
---@return cuhash.Buffer vertices
---@return cuhash.Buffer faces
local function tessellate_surface(u_count, v_count, get_point)
  local vertices, faces = {}, {}
  for i = 0, u_count do
    for j = 0, v_count do
      vertices[#vertices + 1] = get_point(i / u_count, j / v_count)
      if i < u_count and j < v_count then
        local row, next_row = #vertices, #vertices + v_count + 1
        faces[#faces + 1] = { row, next_row + 1, next_row }
        faces[#faces + 1] = { row, row + 1, next_row + 1 }
      end
    end
  end
  return cuhash.buffer(vertices, { dtype = "f64" }), cuhash.buffer(faces)
end

---A sphere around the origin, of 4 * `ring_count`^2 triangles.
---@param radius number
---@param ring_count integer
---@return cuhash.Buffer vertices
---@return cuhash.Buffer faces
function shapes.create_sphere(radius, ring_count)
  return tessellate_surface(2 * ring_count, ring_count, function(u, v)
    local longitude, ring_radius = 2 * pi * (u % 1), radius * sin(pi * (v % 1))
    return { ring_radius * cos(longitude), ring_radius * sin(longitude), radius * cos(pi * v) }
  end)
end

---A tube around a trefoil knot, about 7 units wide.
---@return cuhash.Buffer vertices
---@return cuhash.Buffer faces
function shapes.create_knot()
  return tessellate_surface(300, 24, function(u, v)
    local t, angle = 2 * pi * (u % 1), 2 * pi * (v % 1)
    local radius = 2 + cos(3 * t) + 0.5 * cos(angle)
    return { radius * cos(2 * t), radius * sin(2 * t), sin(3 * t) + 0.5 * sin(angle) }
  end)
end

---The cells within about two of a sphere around the origin, and their signed distances to it.
---@param radius number
---@return cuhash.Buffer coords
---@return cuhash.Buffer distances
function shapes.create_sphere_field(radius)
  local vertices, faces = shapes.create_sphere(radius, math.ceil(4 * math.sqrt(radius)))
  local coords = cuhash.dilate(cuhash.voxelize_mesh(vertices, faces, 1), { kernel = 4 }) - 1
  local squares = (coords * coords):sum { axis = 2 } --[[@as cuhash.Buffer]]
  return coords, squares:sqrt() - radius
end

return shapes
