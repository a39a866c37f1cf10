-- Colours the vertices of voxel faces.
local cuhash = require "cuhash"

local vertex_colors = {}

-- From blue to red, like the ramp of the pictures.
local RAMP_STOPS = { { 72, 98, 214 }, { 66, 202, 176 }, { 250, 220, 88 }, { 240, 88, 88 } }
local STEPS_PER_STOP = 128

---@return cuhash.Buffer ramp N x 3 u8
local function create_ramp()
  local ramp = { RAMP_STOPS[1] }
  for stop = 2, #RAMP_STOPS do
    for step = 1, STEPS_PER_STOP do
      local color = {}
      for channel, from in ipairs(RAMP_STOPS[stop - 1]) do
        color[channel] = from + (RAMP_STOPS[stop][channel] - from) * step // STEPS_PER_STOP
      end
      ramp[#ramp + 1] = color
    end
  end
  return cuhash.buffer(ramp, { dtype = "u8" })
end

---Spreads the ramp from the min to the max height of `corners`.
---@param corners cuhash.Buffer the vertices of cuhash.extract_faces; at least one
---@return cuhash.Buffer rgb N x 3 u8
function vertex_colors.compute_from_height(corners)
  local ramp <close> = create_ramp()
  local min, max = corners:bounds()
  local heights <close> = corners:columns { 3 }:reshape(#corners):astype "i64"
  return ramp:gather((heights - min[3]) * (#ramp - 1) // (max[3] - min[3]) + 1)
end

---Gives each corner the mean colour of the voxels that touch it, or black if all of those are NaN.
---@param corners cuhash.Buffer the vertices of cuhash.extract_faces
---@param coords cuhash.Buffer the voxels
---@param voxel_rgb cuhash.Buffer a colour for each row of `coords`
---@return cuhash.Buffer rgb of the type of `voxel_rgb`
function vertex_colors.compute_from_voxels(corners, coords, voxel_rgb)
  local index <close> = cuhash.build(coords)
  local neighbor_rows <close> = index:neighbors(corners, { kernel = 2, transpose = true })
  local voxel_rows, corner_rows = cuhash.pairlist(neighbor_rows)
  local groups <close> = cuhash.unique(corner_rows:reshape { #corner_rows, 1 })
  local means = groups:merge_fields({ rgb = voxel_rgb:gather(voxel_rows) }, { merge = "mean" }).rgb
  local rgb = means:gather(groups.coords:reshape(#groups):argsort())
  return rgb:dtype():find "f" and cuhash.where(rgb:eq(rgb), rgb, 0) or rgb
end

return vertex_colors
