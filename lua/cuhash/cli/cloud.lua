-- The arguments, input and result fields of the commands that search a point cloud.
local arguments = require "cuhash.cli.arguments"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local headers = require "cuhash.cli.headers"
local output = require "cuhash.cli.output"

local cloud = {}

-- The point formats that store any named field.
cloud.FIELD_EXTENSIONS = { "bpk", "csv", "tsv", "txt", "asc", "xyz", "ply", "pcd", "las", "laz" }
cloud.OUTPUT_HELP = "The file to write: ." .. table.concat(cloud.FIELD_EXTENSIONS, ", .") .. "."

local MAX_QUERIES_PER_CHUNK, MAX_NEIGHBORS_PER_CHUNK = 1 << 20, 1 << 24

---@param text string
---@return number?
---@return string? message
function cloud.parse_non_negative_number(text)
  local number = tonumber(text)
  if number and number >= 0 and number < math.huge then return number end
  return nil, ("a finite number of at least 0 expected, got '%s'"):format(text)
end

---Adds the options that `cloud.load_points` and `cloud.load_with_fields` read.
---@param parser table
function cloud.add_input_options(parser)
  arguments.add_field_options(parser)
  arguments.add_read_options(parser)
end

---@param parser table
---@param default_name string
function cloud.add_output_field_option(parser, default_name)
  parser:option("--output-field", ("The name of the new field, which replaces any field of that name. "
    .. "The default is %s."):format(default_name))
end

---As files.load, but raises unless the values are 2-D or 3-D positions.
---@param path string
---@param args table
---@param requested_fields? "all"|table
---@return cuhash.Buffer points
---@return table<string, cuhash.Buffer> fields
---@return cuhash.Header header
function cloud.load_points(path, args, requested_fields)
  local points, fields, header = files.load(path, args, requested_fields)
  local shape = points:shape()
  if #points == 0 and shape[2] ~= 2 then return points:reshape { 0, 3 }, fields, header end
  if #shape ~= 2 or shape[2] < 2 or shape[2] > 3 then
    error(("%s: N x 2 or N x 3 positions expected, got the shape [%s]; select the axes with --columns, "
      .. "such as --columns 1,2,3"):format(path, table.concat(shape, " x ")), 0)
  end
  return points, fields, header
end

---Loads `args.file`, with the fields that `args.output` will have.
---@param args table
---@return cuhash.Buffer points
---@return table<string, cuhash.Buffer> fields
---@return cuhash.Header header
function cloud.load_with_fields(args)
  return cloud.load_points(args.file, args, args.output and arguments.get_requested_fields(args))
end

---Raises if `args.output` is an input, or its format cannot store a new field.
---@param args table
---@param host cli.Host
function cloud.check_output_path(args, host)
  output.check_path(args.output, cloud.FIELD_EXTENSIONS, { args.file, args.reference }, host)
end

---Returns the name for a command's result, and removes the field that --output-field replaces. Raises
---if the result would replace a field under `default_name`.
---@param fields table<string, cuhash.Buffer>
---@param header cuhash.Header
---@param args table
---@param default_name string
---@return string
function cloud.reserve_field_name(fields, header, args, default_name)
  local result_name = args.output_field or default_name
  for name in pairs(fields) do
    if name:lower() == result_name:lower() then
      if not args.output_field then
        error(("%s already has the field '%s'; pass --output-field with another name, or with that "
          .. "one to replace it"):format(args.file, name), 0)
      end
      fields[name] = nil
      headers.remove_field_encoding(header, name)
    end
  end
  return result_name
end

---@param path string
---@param points cuhash.Buffer
---@return cuhash.Tree
function cloud.build_tree(path, points)
  console.set_progress("indexing " .. path)
  return (files.call_with_path(path, cuhash.build_tree, points))
end

---Calls `tree:find_nearest` on chunks of `queries`, which bounds its memory and advances the progress
---bar, and concatenates the results of `reduce_chunk`.
---@param tree cuhash.Tree
---@param queries cuhash.Buffer
---@param options {k: integer, radius?: number}
---@param reduce_chunk fun(rows: cuhash.Buffer, distances: cuhash.Buffer): cuhash.Buffer
---@return cuhash.Buffer values one per query
function cloud.reduce_nearest(tree, queries, options, reduce_chunk)
  local chunk_size = math.max(1, math.min(MAX_QUERIES_PER_CHUNK, MAX_NEIGHBORS_PER_CHUNK // options.k))
  local results = {}
  for offset = 0, math.max(#queries - 1, 0), chunk_size do
    console.set_progress("finding neighbours", offset / math.max(#queries, 1))
    local chunk <close> = queries:slice(offset + 1, offset + chunk_size)
    local rows, distances = tree:find_nearest(chunk, options)
    results[#results + 1] = reduce_chunk(rows, distances):reshape { #chunk }
    rows:close()
    distances:close()
  end
  return cuhash.concat(results)
end

---Unlike `values:sum()`, this has the same bits on every device.
---@param values cuhash.Buffer 1-D
---@return number
function cloud.compute_sum(values) return values:sum { axis = 1 }[1] end

---@param points cuhash.Buffer
---@return integer
function cloud.count_finite(points)
  local finite_counts = points:astype "f64":abs():lt(math.huge):sum { axis = 2 } --[[@as cuhash.Buffer]]
  return finite_counts:eq(points:shape()[2]):count()
end

return cloud
