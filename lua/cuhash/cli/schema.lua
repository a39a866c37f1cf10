-- The fields and types that several point files share, so that their rows can be combined.
local headers = require "cuhash.cli.headers"

local schema = {}

-- Text files get one of these from their values. Other types differ in meaning as well as in range,
-- as 8-bit and 16-bit colours do.
local IS_PROMOTABLE = { i32 = true, i64 = true, f32 = true, f64 = true }

---@class cli.Column
---@field dtype cuhash.Dtype
---@field width integer

---@class cli.Schema
---@field path string the first file
---@field values cli.Column
---@field fields table<string, cli.Column>
---@field time_origin? {path: string, description: string} of the first LAS file, if `fields` has gps_time

---@param buffer cuhash.Buffer
---@return cli.Column
local function describe_column(buffer) return { dtype = buffer:dtype(), width = buffer:shape()[2] or 1 } end

---@param a cuhash.Dtype
---@param b cuhash.Dtype
---@return cuhash.Dtype
local function promote_dtypes(a, b)
  return a == b and a or (a .. b):find "f" and "f64" or "i64"
end

---@param column? cli.Column
---@return string
local function format_column(column)
  if not column then return "absent" end
  return column.width == 1 and column.dtype or ("%d x %s"):format(column.width, column.dtype)
end

---@param common cli.Schema
---@param path string
---@param name string
---@param field? cuhash.Buffer
local function add_field(common, path, name, field)
  local expected, actual = common.fields[name], field and describe_column(field)
  local is_compatible = expected and actual and expected.width == actual.width
    and (expected.dtype == actual.dtype or IS_PROMOTABLE[expected.dtype] and IS_PROMOTABLE[actual.dtype])
  if not is_compatible then
    error(("the field '%s' is %s in %s, but %s in %s; --fields or --no-fields can omit it"):format(name,
      format_column(expected), common.path, format_column(actual), path), 0)
  end
  expected.dtype = promote_dtypes(expected.dtype, assert(actual).dtype)
end

---@param common cli.Schema
---@param path string
---@param header cuhash.Header
local function add_time_origin(common, path, header)
  local description = common.fields.gps_time and headers.describe_time_origin(header)
  if not description then return end
  local expected = common.time_origin or { path = path, description = description }
  if description ~= expected.description then
    error(("the field 'gps_time' is %s in %s, but %s in %s; --fields or --no-fields can omit it"):format(
      expected.description, expected.path, description, path), 0)
  end
  common.time_origin = expected
end

---Extends `common` to the file in `path`, given some of its rows. Raises if they do not match.
---@param common? cli.Schema nil for the first file
---@param path string
---@param values cuhash.Buffer
---@param fields table<string, cuhash.Buffer>
---@param header cuhash.Header
---@return cli.Schema
function schema.add_file(common, path, values, fields, header)
  local column = describe_column(values)
  if not common then
    common = { path = path, values = column, fields = {} }
    for name, field in pairs(fields) do common.fields[name] = describe_column(field) end
    add_time_origin(common, path, header)
    return common
  end
  if column.width ~= common.values.width then
    error(("%s has %d axes, but %s has %d"):format(common.path, common.values.width, path, column.width), 0)
  end
  common.values.dtype = promote_dtypes(common.values.dtype, column.dtype)
  for name in pairs(common.fields) do add_field(common, path, name, fields[name]) end
  for name, field in pairs(fields) do add_field(common, path, name, field) end
  add_time_origin(common, path, header)
  return common
end

---@param buffer cuhash.Buffer closed if it is converted
---@param column cli.Column
---@return cuhash.Buffer
local function convert_buffer(buffer, column)
  if buffer:dtype() == column.dtype then return buffer end
  local _ <close> = buffer
  return buffer:astype(column.dtype)
end

---Converts a chunk to the common types: `fields` in place, and `values` as the result.
---@param common cli.Schema
---@param values cuhash.Buffer
---@param fields table<string, cuhash.Buffer>
---@return cuhash.Buffer
function schema.convert_chunk(common, values, fields)
  for name, field in pairs(fields) do fields[name] = convert_buffer(field, common.fields[name]) end
  return convert_buffer(values, common.values)
end

return schema
