-- File input and output for the commands.
local console = require "cuhash.cli.console"
local crs = require "cuhash.cli.crs"
local cuhash = require "cuhash"
local headers = require "cuhash.cli.headers"
local internal = require "cuhash.internal" ---@type cuhash.Internal
local output = require "cuhash.cli.output"
local schema = require "cuhash.cli.schema"

local files = {}

local MAGIC = { pack = "NRUB", tiled = "CUHTILES" }
local IS_MESH_FORMAT = { obj = true, stl = true, gltf = true, glb = true }
local READ_OPTION_NAMES = { "format", "columns", "width", "decimal", "name", "dtype" }

---Rewrites the Lua option names in a reader's error message as command-line options.
---@param message string
---@return string
local function translate_option_names(message)
  for _, name in ipairs(READ_OPTION_NAMES) do
    message = message:gsub("the option " .. name, "--" .. name)
      :gsub(" " .. name .. " = ", " --" .. name .. " ")
  end
  return (message:gsub("the option fields", "--fields or --no-fields")
    :gsub("pass other columns as fields", "select the axes with --columns, such as --columns 1,2,3"))
end

---Calls `action`, and prefixes `path` to any error message that does not contain it.
---@param path string
---@param action function
---@param ... any
---@return any ...
function files.call_with_path(path, action, ...)
  local results = table.pack(pcall(action, ...))
  if results[1] then return table.unpack(results, 2, results.n) end
  if console.is_located_error(results[2]) then error(results[2]) end
  local message = translate_option_names(console.format_error(results[2]))
  local has_path = internal.escape_text(message):find(internal.escape_text(path), 1, true)
  error(has_path and message or path .. ": " .. message, 0)
end

