-- The options that several commands share, and the converters of their values for argparse.
local arguments = {}

---@param text string
---@return integer?
---@return string? message
function arguments.parse_positive_integer(text)
  local number = math.tointeger(tonumber(text))
  if number and number > 0 then return number end
  return nil, ("a positive integer expected, got '%s'"):format(text)
end

---@param text string
---@return (number|string)[] items the comma-separated items, converted to numbers where possible
function arguments.parse_list(text)
  local items = {}
  for item in text:gmatch "[^,]*" do items[#items + 1] = tonumber(item) or item end
  return items
end

---@param text string
---@return number[]?
---@return string? message
function arguments.parse_numbers(text)
  local items = arguments.parse_list(text)
  for _, item in ipairs(items) do
    if type(item) ~= "number" then
      return nil, ("comma-separated numbers expected, got '%s'"):format(text)
    end
  end
  return items
end

---@param parser table
function arguments.add_read_options(parser)
  parser:group("Reading",
    parser:option("--format", "An extension such as ply, to override the file's own."),
    parser:option("--columns", "The columns to read, such as x,y,z or 1,2,3.")
      :convert(arguments.parse_list),
    parser:option("--width", "Values in each row of a .bin scan: 4 for KITTI, 5 for nuScenes.")
      :convert(arguments.parse_positive_integer),
    parser:option("--decimal", "The decimal separator of a text file, if it is ambiguous.")
      :choices { ".", "," },
    parser:option("--name", "The tensor or table of a pack that has several."))
end

---@param parser table
---@param purpose string the start of the help text of --size
---@return table size the option
function arguments.add_grid_options(parser, purpose)
  ---@param text string
  local function parse_per_axis(text)
    local numbers, message = arguments.parse_numbers(text)
    return numbers and (#numbers == 1 and numbers[1] or numbers), message
  end
  local size = parser:option("-s --size", purpose .. " One number, or one for each axis: 1,1,0.5.")
  parser:option("--origin", "A corner of the voxel grid. The default is zero."):convert(parse_per_axis)
  return size:convert(parse_per_axis)
end

---@param parser table
function arguments.add_field_options(parser)
  parser:mutex(
    parser:option("--fields", "The fields to keep, such as red,green,blue. The default is all.")
      :convert(arguments.parse_list),
    parser:flag("--no-fields", "Keep only the positions."))
end

---@param parser table
function arguments.add_memory_option(parser)
  parser:option("--memory", "A tiled table's memory budget, such as 2GB."):convert(function(text)
    return math.tointeger(tonumber(text)) or text
  end)
end

---@param args table
---@return "all"|table fields as for cuhash.load
function arguments.get_requested_fields(args) return args.fields or args.no_fields and {} or "all" end

return arguments
