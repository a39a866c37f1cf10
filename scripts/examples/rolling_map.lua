-- A map that follows a moving sensor: hit counts and centroids per voxel, with free-space clearing
-- and eviction by range.
-- Usage: scripts/lua scripts/examples/rolling_map.lua
local cuhash = require "cuhash"
local scene = require "scene"

local FRAME_COUNT, VOXEL_SIZE, SENSOR_RANGE, MAP_RANGE, METRES_PER_FRAME = 50, 0.5, 8, 12, 1.5
local SENSOR_HEIGHT, DRONE_LEAD = 9, 3

---The squared horizontal distance of each point from a sensor at (`sensor_x`, 20).
---@param points cuhash.Buffer
---@param sensor_x number
---@return cuhash.Buffer
local function get_squared_range(points, sensor_x)
  local dx, dy = points:columns { 1 } - sensor_x, points:columns { 2 } - 20
  return dx * dx + dy * dy
end

local block = scene(20000, 1)
local street = cuhash.concat { block, block + { 40, 0, 0 }, block + { 80, 0, 0 } }
local map <close> = cuhash.create_map {
  dims = 3, size = VOXEL_SIZE, fields = { count = "i32", sum = { "f64", 3 } },
}

---@return cuhash.Buffer coords
---@return cuhash.Buffer centroids
---@return cuhash.Buffer counts
local function get_centroids()
  local coords, values = map:get_items()
  return coords, values.sum / values.count:reshape { #coords, 1 }, values.count
end

local evicted_count = 0
for frame = 1, FRAME_COUNT do
  local sensor_x = 10 + frame * METRES_PER_FRAME
  local scan = street:filter(get_squared_range(street, sensor_x):le(SENSOR_RANGE ^ 2))
  -- A drone flies ahead of the sensor. Without clearing, it would leave a trail of voxels.
  scan = cuhash.concat { scan, { { sensor_x + DRONE_LEAD, 20, SENSOR_HEIGHT } } }
  map:erase_keys(cuhash.traverse_rays({ sensor_x, 20, SENSOR_HEIGHT }, scan, VOXEL_SIZE))
  map:set_values(cuhash.quantize(scan, VOXEL_SIZE), { count = 1, sum = scan }, { op = "add" })

  local coords, centroids = get_centroids()
  local distant_coords = coords:filter(get_squared_range(centroids, sensor_x):gt(MAP_RANGE ^ 2))
  map:erase_keys(distant_coords)
  evicted_count = evicted_count + #distant_coords
end

local coords, centroids, counts = get_centroids()
print(("%d frames: %d voxels in %d slots, %d evicted"):format(
  FRAME_COUNT, #map, map:stats().rows, evicted_count))
print(("%d hits, %d centroids outside their voxels"):format(counts:sum(),
  cuhash.quantize(centroids, VOXEL_SIZE):ne(coords):count()))

-- A ray along the drone's path passes all its earlier positions.
local _, distances = map:cast_rays({ 0, 20, SENSOR_HEIGHT }, { 1, 0, 0 })
print(("the first obstacle on the flight path is at x = %g"):format(distances[1]))
