---@meta _

---@class cuhash
local cuhash = {}

---@class cuhash.PictureOptions
---@field color? cuhash.Values a number, or red, green and blue, for each row; by default, height
---@field palette? "values"|"labels" by default, labels for integers numbered in first-seen order
---@field view? "iso"|"top"|"front"|"side" by default, "iso" for three columns and "top" for fewer
---@field cutaway? boolean false keeps a room's ceiling
---@field legend? boolean false omits the colour ramp and its range of values

---@class cuhash.RenderOptions: cuhash.PictureOptions
---@field width? integer in pixels; default 1200
---@field height? integer the max height in pixels; defaults to `width`

---@class cuhash.SketchOptions: cuhash.PictureOptions
---@field columns? integer the max characters per line; default 80
---@field rows? integer the max line count; default 24

---Writes a shaded PNG of voxels, as cubes, or of float points, as dots.
---@param points cuhash.Values
---@param path string
---@param options? cuhash.RenderOptions
---@return true? saved
---@return string? message
function cuhash.render(points, path, options) end

---Returns the image that `render` draws, as half blocks with ANSI colours for a terminal.
---@param points cuhash.Values
---@param options? cuhash.SketchOptions
---@return string
function cuhash.sketch(points, options) end
