-- Checks a command's output path before any work, and selects the fields that its format stores.
local colors = require "cuhash.colors"
local console = require "cuhash.cli.console"
local internal = require "cuhash.internal" ---@type cuhash.Internal

local output = {}

-- The extensions of each kind of output. "" is a path without one, such as /dev/stdout.
output.POINT_EXTENSIONS =
  { "npy", "bpk", "csv", "tsv", "txt", "asc", "xyz", "pts", "ply", "pcd", "las", "laz", "obj" }
output.MESH_EXTENSIONS = { "ply", "obj", "stl" }
output.VECTOR_EXTENSIONS = { "npy", "bpk", "csv", "tsv", "txt", "asc" }
output.TABLE_EXTENSIONS = { "bpk", "tiles", "" }
output.TILED_EXTENSIONS = { "tiles", "" }
output.PICTURE_EXTENSIONS = { "png", "" }

output.POINT_HELP = "The file to write: ." .. table.concat(output.POINT_EXTENSIONS, ", .")

---@param path string
---@return string extension in lower case, without the dot
function output.get_extension(path) return (path:match "%.([^./]*)$" or ""):lower() end

---@param path string
---@param extensions string[]
---@return boolean
function output.has_extension(path, extensions)
  for _, extension in ipairs(extensions) do
    if extension == output.get_extension(path) then return true end
  end
  return false
end

---Raises if `path` is one of the inputs under any name, or has none of `extensions`.
---@param path? string
---@param extensions string[]
---@param input_paths string[]
---@param host cli.Host
function output.check_path(path, extensions, input_paths, host)
  if not path then return end
  for _, input_path in ipairs(input_paths) do
    if host.is_same_file(path, input_path) then
      local alias = input_path == path and "" or ", " .. path
      console.raise_usage_error(("%s is both an input and the output%s"):format(input_path, alias))
    end
  end
  if output.has_extension(path, extensions) then return end
  local names = {}
  for _, extension in ipairs(extensions) do
    if extension ~= "" then names[#names + 1] = "." .. extension end
  end
  console.raise_usage_error(("%s: an output with the extension %s expected"):format(path,
    (table.concat(names, ", "):gsub(", ([^,]*)$", " or %1"))))
end

local POSITION_EXTENSIONS = { "xyz", "pts", "ply", "pcd", "las", "laz", "obj", "stl" }

---Gives the 0 x 0 values of an empty text file three columns, if the format of `path` requires them.
---@param path string
---@param values cuhash.Buffer
---@return cuhash.Buffer
function output.reshape_empty(path, values)
  local is_empty = values:shape()[2] == 0 and #values == 0
  return is_empty and output.has_extension(path, POSITION_EXTENSIONS) and values:reshape { 0, 3 } or values
end

---Returns the columns that follow x, y and z in a .pts file: an intensity, and then a colour.
---@param fields table<string, cuhash.Buffer>
---@return string[]? names nil if no field has a name, as in a loaded .pts file
local function list_pts_fields(fields)
  local names, has_named_field = {}, false
  for name in pairs(fields) do
    has_named_field = has_named_field or not tonumber(name)
    if name:lower() == "intensity" then names[1] = name end
  end
  for _, name in ipairs(internal.color_names.find_channels(fields) or {}) do names[#names + 1] = name end
  return has_named_field and names or nil
end

-- What each format that omits fields stores.
local STORED_CONTENTS =
  { npy = "one array", pts = "intensity and colour", obj = "positions and colour", stl = "triangles" }

---Returns the names of the fields that the format of `path` stores, and warns of any others.
---@param path string
---@param fields table<string, cuhash.Buffer>
---@param header? cuhash.Header
---@return string[]? names nil for all
---@return cuhash.Header? header for those fields
function output.select_fields(path, fields, header)
  local extension = output.get_extension(path)
  local color_names = extension == "obj" and colors.find_channels(fields, header) or nil
  local names = STORED_CONTENTS[extension] and (color_names or {}) ---@type string[]?
  if extension == "pts" then names = list_pts_fields(fields) end
  if not names then return nil, header end
  local kept_fields, omitted_names = output.pick_fields(fields, names) or {}, {}
  for name in pairs(fields) do
    if not kept_fields[name] then omitted_names[#omitted_names + 1] = name end
  end
  table.sort(omitted_names)
  if omitted_names[1] then
    console.print_warning(("%s stores only %s; omitted fields: %s"):format(path,
      STORED_CONTENTS[extension], table.concat(omitted_names, ", ")))
  end
  return names, { field_order = names, color_fields = color_names }
end

---@param fields table<string, cuhash.Buffer>
---@param names? string[] nil for all
---@return table<string, cuhash.Buffer>? fields nil if there are none
function output.pick_fields(fields, names)
  local picked = names and {} or fields
  for _, name in ipairs(names or {}) do picked[name] = fields[name] end
  return next(picked) and picked or nil
end

return output
