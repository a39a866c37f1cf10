local cloud = require "cuhash.cli.cloud"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"

local distance = { summary = "Measure each point's distance to the nearest point of another file." }

local FIELD_NAME = "distance"

---@param parser table
function distance.add_arguments(parser)
  parser:argument("file", "The points to measure from.")
  parser:argument("reference", "The points to measure to.")
  parser:option("-o --output", cloud.OUTPUT_HELP .. " Without it, only the statistics are printed.")
  cloud.add_output_field_option(parser, FIELD_NAME)
  cloud.add_input_options(parser)
end

---@param points cuhash.Buffer
---@param args table
---@return cuhash.Buffer distances NaN for a point that is not finite
local function compute_distances(points, args)
  local reference <close> = cloud.load_points(args.reference, args)
  if cloud.count_finite(reference) == 0 then error(args.reference .. ": it has no finite points", 0) end
  local dims, reference_dims = points:shape()[2], reference:shape()[2]
  if #points == 0 then return cuhash.zeros(0, { dtype = "f64" }) end
  if dims ~= reference_dims then
    error(("%s is %d-D, but %s is %d-D"):format(args.file, dims, args.reference, reference_dims), 0)
  end
  local tree <close> = cloud.build_tree(args.reference, reference)
  return cloud.reduce_nearest(tree, points, { k = 1 }, function(rows, distances)
    return cuhash.where(rows, distances, math.abs(0 / 0)):astype(distances:dtype())
  end)
end

---@param distances cuhash.Buffer
local function print_statistics(distances)
  console.set_progress "computing statistics"
  local values = distances:filter(distances:ge(0)):astype "f64"
  local sorted, count = values:gather(values:argsort()), #values
  console.print_line(console.format_count(#distances, "point")
    .. (count < #distances and (", %d not finite"):format(#distances - count) or ""))
  if count == 0 then return end
  for _, statistic in ipairs {
    { "min", sorted[1] },
    { "median", (sorted[(count + 1) // 2] + sorted[count // 2 + 1]) / 2 },
    { "mean", cloud.compute_sum(values) / count },
    { "rms", math.sqrt(cloud.compute_sum(values * values) / count) },
    { "95%", sorted[(95 * count + 99) // 100] },
    { "max", sorted[count] },
  } do
    console.print_line(("  %-7s %.6g"):format(table.unpack(statistic)))
  end
end

---@param args table
---@param host cli.Host
function distance.run(args, host)
  cloud.check_output_path(args, host)
  files.check_crs({ args.file, args.reference }, args)
  local points, fields, header = cloud.load_with_fields(args)
  local field_name = cloud.reserve_field_name(fields, header, args, FIELD_NAME)
  fields[field_name] = compute_distances(points, args)
  if args.output then files.save(args.output, points, fields, header) end
  print_statistics(fields[field_name])
end

return distance
