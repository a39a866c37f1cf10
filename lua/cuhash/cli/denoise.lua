local arguments = require "cuhash.cli.arguments"
local cloud = require "cuhash.cli.cloud"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local output = require "cuhash.cli.output"

local denoise = { summary = "Remove outliers: points that are far from their neighbours." }

local DEFAULT_K, DEFAULT_STD_RATIO, DEFAULT_MIN_NEIGHBORS = 16, 2, 2

---@param parser table
function denoise.add_arguments(parser)
  parser:argument("file", "The points.")
  parser:option("-o --output", output.POINT_HELP .. ". Without it, the outliers are only counted.")
  parser:group("Statistical removal, the default",
    parser:option("-k --neighbors", ("The number of other points that a point's mean distance is "
      .. "taken to. The default is %d."):format(DEFAULT_K)):convert(arguments.parse_positive_integer),
    parser:option("--std-ratio", ("The max standard deviations by which that distance may exceed its "
      .. "mean over the file. The default is %g."):format(DEFAULT_STD_RATIO))
      :convert(cloud.parse_non_negative_number))
  parser:group("Radius removal",
    parser:option("-r --radius", "The max distance of a neighbour."):convert(cloud.parse_non_negative_number),
    parser:option("--min-neighbors", ("The min number of other points within --radius. The default is %d.")
      :format(DEFAULT_MIN_NEIGHBORS)):convert(arguments.parse_positive_integer))
  cloud.add_input_options(parser)
end

---Returns the mean of `values` plus `std_ratio` sample standard deviations.
---@param values cuhash.Buffer finite f64
---@param std_ratio number
---@return number
local function compute_threshold(values, std_ratio)
  if #values < 2 then return values[1] or 0 end
  -- Averaging the differences from one value makes the mean of equal values exact.
  local mean = values[1] + cloud.compute_sum(values - values[1]) / #values
  local deviations = values - mean
  return mean + std_ratio * math.sqrt(cloud.compute_sum(deviations * deviations) / (#values - 1))
end

---@param tree cuhash.Tree
---@param points cuhash.Buffer
---@param finite_count integer
---@param args table
---@return cuhash.Buffer inlier_mask
local function find_statistical_inliers(tree, points, finite_count, args)
  -- Each point is its own nearest neighbour. Sums and means select the same points.
  local k = math.max(0, math.min(args.neighbors or DEFAULT_K, finite_count - 1)) + 1
  local distance_sums = cloud.reduce_nearest(tree, points, { k = k }, function(_, distances)
    return distances:sum { axis = 2 } --[[@as cuhash.Buffer]]
  end)
  local finite_sums = distance_sums:filter(distance_sums:lt(math.huge))
  return distance_sums:le(compute_threshold(finite_sums, args.std_ratio or DEFAULT_STD_RATIO))
end

---Unlike count_within, a search for the k nearest takes no longer in dense regions.
---@param tree cuhash.Tree
---@param points cuhash.Buffer
---@param finite_count integer
---@param args table
---@return cuhash.Buffer inlier_mask
local function find_radius_inliers(tree, points, finite_count, args)
  local min_neighbors = args.min_neighbors or DEFAULT_MIN_NEIGHBORS
  if min_neighbors >= finite_count then return cuhash.zeros(#points, { dtype = "bool" }) end
  local options = { k = min_neighbors + 1, radius = args.radius }
  return cloud.reduce_nearest(tree, points, options, function(rows)
    return rows:columns { options.k }:ne(0)
  end)
end

---@param args table
---@param host cli.Host
function denoise.run(args, host)
  if args.radius and (args.neighbors or args.std_ratio) then
    console.raise_usage_error "--radius cannot be combined with --neighbors or --std-ratio"
  end
  if args.min_neighbors and not args.radius then
    console.raise_usage_error "--min-neighbors requires --radius"
  end
  output.check_path(args.output, output.POINT_EXTENSIONS, { args.file }, host)
  local points, fields, header = cloud.load_with_fields(args)
  local finite_count = cloud.count_finite(points)
  local tree <close> = cloud.build_tree(args.file, points)
  local find_inliers = args.radius and find_radius_inliers or find_statistical_inliers
  local inlier_mask = find_inliers(tree, points, finite_count, args)
  if args.output then
    for name, field in pairs(fields) do
      fields[name] = field:filter(inlier_mask)
      field:close()
    end
    files.save(args.output, points:filter(inlier_mask), fields, header)
  end
  local inlier_count = inlier_mask:count()
  console.print_line(("%d of %s kept, %s%s"):format(inlier_count, console.format_count(#points, "point"),
    console.format_count(finite_count - inlier_count, "outlier"),
    finite_count < #points and (", %d not finite"):format(#points - finite_count) or ""))
end

return denoise
