-- Finds what changed between two scans, and drops small clusters as noise.
-- Usage: scripts/lua scripts/examples/changes.lua [BEFORE AFTER VOXEL_SIZE]
local cuhash = require "cuhash"

local MIN_VOXEL_COUNT = 20

---Two scans of one scene. In the second, a crate has appeared and birds fly past.
---@return cuhash.Buffer before
---@return cuhash.Buffer after
local function generate_scans()
  local scene = require "scene"
  local crate = cuhash.random { shape = { 9000, 3 }, low = 0, high = 2, seed = 1, dtype = "f32" }
  local birds = cuhash.random { shape = { 30, 3 }, low = 20, high = 40, seed = 2, dtype = "f32" }
  return scene(60000, 1), cuhash.concat { scene(60000, 2), crate + { 18, 30, 3 }, birds }
end

local before, after
if arg[1] then
  before, after = assert(cuhash.load(arg[1])), assert(cuhash.load(arg[2]))
else
  before, after = generate_scans()
end
local voxel_size = tonumber(arg[3]) or 0.5

-- Two scans sample a surface differently, so a voxel adjacent to an old one is not new.
local known_voxels = cuhash.dilate(cuhash.voxelize(before, voxel_size).coords)
local new_voxels = cuhash.difference(cuhash.voxelize(after, voxel_size).coords, known_voxels)

local clusters = cuhash.unique((cuhash.components(new_voxels)))
local is_large = clusters.counts:ge(MIN_VOXEL_COUNT)
local centroids = ((clusters:reduce(new_voxels, "mean") + 0.5) * voxel_size):filter(is_large)

print(("%d new voxels in %d clusters, %d of them large"):format(#new_voxels, #clusters, #centroids))
for i, voxel_count in ipairs(clusters.counts:filter(is_large)) do
  print(("%d voxels around (%.1f, %.1f, %.1f)"):format(voxel_count, table.unpack(centroids[i])))
end
