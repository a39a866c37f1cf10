-- Drawing a large cloud, against one pass over it that only finds its bounds.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local scene = require "scene"

local POINT_COUNT, POINTS_PER_SCAN = 10000000, 100000

---Copies of one scan, each with a small offset.
---@param count integer
---@return cuhash.Buffer
local function generate_dense_scene(count)
  local scan, copies = scene(math.min(count, POINTS_PER_SCAN)):to "cpu", {}
  for i = 1, math.max(1, count // POINTS_PER_SCAN) do
    copies[i] = (scan + { i % 10 / 50, i // 10 / 50, 0 }):astype "f32"
  end
  return cuhash.concat(copies)
end

---@param settings benchmark.Settings
return function(settings)
  local print_row = format.start_table("Pictures of the generated scene", "Input          ", "Bounds  ",
    "PNG, 1200 wide", "Sketch, 80 x 24")
  local points <close> = generate_dense_scene(math.min(POINT_COUNT, settings.max_row_count))
  local path = os.tmpname()
  for _, input in ipairs { points, cuhash.voxelize(points, 0.05).coords } do
    local bounds = measure.seconds(function() return (input:bounds()) end)
    local render = measure.seconds(function() assert(cuhash.render(input, path)) end)
    local sketch, text = measure.seconds(function() return cuhash.sketch(input) end)
    local file <close> = assert(io.open(path, "rb"))
    assert(file:read(4) == "\137PNG" and text:find "▀", "nothing was drawn")
    print_row(#input .. (input == points and " points" or " voxels"), format.time(bounds),
      format.time(render), format.time(sketch))
  end
  os.remove(path)
end
