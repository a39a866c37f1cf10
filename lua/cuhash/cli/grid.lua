-- The grid that a command works on, and the conversion of a file's rows to keys.
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"

local grid = {}

---`size` is nil if there is no grid. The command's arguments have the same fields.
---@alias cli.Grid cuhash.BuildOptions|cuhash.Stats|cuhash.TiledStats

---@param values cuhash.PerAxis
---@return number[]
local function convert_to_list(values) return type(values) == "table" and values or { values } end

---Formats `values` as an option's argument that reads back exactly.
---@param values cuhash.PerAxis
---@return string
function grid.format_values(values)
  local texts, is_uniform = {}, true
  for i, value in ipairs(convert_to_list(values)) do
    local text = ("%.15g"):format(value)
    texts[i] = tonumber(text) == value and text or ("%.17g"):format(value)
    is_uniform = is_uniform and texts[i] == texts[1]
  end
  return is_uniform and texts[1] or table.concat(texts, ",")
end

---@param values cuhash.PerAxis
---@param stored number[]
---@return boolean
local function is_equal(values, stored)
  local list = convert_to_list(values)
  for axis = 1, math.max(#list, #stored) do
    if list[#list == 1 and 1 or axis] ~= stored[#stored == 1 and 1 or axis] then return false end
  end
  return true
end

---Raises if the grid of the table in `path` differs from the parts of `expected` that are set.
---@param path string
---@param stored cli.Grid
---@param expected cli.Grid
---@param expected_path? string the table that `expected` comes from; nil for the command line
function grid.check_agreement(path, stored, expected, expected_path)
  for _, name in ipairs(stored.size and { "size", "origin" } or {}) do
    if expected[name] and not is_equal(expected[name], stored[name]) then
      local source = expected_path and ("%s has the %s"):format(expected_path, name) or "got --" .. name
      error(("%s: its grid has the %s %s, but %s %s"):format(path, name, grid.format_values(stored[name]),
        source, grid.format_values(expected[name])), 0)
    end
  end
end

---@param args table
function grid.check_options(args)
  if args.origin and not args.size then console.raise_usage_error "--origin requires --size" end
end

---Returns the grid of the table whose stats are `stored`, or else that of the command line.
---@param args table
---@param stored? cli.Grid
---@return cuhash.BuildOptions
function grid.resolve(args, stored)
  local source = stored and stored.size and stored or args
  if source == args then grid.check_options(args) end
  return { size = source.size, origin = source.origin, batched = stored and stored.batched }
end

---Raises if `points` may hold fields as well as positions. A file that names x, y and z loads as
---three columns.
---@param points cuhash.Buffer
---@param voxel_grid cli.Grid
---@param args table
function grid.check_axes(points, voxel_grid, args)
  local column_count = points:shape()[2] or 1
  local axis_count = column_count - (voxel_grid.batched and 1 or 0)
  if axis_count <= 3 or args.columns or #convert_to_list(voxel_grid.size) == axis_count then return end
  error(("it has %d columns and does not name x, y and z, so its axes are ambiguous; select them "
    .. "with --columns, such as --columns 1,2,3"):format(column_count), 0)
end

---Returns `voxel_grid` if a file's `values` are points, and an empty grid if they are keys.
---@param values cuhash.Buffer
---@param voxel_grid cli.Grid
---@param args table
---@return cli.Grid
function grid.select_for_file(values, voxel_grid, args)
  if args.coords or not voxel_grid.size then return {} end
  local is_identity = is_equal(voxel_grid.size, { 1 }) and is_equal(voxel_grid.origin or 0, { 0 })
  if not (args.size or is_identity or values:dtype():find "f") then
    error(("its integers could be keys or points; pass --coords for keys, or --size %s for points")
      :format(grid.format_values(voxel_grid.size)), 0)
  end
  grid.check_axes(values, voxel_grid, args)
  return voxel_grid
end

---@param values cuhash.PerAxis
---@param batch_value number
---@param points cuhash.Buffer
---@return number[]
local function prepend_batch_axis(values, batch_value, points)
  local list, result = convert_to_list(values), { batch_value }
  for axis = 1, #list == 1 and (points:shape()[2] or 1) - 1 or #list do
    result[axis + 1] = list[axis] or list[1]
  end
  return result
end

---Returns the voxel coordinates of `values`, or without a grid `values` as coordinates.
---@param values cuhash.Buffer
---@param voxel_grid cli.Grid
---@return cuhash.Buffer keys
---@return cuhash.Buffer? finite_mask nil if all rows are finite; other rows repeat the first key
---@return integer? first_finite_row
function grid.compute_keys(values, voxel_grid)
  local size, options = voxel_grid.size, { origin = voxel_grid.origin }
  if not size then
    local ok, keys = pcall(cuhash.coords, values)
    if ok then return keys end
    local hint = values:dtype():find "f" and "; points need --size" or ""
    error(console.format_error(keys) .. hint, 0)
  end
  if voxel_grid.batched then
    size = prepend_batch_axis(size, 1, values)
    options.origin = prepend_batch_axis(options.origin or 0, 0, values)
  end
  local all_are_finite, keys = pcall(cuhash.quantize, values, size, options)
  if all_are_finite then return keys end
  local voxels <close> = cuhash.voxelize(values, size, options)
  local finite_mask = voxels.inverse:ne(0)
  local groups = #voxels > 0 and voxels.inverse + ~finite_mask or voxels.inverse
  return voxels.coords:gather(groups), finite_mask, voxels.first[1]
end

---Converts N x 3 `coords`, which may be fractional, from cells to the units of the grid.
---@param coords cuhash.Buffer
---@param voxel_grid cli.Grid
---@return cuhash.Buffer positions f64
function grid.compute_positions(coords, voxel_grid)
  return coords:astype "f64" * (voxel_grid.size or 1) + (voxel_grid.origin or 0)
end

return grid