---@param path string
---@return "pack"|"tiled"|nil kind nil for points, and for a file that cannot be read
function files.detect_kind(path)
  -- Opening it as a pack first prevents io.open from blocking on a FIFO.
  local pack <close>, message = cuhash.pack.open(path)
  if pack then return "pack" end
  if message and message:find "not a regular file$" then return nil end
  local file <close> = io.open(path, "rb")
  local header = file and file:read(8) or ""
  for kind, magic in pairs(MAGIC) do
    if header:sub(1, #magic) == magic then return kind end
  end
  return path:lower():find "%.tiles$" and "tiled" or nil
end

---Tests whether `path` contains a table of either kind, as opposed to points.
---@param path string
---@param args table
---@return boolean
function files.has_table(path, args)
  local kind = files.detect_kind(path)
  if kind ~= "pack" then return kind == "tiled" end
  local pack <close> = assert(cuhash.pack.open(path))
  return #pack:tables() + #pack:maps() > 0 and not (args.name and pack:info(args.name))
end

---Opens the table in `path`, or returns nil if the file contains points.
---@param path string
---@param args table
---@return any
function files.open_table(path, args)
  console.set_progress("opening " .. path)
  if not files.has_table(path, args) then return nil end
  if files.detect_kind(path) == "tiled" then
    return assert(cuhash.tiled.open(path, { memory = args.memory }))
  end
  return assert(cuhash.open(path, { name = args.name }))
end

---As open_table, but raises for a tiled table, whose keys cannot be listed by ascending row.
---@param path string
---@param args table
---@return cuhash.Table?
function files.open_table_file(path, args)
  if files.detect_kind(path) == "tiled" then
    error(path .. ": a tiled table can only be queried, described or viewed", 0)
  end
  return files.open_table(path, args)
end

---@param path string
---@param args table
---@param fields? boolean|"all"|table
---@return table
local function get_load_options(path, args, fields)
  return {
    format = args.format,
    columns = args.columns,
    width = args.width,
    decimal = args.decimal,
    name = args.name and files.detect_kind(path) == "pack" and args.name or nil,
    dtype = args.dtype,
    -- An empty list requests the header alone.
    fields = fields or {},
  }
end

---Loads a whole file. `files.save` takes the results.
---@param path string
---@param args table
---@param fields? boolean|"all"|table
---@return cuhash.Buffer values
---@return table<string, cuhash.Buffer> fields
---@return cuhash.Header header
function files.load(path, args, fields)
  console.set_progress("reading " .. path)
  local options = get_load_options(path, args, fields)
  local values, loaded_fields, header = files.call_with_path(path, cuhash.load, path, options)
  if not values then error(translate_option_names(loaded_fields), 0) end
  if args.dtype then headers.remove_position_dtype(header, loaded_fields) end
  return values, loaded_fields, header
end

---Loads a whole mesh. `files.save` takes the results.
---@param path string
---@param args table
---@param fields? boolean|"all"|table
---@return cuhash.Buffer vertices
---@return table<string, cuhash.Buffer> fields
---@return cuhash.Header header
---@return cuhash.Buffer faces
function files.load_mesh(path, args, fields)
  console.set_progress("reading " .. path)
  local options = { format = args.format, decimal = args.decimal, dtype = args.dtype, fields = fields or {} }
  local vertices, faces, loaded_fields, header = files.call_with_path(path, cuhash.load_mesh, path, options)
  if not vertices then error(translate_option_names(faces), 0) end
  if args.dtype then headers.remove_position_dtype(header, loaded_fields) end
  return vertices, loaded_fields, header, faces
end

---@param fields table<string, cuhash.Buffer>
function files.close_fields(fields)
  for _, field in pairs(fields) do field:close() end
end

---What `for_each_chunk` knows about its files.
---@class cli.Input
---@field header? cuhash.Header with is_one_cloud, that of an output with the rows of all files
---@field row_count? integer of all files
---@field face_count? integer of the meshes that have been read; nil if there are none

---@class cli.ChunkOptions
---@field fields? boolean|"all"|table as for cuhash.load
---@field is_one_cloud? boolean all chunks get the same fields and types, and there is at least one

---@param path string
---@param args table
---@param fields? boolean|"all"|table
---@param rows_per_chunk? integer
---@return cuhash.Chunks
local function open_chunks(path, args, fields, rows_per_chunk)
  local options = get_load_options(path, args, fields)
  options.rows = rows_per_chunk
  return (files.call_with_path(path, cuhash.chunks, path, options))
end

---@param path string
---@param args table
---@return string format in lower case, without a dot
local function get_format(path, args)
  return ((args.format or output.get_extension(path)):lower():gsub("^%.", ""))
end

---@param path string
---@param args table
---@return cuhash.Header
local function read_header(path, args)
  local chunks <close> = open_chunks(path, args, nil, 1)
  return select(3, files.call_with_path(path, function() return chunks() end))
    or select(3, files.load(path, args))
end

---Tests whether `path` is a PLY file with faces, or has a format that is meant for meshes.
---@param path string
---@param args table
---@return boolean
function files.is_mesh(path, args)
  local format = get_format(path, args)
  return IS_MESH_FORMAT[format] or format == "ply" and read_header(path, args).face_count ~= nil
end

---Raises if the coordinate reference systems of the point files among `paths` conflict.
---@param paths string[]
---@param args table
---@return string? crs nil if no file has one
function files.check_crs(paths, args)
  local sources = {}
  for _, path in ipairs(paths) do
    -- No other format has a CRS, and opening a text file scans all of it.
    if get_format(path, args):find "^la[sz]$" and not files.detect_kind(path) then
      local header = read_header(path, args)
      if header.crs then sources[#sources + 1] = { path = path, crs = header.crs } end
    end
  end
  return crs.combine(sources)
end

---Opens every file, so that an invalid one fails before any is processed.
---@param paths string[]
---@param args table
---@param options cli.ChunkOptions
---@return number[] fractions each file's fraction of the total size
---@return cli.Input input empty for a single file
---@return cli.Schema? schema if the chunks may need conversion
local function inspect_files(paths, args, options)
  if #paths == 1 then return { 1 }, {} end
  local common_crs = files.check_crs(paths, args)
  local fractions, total_bytes, row_count, file_headers, common_schema = {}, 1, 0, {}, nil
  for i, path in ipairs(paths) do
    console.set_progress("opening " .. path)
    local chunks <close> = open_chunks(path, args, options.fields, 1)
    row_count = row_count + chunks:rows()
    if options.is_one_cloud and chunks:rows() > 0 then
      local values, fields, header = files.call_with_path(path, function() return chunks() end)
      common_schema = schema.add_file(common_schema, path, values, fields, header)
      file_headers[#file_headers + 1] = header
    end
    local file <close> = assert(io.open(path, "rb"))
    fractions[i] = file:seek "end"
    total_bytes = total_bytes + fractions[i]
  end
  for i, size in ipairs(fractions) do fractions[i] = size / total_bytes end
  local header = file_headers[1] and headers.combine(file_headers, common_crs)
  return fractions, { header = header, row_count = row_count }, common_schema
end

---Calls `action` with each chunk of each file, and shows the fraction of bytes read as progress. The
---chunk's buffers are closed when `action` returns.
---@param paths string[]
---@param args table
---@param action fun(values: cuhash.Buffer, fields: table<string, cuhash.Buffer>, input: cli.Input)
---@param options? cli.ChunkOptions
function files.for_each_chunk(paths, args, action, options)
  options = options or {}
  local fractions, input, common_schema = inspect_files(paths, args, options)
  local completed_fraction, has_rows = 0, false
  for i, path in ipairs(paths) do
    console.set_progress("reading " .. path, completed_fraction)
    local chunks <close>, first_row = open_chunks(path, args, options.fields), 1
    input.row_count = input.row_count or chunks:rows()
    while true do
      local loaded_values, fields, header = files.call_with_path(path, function() return chunks() end)
      if not loaded_values then break end
      local values <close> = common_schema and schema.convert_chunk(common_schema, loaded_values, fields)
        or loaded_values
      input.header = input.header or header
      if first_row == 1 and header.face_count then
        input.face_count = (input.face_count or 0) + header.face_count
      end
      if args.dtype then headers.remove_position_dtype(input.header, fields) end
      -- Row numbers in error messages are relative to the chunk.
      local location = first_row == 1 and path or ("%s, counting from its row %d"):format(path, first_row)
      first_row, has_rows = first_row + #values, true
      files.call_with_path(location, action, values, fields, input)
      files.close_fields(fields)
      console.set_progress("reading " .. path, completed_fraction + fractions[i] * chunks:progress())
    end
    completed_fraction = completed_fraction + fractions[i]
  end
  if options.is_one_cloud and not has_rows then
    local values, fields, header = files.load(paths[1], args, options.fields)
    input.header = header
    files.call_with_path(paths[1], action, values, fields, input)
  end
end

---@param fields table<string, any>
---@return string[]
function files.get_sorted_names(fields)
  local names = {}
  for name in pairs(fields) do names[#names + 1] = name end
  table.sort(names, function(a, b) return tostring(a) < tostring(b) end)
  return names
end

---@param path string
---@param values cuhash.Buffer
---@param fields? table<string, cuhash.Buffer>
---@param header? cuhash.Header
---@param faces? cuhash.Buffer
function files.save(path, values, fields, header, faces)
  local names, output_header = output.select_fields(path, fields or {}, header)
  console.set_progress("writing " .. path)
  local options = { fields = output.pick_fields(fields or {}, names), header = output_header, faces = faces }
  assert(files.call_with_path(path, values.save, output.reshape_empty(path, values), path, options))
end

return files
