local arguments = require "cuhash.cli.arguments"
local cloud = require "cuhash.cli.cloud"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local headers = require "cuhash.cli.headers"

local normals = { summary = "Estimate each point's normal and curvature from its neighbours." }

local AXIS_FIELD_NAMES = { "nx", "ny", "nz" }
local MIN_K = 3

---@param parser table
function normals.add_arguments(parser)
  parser:argument("file", "The points.")
  parser:option("-o --output", cloud.OUTPUT_HELP):count(1)
  parser:option("-k --neighbors", "The number of nearest points to fit a plane to, the point itself "
    .. "included.", "16"):convert(arguments.parse_positive_integer)
  parser:option("-r --radius", "The max distance of a neighbour. The default is no limit.")
    :convert(cloud.parse_non_negative_number)
  parser:option("--viewpoint", "The position that normals face, such as 0,0,2. By default they face +z.")
    :convert(arguments.parse_numbers)
  cloud.add_input_options(parser)
end

---Removes normals and curvature, in every spelling that the writers recognise.
---@param fields table<string, cuhash.Buffer>
---@param header cuhash.Header
local function remove_normal_fields(fields, header)
  for name in pairs(fields) do
    local key = name:lower():gsub("[ _]", "")
    if key:find "^n[xyz]$" or key:find "^normal[xyz]$" or key == "curvature" then
      fields[name] = nil
      headers.remove_field_encoding(header, name)
    end
  end
end

---@param args table
---@param host cli.Host
function normals.run(args, host)
  if args.neighbors < MIN_K then
    console.raise_usage_error(("--neighbors must be at least %d, got %d"):format(MIN_K, args.neighbors))
  end
  cloud.check_output_path(args, host)
  local points, fields, header = cloud.load_with_fields(args)
  console.set_progress("estimating the normals of " .. args.file)
  local vectors, curvatures = files.call_with_path(args.file, cuhash.estimate_normals, points,
    { k = args.neighbors, radius = args.radius, viewpoint = args.viewpoint })
  remove_normal_fields(fields, header)
  header.field_order = header.field_order or {}
  -- Other programs read normals as f32, which is precise enough for a unit vector.
  for axis = 1, points:shape()[2] do
    fields[AXIS_FIELD_NAMES[axis]] = vectors:columns { axis }:reshape { #points }:astype "f32"
    table.insert(header.field_order, AXIS_FIELD_NAMES[axis])
  end
  fields.curvature = curvatures:astype "f32"
  files.save(args.output, points, fields, header)
  local missing_count = curvatures:ne(curvatures):count()
  console.print_line(("%s from %s%s"):format(console.format_count(#points - missing_count, "normal"),
    console.format_count(#points, "point"),
    missing_count > 0 and (", %d with too few neighbours"):format(missing_count) or ""))
end

return normals
