local arguments = require "cuhash.cli.arguments"
local box = require "cuhash.cli.box"
local console = require "cuhash.cli.console"
local files = require "cuhash.cli.files"
local output = require "cuhash.cli.output"
local writer = require "cuhash.cli.writer"

local merge = { summary = "Concatenate point files, with their fields, into one." }

---Adds the options that `merge.copy_points` reads.
---@param parser table
function merge.add_copy_options(parser)
  parser:option("--dtype", "The output type of the positions, such as f32.")
  box.add_option(parser)
  arguments.add_field_options(parser)
  arguments.add_read_options(parser)
end

---@param parser table
function merge.add_arguments(parser)
  parser:argument("file", "The points, which must have the same fields and CRS."):args "+"
  parser:option("-o --output", output.POINT_HELP .. "."):count(1)
  merge.add_copy_options(parser)
end

---Streams the rows of `paths` that are within --box to `output_path`, and prints their count.
---@param paths string[]
---@param output_path string
---@param args table
function merge.copy_points(paths, output_path, args)
  local destination <close>, face_count = writer.create(output_path), nil
  local function copy_chunk(chunk, chunk_fields, input)
    local values <close>, fields = box.crop(chunk, chunk_fields, args.box)
    destination:append(values, fields, args.box and { header = input.header } or input)
    files.close_fields(fields)
    face_count = input.face_count
  end
  files.for_each_chunk(paths, args, copy_chunk,
    { fields = arguments.get_requested_fields(args), is_one_cloud = true })
  destination:finish()
  if face_count then
    console.print_warning(("%s has only the vertices; omitted: %s"):format(output_path,
      console.format_count(face_count, "face")))
  end
  console.print_line(console.format_count(destination.row_count, "row"))
end

---@param args table
---@param host cli.Host
function merge.run(args, host)
  output.check_path(args.output, output.POINT_EXTENSIONS, args.file, host)
  merge.copy_points(args.file, args.output, args)
end

return merge
