local arguments = require "cuhash.cli.arguments"
local colors = require "cuhash.colors"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"
local output = require "cuhash.cli.output"

local view = { summary = "Draw points or a table's keys, in the terminal or as a PNG." }

local MAX_TILED_KEYS = 16 << 20

---@param parser table
function view.add_arguments(parser)
  parser:argument("file", "Points, coordinates, a table file or a tiled table.")
  parser:option("-o --output", "The PNG to write, instead of drawing in the terminal.")
  parser:option("--view", "The camera direction."):choices { "iso", "top", "front", "side" }
  parser:option("--color", "height, rgb, components (of the voxels), or a field's name.", "height")
  parser:option("--pixels", "The PNG's width."):convert(arguments.parse_positive_integer)
  arguments.add_grid_options(parser, "Draw the voxels of this size instead of the points.")
  arguments.add_read_options(parser)
end

---Returns a random sample of about MAX_TILED_KEYS keys at most, as a tiled table may exceed memory.
---@param tiled any
---@return cuhash.Buffer
local function sample_keys(tiled)
  local stride, parts = #tiled // MAX_TILED_KEYS + 1, {}
  for keys in tiled:chunks() do
    local random_values = cuhash.random { shape = #keys, low = 0, high = stride, seed = #parts }
    parts[#parts + 1] = keys:filter(random_values:eq(0))
  end
  return parts[1] and cuhash.concat(parts) or cuhash.zeros { 0, 3 }
end

---@param args table
---@return cuhash.Buffer points
---@return cuhash.Buffer rgb
local function load_colored_points(args)
  local points, fields, header = files.load(args.file, args, true)
  local rgb = colors.extract_rgb(fields, header)
  if rgb then return points, rgb end
  local names = table.concat(files.get_sorted_names(fields), ", ")
  error(("--color rgb: the file has no colour fields, such as red, green and blue (its fields are: %s)")
    :format(names == "" and "none" or names), 0)
end

---@param args table
---@param field? string
---@return cuhash.Buffer points
---@return cuhash.Buffer? field_values
local function read_input(args, field)
  local index <close> = files.open_table(args.file, args)
  if not index then
    if field and field:lower() == "rgb" then return load_colored_points(args) end
    local points, fields = files.load(args.file, args, field and { tonumber(field) or field })
    return points, (select(2, next(fields)))
  end
  if field and index.get_items then
    local coords, values = index:get_items()
    return coords, values[field] or error(("%s: the map has no field '%s'"):format(args.file, field), 0)
  end
  if field then error(("%s: a table has no field '%s'"):format(args.file, field), 0) end
  return index.keys and index:keys() or sample_keys(index)
end

---@param args table
---@return cuhash.Buffer points
---@return cuhash.Buffer? color
local function load_scene(args)
  local is_field = args.color ~= "height" and args.color ~= "components"
  local points, color = read_input(args, is_field and args.color or nil)
  console.set_progress("drawing " .. args.file)
  if args.size then
    grid.check_axes(points, args, args)
    local voxels = cuhash.voxelize(points, args.size, { origin = args.origin })
    -- The legend shows heights in the file's units rather than in voxels.
    if args.color == "height" and points:shape()[2] then color = points:columns { points:shape()[2] } end
    local reduction = args.color == "height" and "mean" or "first"
    points, color = voxels.coords, color and voxels:reduce(color, reduction)
  end
  if args.color == "components" then color = cuhash.components((grid.compute_keys(points, {}))) end
  return points, color
end

---@param args table
---@param host cli.Host
function view.run(args, host)
  grid.check_options(args)
  output.check_path(args.output, output.PICTURE_EXTENSIONS, { args.file }, host)
  files.call_with_path(args.file, function()
    local points, color = load_scene(args)
    local options = { color = color, view = args.view }
    if args.output then
      options.width = args.pixels
      assert(cuhash.render(points, args.output, options))
    else
      options.columns, options.rows = host.column_count, math.max(host.row_count - 2, 1)
      console.print_line((cuhash.sketch(points, options):gsub("\n$", "")))
    end
  end)
end

return view
