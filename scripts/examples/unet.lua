-- The kernel maps of a two-level sparse U-Net, for a batch of two scans.
-- Usage: scripts/lua scripts/examples/unet.lua
local cuhash = require "cuhash"
local scene = require "scene"

local first, second = scene(30000, 1), scene(20000, 2)
local points = cuhash.concat { first, second }
local batch = cuhash.concat { cuhash.zeros(#first), cuhash.zeros(#second) + 1 }

local voxels = cuhash.voxelize(points, 0.4, { batch = batch })
local features = voxels:reduce(points, "mean")
local fine = voxels.coords
local coarse = cuhash.coarsen(fine, 2, { batched = true }).coords
local fine_index <close> = cuhash.build(fine, { batched = true })
local coarse_index <close> = cuhash.build(coarse, { batched = true })
print(("%d points, %d fine voxels with features, %d coarse"):format(#points, #features, #coarse))

---A layer reads input row `inputs[i]` into output row `outputs[i]`. The pairs are sorted by
---offset, with `counts[k]` of them for the weights of offset k.
---@param name string
---@param map cuhash.Buffer
local function print_layer(name, map)
  local inputs, outputs, counts = cuhash.pairlist(map)
  print(("%-12s %2d offsets, %d pairs, %d outputs"):format(name, #counts, #inputs,
    #cuhash.unique(outputs)))
end

print_layer("fine", (fine_index:neighbors(fine)))
print_layer("down", (fine_index:neighbors(coarse, { kernel = 2, stride = 2 })))
print_layer("coarse", (coarse_index:neighbors(coarse)))
print_layer("up", (coarse_index:neighbors(fine, { kernel = 2, stride = 2, transpose = true })))
