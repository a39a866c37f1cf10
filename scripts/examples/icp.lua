-- Aligns two scans by point-to-plane ICP, and prints the 4 x 4 pose that maps SOURCE onto TARGET.
-- Usage: scripts/lua scripts/examples/icp.lua [SOURCE TARGET [MAX_DISTANCE]]
local cuhash = require "cuhash"

local MAX_ITERATIONS = 100
local TOLERANCE = 1e-5 -- of a step, in radians and in multiples of the max distance
local DAMPING = 1e-6 -- keeps the directions that the scans do not constrain, as along a plane, unchanged

---Returns the matrix that rotates row vectors by the unit quaternion along (1, x/2, y/2, z/2), which for
---small values is a rotation by x, y and z radians about the axes.
---@return cuhash.Buffer
local function create_rotation(x, y, z)
  local skew = cuhash.buffer({ { 0, z, -y }, { -z, 0, x }, { y, -x, 0 } }, { dtype = "f64" })
  return (skew + skew:matmul(skew) / 2) / (1 + (x * x + y * y + z * z) / 4)
    + { { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 } }
end

---@param a cuhash.Buffer N x 3
---@param b cuhash.Buffer N x 3
---@return cuhash.Buffer
local function compute_cross_products(a, b)
  return a:columns { 2, 3, 1 } * b:columns { 3, 1, 2 } - a:columns { 3, 1, 2 } * b:columns { 2, 3, 1 }
end

---Solves (A + damping * I) x = b by Gauss-Jordan elimination. A is positive semi-definite.
---@param rows number[][] the augmented matrix [A b], which is overwritten
---@param damping number
---@return number[] x
local function solve_damped_system(rows, damping)
  local size, solution = #rows, {}
  for i, pivot_row in ipairs(rows) do
    pivot_row[i] = pivot_row[i] + damping
    for _, row in ipairs(rows) do
      local factor = row == pivot_row and 0 or row[i] / pivot_row[i]
      for column = i, size + 1 do row[column] = row[column] - factor * pivot_row[column] end
    end
  end
  for i, row in ipairs(rows) do solution[i] = row[size + 1] / row[i] end
  return solution
end

---Returns the Gauss-Newton step that moves each point towards the plane through its match.
---@param points cuhash.Buffer N x 3, centred on the origin
---@param matches cuhash.Buffer N x 3
---@param normals cuhash.Buffer N x 3, of the matches
---@return number[] step three angles, then a translation
local function compute_step(points, matches, normals)
  local residuals = ((matches - points) * normals):matmul { { 1 }, { 1 }, { 1 } }
  -- Cauchy weights, scaled by the median residual, suppress wrong matches.
  local squares = residuals * residuals
  local median_square = squares[squares:argsort()[#squares // 2 + 1]][1]
  local weights = 1 / (1 + squares / math.max(4 * median_square, 1e-18))
  -- Dividing by the scan's radius gives the angles and the translation one unit, and so one damping.
  local radius = math.max(math.sqrt((points * points):sum() --[[@as number]] / #points), 1e-9)
  local jacobian = cuhash.concat({ compute_cross_products(points, normals) / radius, normals }, { axis = 2 })
  local system = (jacobian * weights):matmul(cuhash.concat({ jacobian, residuals }, { axis = 2 }),
    { transpose_left = true })
  local step = solve_damped_system(system:totable(), DAMPING * weights:sum() --[[@as number]])
  for axis = 1, 3 do step[axis] = step[axis] / radius end
  return step
end

---Keeps one point per voxel. Otherwise dense regions would dominate the pose, and the neighbours of a
---LiDAR point could all lie on its scan line, which defines no plane.
---@param points cuhash.Buffer
---@param voxel_size number
---@return cuhash.Buffer
local function thin_points(points, voxel_size)
  local voxels <close> = cuhash.voxelize(points, voxel_size)
  return points:gather(voxels.first)
end

---@param source cuhash.Buffer N x 3 f64
---@param target cuhash.Buffer M x 3 f64
---@param max_distance number between a point and its match
---@return cuhash.Buffer rotation `source:matmul(rotation) + translation` is aligned with `target`
---@return cuhash.Buffer translation 1 x 3
local function align_scans(source, target, max_distance)
  source, target = thin_points(source, max_distance / 20), thin_points(target, max_distance / 20)
  local normals, curvatures = cuhash.estimate_normals(target)
  local has_normal = curvatures:ge(0)
  target, normals = target:filter(has_normal), normals:filter(has_normal)
  local tree <close> = cuhash.build_tree(target)
  local rotation, translation = create_rotation(0, 0, 0), cuhash.zeros({ 1, 3 }, { dtype = "f64" })
  for _ = 1, MAX_ITERATIONS do
    local moved = source:matmul(rotation) + translation
    local rows = tree:find_nearest(moved, { radius = max_distance }):reshape { #moved }
    moved, rows = moved:filter(rows), rows:filter(rows)
    assert(#rows > 0, "no source point is within MAX_DISTANCE of the target")
    -- Rotating about the centroid keeps the system well conditioned in map coordinates.
    local centroid = (moved:sum { axis = 1 } / #moved):reshape { 1, 3 }
    local step = compute_step(moved - centroid, target:gather(rows) - centroid, normals:gather(rows))
    local step_rotation = create_rotation(table.unpack(step, 1, 3))
    rotation = rotation:matmul(step_rotation)
    translation = (translation - centroid):matmul(step_rotation) + centroid + { table.unpack(step, 4, 6) }
    local relative_step = cuhash.buffer(step) / { 1, 1, 1, max_distance, max_distance, max_distance }
    if relative_step:abs():ge(TOLERANCE):count() == 0 then return rotation, translation end
  end
  error(("no convergence in %d iterations"):format(MAX_ITERATIONS))
end

local source, target
if arg[1] then
  source = assert(cuhash.load(arg[1], { dtype = "f64" }))
  target = assert(cuhash.load(arg[2], { dtype = "f64" }))
else
  -- Two independent samples of one scene. The pose is 0.05 radians about z, then (0.6, -0.4, 0.2).
  local scene = require "scene"
  source = scene(10000, 1):astype "f64"
  target = scene(60000, 2):matmul(create_rotation(0, 0, 2 * math.tan(0.05 / 2))) + { 0.6, -0.4, 0.2 }
end

local rotation, translation = align_scans(source, target, tonumber(arg[3]) or 2)
local columns = cuhash.concat { rotation, translation }:totable()
for axis = 1, 3 do
  print(("%16.12f %16.12f %16.12f %16.6f"):format(columns[1][axis], columns[2][axis], columns[3][axis],
    columns[4][axis]))
end
print(("%16d %16d %16d %16d"):format(0, 0, 0, 1))
