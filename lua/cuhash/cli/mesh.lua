local arguments = require "cuhash.cli.arguments"
local colors = require "cuhash.colors"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"
local output = require "cuhash.cli.output"
local vertex_colors = require "cuhash.cli.vertex_colors"

local mesh = { summary = "Write the exposed faces of a table's or a cloud's voxels as a coloured mesh." }

---@param parser table
function mesh.add_arguments(parser)
  parser:argument("file", "Points, coordinates, a table file or a tiled table.")
  parser:option("-o --output", "The file to write: ." .. table.concat(output.MESH_EXTENSIONS, ", .") .. ".")
    :count(1)
  arguments.add_grid_options(parser, "The voxels' size, unless a table stores its grid.")
  parser:flag("--coords", "The rows are integer coordinates already, on the grid of --size.")
  arguments.add_read_options(parser)
end

---@class cli.Voxels
---@field coords cuhash.Buffer distinct
---@field rgb? cuhash.Buffer a colour for each row of `coords`
---@field dropped_count? integer the points that are not finite

---@param axis_count integer
local function check_axis_count(axis_count)
  if axis_count ~= 3 then error(("a mesh needs 3 axes, got %d"):format(axis_count), 0) end
end

---@param index any a table, a map or a tiled table
---@return cli.Voxels
local function read_table(index)
  if #index == 0 then return { coords = cuhash.zeros { 0, 3 } } end
  if index:stats().batched then error("a batched table cannot be written as one mesh", 0) end
  check_axis_count(index:stats().dims)
  if index.get_items then
    local coords, values = index:get_items()
    return { coords = coords, rgb = colors.extract_rgb(values) }
  end
  if index.keys then return { coords = index:keys() } end
  local parts = {}
  for keys in index:chunks() do parts[#parts + 1] = keys end
  return { coords = cuhash.concat(parts) }
end

---@param args table
---@return cli.Voxels
local function read_points(args)
  local merger <close>, dropped_count = cuhash.create_merger { merge = "mean" }, 0
  local function append_chunk(values, fields, input)
    if #values == 0 then return merger:append(cuhash.unique(cuhash.zeros { 0, 3 }), {}) end
    local size = grid.select_for_file(values, args, args).size
    check_axis_count(values:shape()[2] or 1)
    local groups <close> = size and cuhash.voxelize(values, size, { origin = args.origin })
      or cuhash.unique((grid.compute_keys(values, {})))
    local rgb <close> = colors.extract_rgb(fields, input.header)
    dropped_count = dropped_count + (groups.dropped or 0)
    merger:append(groups, rgb and { rgb = rgb } or {})
  end
  files.for_each_chunk({ args.file }, args, append_chunk, { fields = true, is_one_cloud = true })
  console.set_progress "merging the voxels"
  local coords, fields = merger:finish()
  return { coords = coords, rgb = fields.rgb, dropped_count = dropped_count }
end

---@param args table
---@return cli.Voxels
---@return cli.Grid
local function read_voxels(args)
  local index <close> = files.open_table(args.file, args)
  if index and args.columns then console.raise_usage_error "--columns does not apply to a table" end
  if index then grid.check_agreement(args.file, index:stats(), args) end
  local voxel_grid = grid.resolve(args, index and index:stats())
  return index and files.call_with_path(args.file, read_table, index) or read_points(args), voxel_grid
end

---@param corners cuhash.Buffer
---@param voxels cli.Voxels
---@param path string the output
---@return table<string, cuhash.Buffer> fields
local function compute_color_fields(corners, voxels, path)
  if #corners == 0 or not voxels.rgb and output.get_extension(path) == "stl" then return {} end
  local rgb <close> = voxels.rgb and vertex_colors.compute_from_voxels(corners, voxels.coords, voxels.rgb)
    or vertex_colors.compute_from_height(corners)
  local fields = {}
  for i, name in ipairs { "red", "green", "blue" } do fields[name] = rgb:columns { i }:reshape(#rgb) end
  return fields
end

---@param args table
---@param host cli.Host
function mesh.run(args, host)
  output.check_path(args.output, output.MESH_EXTENSIONS, { args.file }, host)
  local voxels, voxel_grid = read_voxels(args)
  -- Keys are not quantised, so nothing else validates their --size and --origin.
  if args.size then cuhash.quantize(cuhash.zeros { 0, 3 }, args.size, { origin = args.origin }) end
  console.set_progress "extracting the faces"
  local corners, faces = files.call_with_path(args.file, cuhash.extract_faces, voxels.coords)
  local fields = compute_color_fields(corners, voxels, args.output)
  files.save(args.output, grid.compute_positions(corners, voxel_grid), fields, nil, faces)
  local dropped_count = voxels.dropped_count or 0
  console.print_line(("%s from %s%s"):format(console.format_mesh_size(corners, faces),
    console.format_count(#voxels.coords, "voxel"),
    dropped_count > 0 and (", %s not finite"):format(console.format_count(dropped_count, "point")) or ""))
end

return mesh
