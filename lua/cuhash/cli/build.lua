local arguments = require "cuhash.cli.arguments"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"
local output = require "cuhash.cli.output"

local build = { summary = "Build a table file from coordinates, points or table files." }

-- Rows are inserted in batches of about this many, so memory follows the distinct keys.
build.batch_row_count = 1 << 24

---@param parser table
function build.add_arguments(parser)
  parser:argument("file", "The files, whose rows are numbered consecutively."):args "+"
  parser:option("-o --output", "The file to write, such as index.bpk or city.tiles."):count(1)
  arguments.add_grid_options(parser, "Treat the rows as points, and use their voxels of this size as keys.")
  parser:flag("--coords", "The rows are integer coordinates already, on the grid of --size or of a table.")
  parser:flag("--batched", "The first column is a batch number.")
  parser:flag("--tiled", "Build a tiled table, which may exceed memory. Implied by .tiles.")
  parser:flag("--mpi", "Under mpiexec, divide the files among the ranks. Implies --tiled.")
  arguments.add_memory_option(parser)
  arguments.add_read_options(parser)
end

---One table file, or consecutive files of coordinates or points.
---@class cli.Segment
---@field paths string[]
---@field is_table boolean

---Splits the inputs into segments, and finds the grid and the batch column that they share.
---@param args table
---@return cli.Segment[]
---@return cuhash.BuildOptions table_options
local function inspect_inputs(args)
  local segments, first_table, first_grid, has_points = {}, nil, nil, false
  for _, path in ipairs(args.file) do
    local index <close> = files.open_table_file(path, args)
    if index or #segments == 0 or segments[#segments].is_table then
      segments[#segments + 1] = { paths = {}, is_table = index ~= nil }
    end
    table.insert(segments[#segments].paths, path)
    has_points = has_points or not index
    if index then
      local input = { path = path, stats = index:stats() }
      first_table, first_grid = first_table or input, first_grid or input.stats.size and input
      grid.check_agreement(path, input.stats, args)
      if first_grid then grid.check_agreement(path, input.stats, first_grid.stats, first_grid.path) end
      if input.stats.batched ~= first_table.stats.batched and not args.batched then
        error(("only one of %s and %s is batched"):format(first_table.path, path), 0)
      end
    end
  end
  -- Reading compares only the files of one segment on one rank.
  if #segments > 1 or args.mpi then files.check_crs(args.file, args) end
  if args.columns and not has_points then console.raise_usage_error "--columns does not apply to a table" end
  local options = grid.resolve(args, first_grid and first_grid.stats)
  options.batched = args.batched or first_table and first_table.stats.batched
  return segments, options
end

---Takes ownership of `keys`.
---@alias cli.AddKeys fun(keys: cuhash.Buffer, rows?: cuhash.Buffer)

---Assigns a row number to every row of every file. A non-finite point has no key: it repeats an
---earlier key, which changes no query result, or is skipped if none precedes it in its chunk.
---@param paths string[]
---@param args table
---@param options cuhash.BuildOptions
---@param add_keys cli.AddKeys
---@param skip_rows fun(count: integer)
local function read_keys(paths, args, options, add_keys, skip_rows)
  files.for_each_chunk(paths, args, function(values)
    local keys, finite_mask, first_finite_row =
      grid.compute_keys(values, grid.select_for_file(values, options, args))
    if not finite_mask then return add_keys(keys) end
    skip_rows(first_finite_row and first_finite_row - 1 or #keys)
    if first_finite_row then add_keys(keys:slice(first_finite_row)) end
    keys:close()
  end)
end

---@param keys cuhash.Buffer
---@param earlier_keys cuhash.Buffer
local function check_dims(keys, earlier_keys)
  local dims, expected_dims = keys:shape()[2], earlier_keys:shape()[2]
  if dims ~= expected_dims then
    error(("%d columns found, but earlier files have %d"):format(dims, expected_dims), 0)
  end
end

---@param paths string[]
---@param args table
---@param options cuhash.BuildOptions
---@return cuhash.Table
function build.build_from_points(paths, args, options)
  local parts, pending_row_count, skipped_row_count, first_key, index = {}, 0, 0, nil, nil
  local function insert_parts()
    local keys <close> = parts[2] and cuhash.concat(parts) or parts[1] or cuhash.zeros(0)
    for _, part in ipairs(parts[2] and parts or {}) do part:close() end
    parts, pending_row_count = {}, 0
    if not index and skipped_row_count > 0 then index = cuhash.restore({}, {}, skipped_row_count, options) end
    index = index and index:insert(keys) or cuhash.build(keys, options)
  end
  local function add_keys(keys)
    if #keys == 0 then return end
    first_key = first_key or keys:gather { 1 }
    check_dims(keys, first_key)
    if pending_row_count >= build.batch_row_count then insert_parts() end
    parts[#parts + 1], pending_row_count = keys, pending_row_count + #keys
  end
  local function skip_rows(row_count)
    if first_key then return add_keys(first_key:gather(cuhash.zeros(row_count) + 1)) end
    skipped_row_count = skipped_row_count + row_count
  end
  read_keys(paths, args, options, add_keys, skip_rows)
  console.set_progress "building the table"
  insert_parts()
  return assert(index)
end

---Keys keep their rows, offset by the rows of earlier segments.
---@param segments cli.Segment[]
---@param args table
---@param options cuhash.BuildOptions
---@return cuhash.Table
local function build_from_segments(segments, args, options)
  if #segments == 1 and not segments[1].is_table then
    return build.build_from_points(segments[1].paths, args, options)
  end
  local key_parts, row_parts, row_count = {}, {}, 0
  for _, segment in ipairs(segments) do
    local index <close> = segment.is_table and assert(files.open_table_file(segment.paths[1], args))
      or build.build_from_points(segment.paths, args, options)
    local keys, rows = index:keys()
    if index:dims() > 0 then
      files.call_with_path(segment.paths[1], check_dims, keys, key_parts[1] or keys)
      key_parts[#key_parts + 1], row_parts[#row_parts + 1] = keys, rows + row_count
    end
    row_count = row_count + index:stats().rows
  end
  if #key_parts == 0 then return cuhash.restore({}, {}, row_count, options) end
  local groups <close> = cuhash.unique(cuhash.concat(key_parts))
  return cuhash.restore(groups.coords, groups:reduce(cuhash.concat(row_parts), "first"), row_count, options)
end

---@param path string
---@param args table
---@param add_keys cli.AddKeys
---@param skip_rows fun(count: integer)
local function read_table_keys(path, args, add_keys, skip_rows)
  local index <close> = assert(files.open_table_file(path, args))
  local keys, rows <close> = index:keys()
  add_keys(keys, rows)
  skip_rows(index:stats().rows - (#rows > 0 and rows[#rows] or 0))
end

---Passes on the keys of all segments in order. `rows` count from 1 after the rows passed before.
---@param segments cli.Segment[]
---@param args table
---@param options cuhash.BuildOptions
---@param add_keys cli.AddKeys
---@param skip_rows fun(count: integer)
local function read_segments(segments, args, options, add_keys, skip_rows)
  for _, segment in ipairs(segments) do
    if segment.is_table then
      files.call_with_path(segment.paths[1], read_table_keys, segment.paths[1], args, add_keys, skip_rows)
    else
      read_keys(segment.paths, args, options, add_keys, skip_rows)
    end
  end
end

---@param segments cli.Segment[]
---@param args table
---@param options cuhash.BuildOptions
---@return table stats
local function write_tiled(segments, args, options)
  local writer <close> = assert(cuhash.tiled.create(args.output, {
    size = options.size,
    origin = options.origin,
    batched = options.batched,
    memory = args.memory,
    progress = function(done, total)
      console.set_progress("writing " .. args.output, done / math.max(total, 1))
    end,
  }))
  local function add_keys(keys, rows)
    writer:append(keys, { rows = rows and rows:astype "i64" + #writer })
    keys:close()
  end
  read_segments(segments, args, options, add_keys, function(row_count) writer:skip(row_count) end)
  console.set_progress("writing " .. args.output)
  assert(writer:finish())
  local tiled <close> = assert(cuhash.tiled.open(args.output))
  return tiled:stats()
end

---@param segments cli.Segment[]
---@param args table
---@param options cuhash.BuildOptions
---@return table stats
local function write_plain(segments, args, options)
  local index <close> = build_from_segments(segments, args, options)
  local stats = index:stats()
  console.set_progress("writing " .. args.output)
  assert(index:save(args.output))
  return stats
end

---@param args table
---@param host cli.Host
function build.run(args, host)
  local is_tiled = args.tiled or args.mpi or output.get_extension(args.output) == "tiles"
  if args.memory and not is_tiled then console.raise_usage_error "--memory requires --tiled" end
  if args.batched and args.size and not args.coords then
    console.raise_usage_error "--batched cannot be combined with --size, except with --coords"
  end
  output.check_path(args.output, is_tiled and output.TILED_EXTENSIONS or output.TABLE_EXTENSIONS, args.file,
    host)
  local stats
  if args.mpi then
    stats = require("cuhash.cli.ranks").run(args, host,
      { inspect_inputs = inspect_inputs, read_segments = read_segments })
    if not stats then return end
  else
    local segments, options = inspect_inputs(args)
    stats = (is_tiled and write_tiled or write_plain)(segments, args, options)
  end
  local tile_summary = is_tiled and ", in " .. console.format_count(stats.tiles, "tile") or ""
  console.print_line(("%s from %s%s"):format(console.format_count(stats.keys, "key"),
    console.format_count(stats.rows, "row"), tile_summary))
end

return build
