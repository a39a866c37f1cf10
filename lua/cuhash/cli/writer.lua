-- Writes a command's output in chunks, in any format.
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local output = require "cuhash.cli.output"

local writer = {}

---@class cli.Writer
---@field path string
---@field row_count integer the rows appended so far
---@field stream? cuhash.Writer
---@field field_names? string[] the fields that the format stores; nil until the first chunk
---@field value_parts? cuhash.Buffer[] only for a pack or a scalar, which cannot be written in chunks
---@field field_parts table<string, cuhash.Buffer[]>
local Writer = {}
Writer.__index = Writer

---@param path string
---@return cli.Writer
function writer.create(path)
  local value_parts = output.get_extension(path) == "bpk" and {} or nil
  return setmetatable({ path = path, row_count = 0, value_parts = value_parts, field_parts = {} }, Writer)
end

---@param self cli.Writer
---@param values cuhash.Buffer
---@param fields table<string, cuhash.Buffer>
---@param input cli.Input
local function append_to_stream(self, values, fields, input)
  if not self.stream then
    local header
    self.field_names, header = output.select_fields(self.path, fields, input.header)
    self.stream = assert(cuhash.create_writer(self.path, { header = header, row_count = input.row_count }))
  end
  local options = { fields = output.pick_fields(fields, self.field_names) }
  self.stream:append(output.reshape_empty(self.path, values), options)
end

---The caller keeps ownership of the buffers.
---@param values cuhash.Buffer
---@param fields table<string, cuhash.Buffer>
---@param input cli.Input the output's header and, if it is known, its total row count
function Writer:append(values, fields, input)
  self.row_count = self.row_count + #values
  if #values:shape() == 0 then self.value_parts = self.value_parts or {} end
  if not self.value_parts then
    local ok, err = pcall(files.call_with_path, self.path, append_to_stream, self, values, fields, input)
    if not ok then console.raise_located_error(err) end
    return
  end
  self.header = input.header
  table.insert(self.value_parts, values:reshape(values:shape()))
  for name, field in pairs(fields) do
    self.field_parts[name] = self.field_parts[name] or {}
    table.insert(self.field_parts[name], field:slice(1))
  end
end

---@param parts cuhash.Buffer[] closed, unless the only one is the result
---@return cuhash.Buffer
local function concat_parts(parts)
  if #parts == 1 then return parts[1] end
  local result = cuhash.concat(parts)
  for _, part in ipairs(parts) do part:close() end
  return result
end

---Replaces the destination. At least one chunk, which may be empty, must have been appended.
function Writer:finish()
  if self.value_parts then
    local fields = {}
    for name, parts in pairs(self.field_parts) do fields[name] = concat_parts(parts) end
    return files.save(self.path, concat_parts(self.value_parts), fields, self.header)
  end
  console.set_progress("writing " .. self.path)
  assert(files.call_with_path(self.path, self.stream.finish, self.stream))
end

function Writer:__close()
  if self.stream then self.stream:close() end
end

return writer
