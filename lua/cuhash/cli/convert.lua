local arguments = require "cuhash.cli.arguments"
local box = require "cuhash.cli.box"
local build = require "cuhash.cli.build"
local console = require "cuhash.cli.console"
local files = require "cuhash.cli.files"
local merge = require "cuhash.cli.merge"
local output = require "cuhash.cli.output"

local convert = { summary = "Write points or a mesh, with their fields, or a table in another format." }

local NO_FACES = "%s: a mesh with faces expected for a .stl output; `cuhash mesh` creates one"
local EXTENSIONS = { table.unpack(output.POINT_EXTENSIONS) }
table.insert(EXTENSIONS, "stl")

---@param parser table
function convert.add_arguments(parser)
  parser:argument("file", "The points, a mesh, or a table file.")
  parser:argument("to", output.POINT_HELP .. ", for a mesh .stl, or for a table .tiles."):args "?"
  parser:option("-o --output", "An alternative to the `to` argument.")
  merge.add_copy_options(parser)
end

---Writes a table's keys, with their rows as a field.
---@param index cuhash.Table
---@param path string
---@param args table
local function save_keys(index, path, args)
  local keys, rows = index:keys()
  -- Unlike astype, a load rejects keys that overflow --dtype.
  if args.dtype then keys = files.load(args.file, args) end
  local fields = { row = not args.no_fields and rows or nil }
  keys, fields = files.call_with_path(args.file, box.crop, keys, fields, args.box)
  files.save(path, keys, fields)
  console.print_line(console.format_count(#keys, "row"))
end

---@param path string
---@param args table
local function copy_mesh(path, args)
  local all_vertices, all_fields, header, all_faces =
    files.load_mesh(args.file, args, arguments.get_requested_fields(args))
  if #all_faces == 0 and output.get_extension(path) == "stl" then error(NO_FACES:format(args.file), 0) end
  local vertices, fields = files.call_with_path(args.file, box.crop, all_vertices, all_fields, args.box)
  local faces = box.crop_faces(all_vertices, all_faces, args.box)
  files.save(path, vertices, fields, header, #all_faces > 0 and faces or nil)
  console.print_line(console.format_mesh_size(vertices, faces) .. (args.box
    and (", %s not within the box"):format(console.format_count(#all_faces - #faces, "triangle")) or ""))
end

---Tests whether a table is copied whole, as opposed to listed as an array of keys.
---@param args table
---@param path string
---@return boolean
local function is_table_copy(args, path)
  local extension = output.get_extension(path)
  return (extension == "bpk" or extension == "tiles") and files.has_table(args.file, args)
    and not (args.dtype or args.box or args.no_fields)
end

---@param args table
---@param host cli.Host
function convert.run(args, host)
  if (args.to == nil) == (args.output == nil) then
    console.raise_usage_error "exactly one of the `to` argument and --output is required"
  end
  local path = args.to or args.output
  if is_table_copy(args, path) then
    return build.run({ file = { args.file }, output = path, name = args.name, columns = args.columns }, host)
  end
  output.check_path(path, EXTENSIONS, { args.file }, host)
  if output.has_extension(path, output.MESH_EXTENSIONS) and files.is_mesh(args.file, args) then
    if not args.columns then return copy_mesh(path, args) end
    if output.get_extension(path) == "stl" then
      console.raise_usage_error "--columns does not apply to a mesh"
    end
  end
  if output.get_extension(path) == "stl" then error(NO_FACES:format(args.file), 0) end
  local index <close> = files.open_table_file(args.file, args)
  if index then return save_keys(index, path, args) end
  merge.copy_points({ args.file }, path, args)
end

return convert
