-- Extracts the colour from a file's fields.
local cuhash = require "cuhash"
local internal = require "cuhash.internal" ---@type cuhash.Internal

local colors = {}

---Splits 0xAARRGGBB, which is stored as an integer or, as PCL does, as the float with those bits.
---@param packed cuhash.Buffer
---@return cuhash.Buffer rgb N x 3 u8
local function unpack_channels(packed)
  local dtype, device = packed:dtype(), packed:device()
  -- Text gives f64 for either form. With an alpha of 0 or 255, the float is never a small integer.
  local is_float = dtype == "f32"
  if dtype == "f64" then
    is_float = ((packed // 1):eq(packed) & packed:ge(-2 ^ 31) & packed:lt(2 ^ 32)):count() < #packed
  end
  local words = packed:astype(is_float and "f32" or "i64")
  local options = { dtype = "u8", shape = { #packed, is_float and 4 or 8 }, device = device }
  return cuhash.buffer(words:bytes(), options):columns { 3, 2, 1 }
end

---@param fields table<string, cuhash.Buffer>
---@param header? cuhash.Header
---@return string[]? names of the red, green and blue fields
function colors.find_channels(fields, header)
  local names = header and header.color_fields
  local has_channels = names and fields[names[1]] and fields[names[2]] and fields[names[3]]
  return internal.color_names.find_channels(fields) or has_channels and names or nil
end

---Returns the colour of each row as N x 3 channels in the file's own range, or nil if there is none.
---@param fields table<string, cuhash.Buffer>
---@param header? cuhash.Header
---@return cuhash.Buffer? rgb
function colors.extract_rgb(fields, header)
  local names = colors.find_channels(fields, header)
  if not names then
    local field = fields[internal.color_names.find_combined(fields)]
    if not field then return nil end
    return (field:shape()[2] or 1) == 1 and unpack_channels(field) or field:columns { 1, 2, 3 }
  end
  local channels = {}
  for i, name in ipairs(names) do channels[i] = fields[name]:reshape { #fields[name], 1 } end
  return cuhash.concat(channels, { axis = 2 })
end

return colors
