local arguments = require "cuhash.cli.arguments"
local box = require "cuhash.cli.box"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"
local headers = require "cuhash.cli.headers"
local output = require "cuhash.cli.output"
local voxelize_mesh = require "cuhash.cli.voxelize_mesh"
local writer = require "cuhash.cli.writer"

local voxelize = { summary = "Reduce points to a centroid and merged fields per voxel, or voxelise a mesh." }

-- The positions are merged as a field of this name, which no file's field has.
local POSITIONS = ""

local IS_MERGE_OP = { first = true, mean = true, min = true, max = true, sum = true }

---@param text string
---@return {name: string, op: cuhash.MergeOp}[]?
---@return string? message
local function parse_merge_list(text)
  local overrides = {}
  for item in text:gmatch "[^,]*" do
    local name, op = item:match "^(.+)=(%l+)$"
    if not IS_MERGE_OP[op] then
      return nil, ("--merge: NAME=first, mean, min, max or sum expected, got '%s'"):format(item)
    end
    overrides[#overrides + 1] = { name = name, op = op }
  end
  return overrides
end

---@param parser table
function voxelize.add_arguments(parser)
  parser:argument("file", "The points, or with --mesh the meshes."):args "+"
  arguments.add_grid_options(parser, "The voxels' size."):count(1)
  parser:option("-o --output", output.POINT_HELP .. ". Without it, the voxels are only counted.")
  parser:flag("--coords", "Write the voxels' integer coordinates instead of positions.")
  parser:option("--keep", "Write each voxel's centroid and merged fields, or its first point unchanged.",
    "centroid"):choices { "centroid", "first" }
  parser:option("--merge", "How to merge a field: NAME=first, mean, min, max or sum. May be repeated.")
    :convert(parse_merge_list):count "*"
  parser:flag("--mesh", "Write the centre of every voxel that a triangle touches.")
  parser:flag("--solid", "As --mesh, and also the voxels that those enclose.")
  box.add_option(parser)
  arguments.add_field_options(parser)
  arguments.add_read_options(parser)
end

---Matches `name` as --fields does: exactly, or else in any case.
---@param fields table<string, cuhash.Buffer>
---@param name string
---@return string
local function find_field_name(fields, name)
  if fields[name] then return name end
  local names = files.get_sorted_names(fields)
  for _, candidate in ipairs(names) do
    if candidate:lower() == name:lower() then return candidate end
  end
  error(("--merge: there is no field '%s' (the fields are: %s)"):format(name, table.concat(names, ", ")), 0)
end

---@param args table
---@param fields table<string, cuhash.Buffer> of the first chunk
---@param has_positions boolean
---@return cuhash.Merger
local function create_merger(args, fields, has_positions)
  local merge = { [POSITIONS] = has_positions and "mean" or nil }
  for _, overrides in ipairs(args.output and args.merge or {}) do
    for _, override in ipairs(overrides) do merge[find_field_name(fields, override.name)] = override.op end
  end
  return cuhash.create_merger { merge = merge }
end

---@alias cli.PointCounts {read: integer, outside: integer, dropped: integer}

---Calls `action` with the voxels, points and fields of each cropped chunk, and the output's header.
---@param args table
---@param action fun(voxels: cuhash.Groups, points: cuhash.Buffer, fields: table, header: cuhash.Header)
---@return cli.PointCounts
local function voxelize_chunks(args, action)
  local point_counts = { read = 0, outside = 0, dropped = 0 }
  local function voxelize_chunk(chunk, chunk_fields, input)
    grid.check_axes(chunk, args, args)
    local points <close>, fields = box.crop(chunk, chunk_fields, args.box)
    local voxels <close> = cuhash.voxelize(points, args.size, { origin = args.origin })
    point_counts.read = point_counts.read + #chunk
    point_counts.outside = point_counts.outside + #chunk - #points
    point_counts.dropped = point_counts.dropped + voxels.dropped
    action(voxels, points, fields, args.coords and headers.remove_georeference(input.header) or input.header)
    files.close_fields(fields)
  end
  files.for_each_chunk(args.file, args, voxelize_chunk,
    { fields = args.output and arguments.get_requested_fields(args), is_one_cloud = true })
  return point_counts
end

---Writes each voxel's centroid and merged fields, or without an output only counts the voxels.
---@param args table
---@return integer voxel_count
---@return cli.PointCounts
local function merge_points(args)
  local has_positions, merger, output_header = args.output ~= nil and not args.coords, nil, nil
  local point_counts = voxelize_chunks(args, function(voxels, points, fields, header)
    merger, output_header = merger or create_merger(args, fields, has_positions), header
    if has_positions then
      local keeps_dtype = points:dtype() == "f32" or points:dtype() == "f64"
      fields[POSITIONS] = keeps_dtype and points or points:astype "f64"
    end
    merger:append(voxels, fields)
  end)
  console.set_progress "merging the voxels"
  local coords, fields = assert(merger):finish()
  local values = fields[POSITIONS] or coords
  fields[POSITIONS] = nil
  if args.output then files.save(args.output, values, fields, output_header) end
  return #values, point_counts
end

---Writes each voxel's first point as it is read, so that only the voxels' keys stay in memory.
---@param args table
---@return integer voxel_count
---@return cli.PointCounts
local function thin_points(args)
  local destination <close>, visited = writer.create(args.output), nil
  local point_counts = voxelize_chunks(args, function(voxels, points, fields, header)
    visited = visited or cuhash.build(voxels.coords:slice(1, 0))
    local is_new <close> = ~visited:contains(voxels.coords)
    local coords <close>, rows = voxels.coords:filter(is_new), voxels.first:filter(is_new)
    visited:insert(coords)
    local values <close>, first_fields = args.coords and coords or points:gather(rows), {}
    for name, field in pairs(fields) do first_fields[name] = field:gather(rows) end
    destination:append(values, first_fields, { header = header })
    files.close_fields(first_fields)
    rows:close()
  end)
  destination:finish()
  return destination.row_count, point_counts
end

---@param args table
---@param host cli.Host
function voxelize.run(args, host)
  if args.keep == "first" and args.merge[1] then
    console.raise_usage_error "--merge cannot be combined with --keep first"
  end
  output.check_path(args.output, output.POINT_EXTENSIONS, args.file, host)
  if args.mesh or args.solid then return voxelize_mesh.run(args) end
  local reduce_points = args.output and args.keep == "first" and thin_points or merge_points
  local voxel_count, point_counts = reduce_points(args)
  console.print_line(("%s from %s%s%s"):format(console.format_count(voxel_count, "voxel"),
    console.format_count(point_counts.read, "point"),
    args.box and (", %d outside the box"):format(point_counts.outside) or "",
    point_counts.dropped > 0 and (", %d not finite"):format(point_counts.dropped) or ""))
end

return voxelize
