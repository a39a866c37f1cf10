local arguments = require "cuhash.cli.arguments"
local console = require "cuhash.cli.console"
local crs = require "cuhash.cli.crs"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"
local internal = require "cuhash.internal" ---@type cuhash.Internal

local info = { summary = "Describe point files, packs, table files and tiled tables." }

local NUMBER_FORMATS = { f64 = "%.12g", f32 = "%.7g", f16 = "%.7g", bf16 = "%.7g", u64 = "%u" }

---@param parser table
function info.add_arguments(parser)
  parser:argument("file", "The files to describe."):args "+"
  arguments.add_grid_options(parser, "Also count the voxels of this size.")
  arguments.add_read_options(parser)
end

---@param label string
---@param format string
---@param ... any
local function print_property(label, format, ...)
  console.print_line(internal.escape_text(("  %-11s "):format(label) .. format:format(...)))
end

---@param values number[]
---@param dtype cuhash.Dtype
---@return string
local function format_numbers(values, dtype)
  local format, texts = NUMBER_FORMATS[dtype] or "%d", {}
  for i = 1, math.min(#values, 12) do texts[i] = format:format(values[i]) end
  return table.concat(texts, " ") .. (#values > #texts and " ..." or "")
end

---@param array table with a `dtype` and a `shape`
---@return string
local function format_type(array)
  return ("%s [%s]"):format(array.dtype, table.concat(array.shape, " x "))
end

---The type, shape and per-column bounds of an array, accumulated over its chunks.
---@class cli.Summary
---@field dtype cuhash.Dtype
---@field shape integer[]
---@field min number[]
---@field max number[]

---@param summary cli.Summary?
---@param chunk cuhash.Buffer
---@return cli.Summary
local function update_summary(summary, chunk)
  local min, max = chunk:bounds()
  if not summary then
    return { dtype = chunk:dtype(), shape = chunk:shape(), min = min, max = max }
  end
  summary.shape[1] = summary.shape[1] + #chunk
  local is_less = summary.dtype == "u64" and math.ult or function(a, b) return a < b end
  for i, value in ipairs(min) do
    -- A column of NaNs has NaN bounds, which any number replaces.
    local was_nan = summary.min[i] ~= summary.min[i]
    if was_nan or is_less(value, summary.min[i]) then summary.min[i] = value end
    if was_nan or is_less(summary.max[i], max[i]) then summary.max[i] = max[i] end
  end
  return summary
end

---@param values cuhash.Buffer
---@return integer
local function count_non_finite_rows(values)
  if not values:dtype():find "f" or values:sum() * 0 == 0 then return 0 end
  local shape = values:shape()
  if #shape ~= 2 then return (values * 0):ne(0):count() end
  local total = values:columns { 1 } * 0
  for column = 2, shape[2] do total = total + values:columns { column } * 0 end
  return total:ne(0):count()
end

---@param summary cli.Summary
---@param fields table<string, cli.Summary>
---@param header cuhash.Header
local function print_points(summary, fields, header)
  if #summary.min > 0 then
    print_property("min", "%s", format_numbers(summary.min, summary.dtype))
    print_property("max", "%s", format_numbers(summary.max, summary.dtype))
  end
  if header.crs then print_property("crs", "%s", crs.format_summary(header.crs)) end
  for _, name in ipairs(header.field_order or {}) do
    local field = fields[name]
    print_property("field", "%s: %s, %s to %s", name, field.dtype, format_numbers(field.min, field.dtype),
      format_numbers(field.max, field.dtype))
  end
end

---@param path string
---@param args table
local function describe_points(path, args)
  local summary, fields, non_finite_count, header = nil, {}, 0, {}
  local merger <close> = cuhash.create_merger()
  local function process_chunk(values, chunk_fields, input)
    header = input.header
    summary = update_summary(summary, values)
    non_finite_count = non_finite_count + count_non_finite_rows(values)
    for name, field in pairs(chunk_fields) do fields[name] = update_summary(fields[name], field) end
    if not args.size then return end
    grid.check_axes(values, args, args)
    local voxels <close> = cuhash.voxelize(values, args.size, { origin = args.origin })
    merger:append(voxels, {})
  end
  files.for_each_chunk({ path }, args, process_chunk, { fields = true, is_one_cloud = true })
  assert(summary)
  console.print_line(internal.escape_text(path))
  print_property("rows", "%d", summary.shape[1] or 1)
  print_property("type", "%s", format_type(summary))
  if non_finite_count > 0 then print_property("not finite", "%d", non_finite_count) end
  if args.size then print_property("voxels", "%d", #merger:finish()) end
  print_points(summary, fields, header)
end

---@param stats table
---@return string
local function format_table_stats(stats)
  local grid_summary = stats.size
    and (", size %s, origin %s"):format(grid.format_values(stats.size), grid.format_values(stats.origin))
  return ("%s of %s, %d-D%s%s"):format(console.format_count(stats.keys, "key"),
    console.format_count(stats.rows, "row"), stats.dims, stats.batched and ", batched" or "",
    grid_summary or "")
end

---@param stats cuhash.MapStats
---@return string
local function format_map_stats(stats)
  return ("%s, %d-D%s; fields: %s"):format(console.format_count(stats.keys, "key"), stats.dims,
    stats.batched and ", batched" or "", table.concat(files.get_sorted_names(stats.fields), ", "))
end

---Reads a table from the already open `pack`, because each open parses all entry names.
---@param pack cuhash.Pack
---@param path string
---@param name string
---@return any
local function open_table(pack, path, name)
  -- A tensor of the same name would shadow the table from `get`.
  if pack:info(name) then return assert(cuhash.open(path, { name = name })) end
  return assert(pack:get(name))
end

---@param path string
local function describe_pack(path)
  local pack <close> = assert(cuhash.pack.open(path))
  local metadata, summaries = pack:metadata(), {}
  for i, name in ipairs(pack:tables()) do
    console.set_progress("checking " .. path)
    local index <close> = open_table(pack, path, name)
    summaries[i] = name .. ": " .. format_table_stats(index:stats())
  end
  local map_summaries = {}
  for i, name in ipairs(pack:maps()) do
    local map <close> = open_table(pack, path, name)
    map_summaries[i] = name .. ": " .. format_map_stats(map:stats())
  end
  console.print_line(internal.escape_text(path))
  print_property("pack", "%s", console.format_count(#pack:names(), "tensor"))
  for _, summary in ipairs(summaries) do print_property("table", "%s", summary) end
  for _, summary in ipairs(map_summaries) do print_property("map", "%s", summary) end
  for _, name in ipairs(pack:names()) do
    local tensor, id, is_stored = assert(pack:info(name)), pack:id(name)
    print_property("tensor", "%s: %s, %s%s", name, tensor.dtype and format_type(tensor) or "not interpreted",
      console.format_count(tensor.bytes, "byte"), is_stored and (", id 0x%x"):format(id) or "")
  end
  for _, key in ipairs(files.get_sorted_names(metadata)) do
    print_property("metadata", "%s: %s", key, metadata[key])
  end
end

---@param path string
local function describe_tiled(path)
  local tiled <close> = assert(cuhash.tiled.open(path))
  local stats = tiled:stats()
  console.print_line(internal.escape_text(path))
  print_property("table", "%s", format_table_stats(stats))
  print_property("tiles", "%d", stats.tiles)
end

---Continues after an invalid file. The last error is raised, and the earlier ones are printed.
---@param args table
function info.run(args)
  grid.check_options(args)
  local describers, last_error = { pack = describe_pack, tiled = describe_tiled }, nil
  for _, path in ipairs(args.file) do
    local ok, err = pcall(describers[files.detect_kind(path)] or describe_points, path, args)
    if not ok then
      if last_error then console.print_error(last_error) end
      last_error = err
    end
  end
  if last_error then error(last_error, 0) end
end

return info
