local arguments = require "cuhash.cli.arguments"
local build = require "cuhash.cli.build"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"
local output = require "cuhash.cli.output"
local writer = require "cuhash.cli.writer"

local query = { summary = "Find the row of each query: from 1, or 0 for a miss." }

local ROWS_PER_WRITE = 1 << 16

---@param parser table
function query.add_arguments(parser)
  parser:argument("table", "A table file, a tiled table, or a file of coordinates or points.")
  parser:argument("queries", "A file of coordinates or points."):args "?"
  parser:option("--key", "One query, such as 12,-3,7, instead of a file. May be repeated.")
    :convert(arguments.parse_numbers):count "*"
  parser:option("-o --output", "The file to write the rows to. The default is to print them.")
  arguments.add_grid_options(parser, "The voxels' size, if the table does not store its grid.")
  parser:flag("--coords", "The queries are integer coordinates, not points to quantise.")
  arguments.add_memory_option(parser)
  arguments.add_read_options(parser)
end

---@param rows cuhash.Buffer
local function print_rows(rows)
  for first_row = 1, #rows, ROWS_PER_WRITE do
    console.print_line(table.concat(rows:slice(first_row, first_row + ROWS_PER_WRITE - 1):totable(), "\n"))
  end
end

---@param args table
---@return cuhash.Table
local function build_table(args)
  -- --coords applies to the queries only.
  local table_args = setmetatable({ coords = false }, { __index = args })
  return build.build_from_points({ args.table }, table_args, grid.resolve(args))
end

---Returns the grid that the queries are quantised on, which is empty if they are keys already.
---@param args table
---@param stats cli.Grid of the table
---@return cli.Grid
local function get_query_grid(args, stats)
  grid.check_agreement(args.table, stats, args)
  local table_grid = grid.resolve(args, stats)
  local query_table <close> = args.queries and files.open_table_file(args.queries, args)
  if query_table then
    grid.check_agreement(args.queries, query_table:stats(), table_grid, stats.size and args.table)
  end
  return query_table and {} or table_grid
end

---The values of --key are keys, unless they are floats or --size is set.
---@param values cuhash.Buffer
---@param query_grid cli.Grid
---@param args table
---@return cli.Grid
local function select_grid_for_keys(values, query_grid, args)
  return not args.coords and (args.size or values:dtype():find "f") and query_grid or {}
end

---@param args table
---@param host cli.Host
function query.run(args, host)
  if (args.queries == nil) == (#args.key == 0) then
    console.raise_usage_error "either a file of queries or --key is required"
  end
  output.check_path(args.output, output.VECTOR_EXTENSIONS, { args.table, args.queries }, host)
  files.check_crs({ args.table, args.queries }, args)
  local index <close> = files.open_table(args.table, args) or build_table(args)
  local query_grid = get_query_grid(args, index:stats())
  local results <close> = args.output and writer.create(args.output)
  local query_count, hit_count = 0, 0
  local function query_chunk(values, _, input)
    local select_grid = args.queries and grid.select_for_file or select_grid_for_keys
    local keys <close>, finite_mask = grid.compute_keys(values, select_grid(values, query_grid, args))
    local rows <close> = finite_mask and index:query(keys) * finite_mask or index:query(keys)
    query_count, hit_count = query_count + #rows, hit_count + rows:count()
    if results then results:append(rows, {}, { row_count = input.row_count }) else print_rows(rows) end
  end
  if args.queries then
    files.for_each_chunk({ args.queries }, args, query_chunk)
  else
    files.call_with_path("--key", function() query_chunk(cuhash.buffer(args.key), nil, {}) end)
  end
  if not results then return end
  if query_count == 0 then results:append(cuhash.zeros(0), {}, {}) end
  results:finish()
  console.print_line(("%s of %s"):format(console.format_count(hit_count, "hit"),
    console.format_count(query_count, "query", "queries")))
end

return query
