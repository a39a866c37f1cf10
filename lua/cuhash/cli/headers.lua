-- Derives the header of an output from those of its inputs.
local headers = {}

---@param a any a scalar or a list
---@param b any
---@return boolean
local function is_equal(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return a == b end
  for i = 1, math.max(#a, #b) do
    if a[i] ~= b[i] then return false end
  end
  return true
end

---@param list cuhash.Header[]
---@param key string
---@return any value nil unless all headers have the same
local function get_common_value(list, key)
  for _, header in ipairs(list) do
    if not is_equal(header[key], list[1][key]) then return nil end
  end
  return list[1][key]
end

---@param value number
---@param step number
---@return boolean
local function is_multiple(value, step)
  local quotient = value / step
  return math.abs(quotient - (quotient + 0.5) // 1) <= math.abs(quotient) * 1e-14
end

---Returns the finest scale of each axis, if it stores every input exactly from any integer offset.
---@param list cuhash.Header[]
---@return number[]?
local function find_exact_scale(list)
  local scale = { math.huge, math.huge, math.huge }
  for axis = 1, 3 do
    for _, header in ipairs(list) do
      if not header.scale then return nil end
      scale[axis] = math.min(scale[axis], math.abs(header.scale[axis]))
    end
    for _, header in ipairs(list) do
      for _, value in ipairs { 1, header.scale[axis], header.offset[axis] } do
        if not is_multiple(value, scale[axis]) then return nil end
      end
    end
  end
  return scale
end

-- `header.las` starts as a LAS file does, and its records have the header of an extended record, as in
-- src/io/las.h.
local EXTRA_BYTES_ID, RECORD_HEADER_BYTES, DESCRIPTOR_BYTES = string.pack("<c16I2", "LASF_Spec", 4), 60, 192
local TIME_OFFSET_ID, GLOBAL_ENCODING_POSITION = string.pack("<c16I2I8c32", "cuhash time", 0, 2, ""), 7

---Describes the origin of a LAS file's gps_time.
---@param header cuhash.Header
---@return string? description nil for another format
function headers.describe_time_origin(header)
  if not header.las then return nil end
  if header.las:byte(GLOBAL_ENCODING_POSITION) & 1 == 0 then return "GPS week time" end
  local _, id_end = header.las:find(TIME_OFFSET_ID, 1, true)
  local time_offset = id_end and string.unpack("<I2", header.las, id_end + 1) or 1000
  return ("GPS time minus %d x 10^6 s"):format(time_offset)
end

---@param las string
---@return string las without its Extra Bytes records
---@return string encodings each descriptor's type, name, no_data value, scale and offset
local function split_extra_bytes(las)
  local encodings, id_position = {}, las:find(EXTRA_BYTES_ID, 1, true)
  while id_position and id_position - 3 + RECORD_HEADER_BYTES <= #las do
    local size = string.unpack("<I8", las, id_position + #EXTRA_BYTES_ID)
    local first = id_position - 2 + RECORD_HEADER_BYTES
    local descriptors = las:sub(first, first + size - 1)
    for position = 1, #descriptors - DESCRIPTOR_BYTES + 1, DESCRIPTOR_BYTES do
      local type_to_no_data, _, scale_and_offset = string.unpack("xxc62c48c48", descriptors, position)
      encodings[#encodings + 1] = type_to_no_data .. scale_and_offset
    end
    las = las:sub(1, id_position - 3) .. las:sub(first + #descriptors)
    id_position = las:find(EXTRA_BYTES_ID, id_position - 2, true)
  end
  return las, table.concat(encodings)
end

---Returns the records of the first file with `crs`, which include its projection. If the inputs
---encode extra bytes differently, their descriptors are omitted, so that no value is rounded.
---@param list cuhash.Header[]
---@param crs? string
---@return string?
local function combine_las_records(list, crs)
  local las
  for _, header in ipairs(list) do
    if header.crs == crs then las = las or header.las end
  end
  if not las then return nil end
  local other_records, encodings = split_extra_bytes(las)
  for _, header in ipairs(list) do
    if select(2, split_extra_bytes(header.las or "")) ~= encodings then return other_records end
  end
  return las
end

---Keeps what holds for all inputs. The writer derives an omitted scale or offset from the points.
---@param list cuhash.Header[] at least one
---@param crs? string
---@return cuhash.Header
function headers.combine(list, crs)
  local combined = { crs = crs, field_order = list[1].field_order, las = combine_las_records(list, crs) }
  for _, key in ipairs { "scale", "offset", "point_format", "version", "viewpoint", "f32_columns",
    "color_fields" } do
    combined[key] = get_common_value(list, key)
  end
  if not (combined.scale and combined.offset) then
    combined.scale, combined.offset = find_exact_scale(list), nil
  end
  if not combined.point_format then combined.version = nil end
  return combined
end

---Removes the LAS descriptors from `header` if one of them is `field_name`'s, so that new values of
---that field are not rounded to its scale.
---@param header cuhash.Header
---@param field_name string
function headers.remove_field_encoding(header, field_name)
  local other_records, encodings = split_extra_bytes(header.las or "")
  if encodings:find(field_name, 1, true) then header.las = other_records end
end

---Returns a copy of `header` for voxel coordinates, which have no CRS, scale, offset or viewpoint.
---@param header cuhash.Header
---@return cuhash.Header
function headers.remove_georeference(header)
  return { field_order = header.field_order, color_fields = header.color_fields, las = header.las,
    point_format = header.point_format, version = header.version, crs = "" }
end

---Removes the positions from `header.f32_columns`, so that they are saved in their buffer's type.
---@param header cuhash.Header
---@param fields table<string, cuhash.Buffer>
function headers.remove_position_dtype(header, fields)
  local names = {}
  for _, name in ipairs(header.f32_columns or {}) do
    if fields[name] then names[#names + 1] = name end
  end
  header.f32_columns = names[1] and names or nil
end

return headers
