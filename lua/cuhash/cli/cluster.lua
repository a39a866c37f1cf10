local arguments = require "cuhash.cli.arguments"
local cloud = require "cuhash.cli.cloud"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"

local cluster = { summary = "Label each point with its cluster, by DBSCAN: from 1, or 0 for noise." }

local FIELD_NAME = "cluster"

---@param parser table
function cluster.add_arguments(parser)
  parser:argument("file", "The points.")
  parser:option("-r --radius", "The max distance of a neighbour."):count(1)
    :convert(cloud.parse_non_negative_number)
  parser:option("-o --output", cloud.OUTPUT_HELP .. " Without it, the clusters are only counted.")
  parser:option("--min-points", "The min number of points within --radius of a core point, itself "
    .. "included.", "1"):convert(arguments.parse_positive_integer)
  cloud.add_output_field_option(parser, FIELD_NAME)
  cloud.add_input_options(parser)
end

---@param args table
---@param host cli.Host
function cluster.run(args, host)
  cloud.check_output_path(args, host)
  local points, fields, header = cloud.load_with_fields(args)
  local field_name = cloud.reserve_field_name(fields, header, args, FIELD_NAME)
  console.set_progress("clustering " .. args.file)
  local labels, cluster_count = files.call_with_path(args.file, cuhash.cluster_points, points, args.radius,
    { min_points = args.min_points })
  fields[field_name] = labels
  if args.output then files.save(args.output, points, fields, header) end
  console.print_line(("%s from %s, %d of them noise"):format(console.format_count(cluster_count, "cluster"),
    console.format_count(#points, "point"), #points - labels:count()))
end

return cluster
