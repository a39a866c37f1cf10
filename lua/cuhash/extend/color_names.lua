-- Recognises the fields that hold colours by their names.

---@class cuhash.ColorNames
local color_names = {}

-- In order of priority, as normalize_name returns them.
local CHANNEL_NAMES = {
  { "red", "green", "blue" },
  { "r", "g", "b" },
  { "diffusered", "diffusegreen", "diffuseblue" },
  { "scalarred", "scalargreen", "scalarblue" },
  { "colorred", "colorgreen", "colorblue" },
  { "colorr", "colorg", "colorb" },
  { "rf", "gf", "bf" },
  { "rgb1", "rgb2", "rgb3" },
}
local COMBINED_NAMES = { "rgb", "rgba", "color", "colors" }
-- Names that are a colour channel even without the other channels.
local CHANNEL_PATTERNS = { "^colors?[rgba0-4]$", "^rgba?[0-4]$" }
for _, prefix in ipairs { "", "diffuse", "ambient", "specular", "color" } do
  for _, channel in ipairs { "red", "green", "blue", "alpha" } do
    CHANNEL_PATTERNS[#CHANNEL_PATTERNS + 1] = "^" .. prefix .. channel .. "$"
  end
end

---@param name any
---@return string
local function normalize_name(name)
  return (tostring(name):lower():gsub("%W", ""):gsub("colour", "color"))
end

---@param fields table<any, cuhash.Buffer>
---@return table<string, any> names by their normalised form
local function index_names(fields)
  local names = {}
  for name in pairs(fields) do
    local key = normalize_name(name)
    -- The greater name wins, so that "red" is preferred to "Red" in any iteration order.
    if not names[key] or tostring(name) > tostring(names[key]) then names[key] = name end
  end
  return names
end

---@param fields table<any, cuhash.Buffer>
---@return string[]? names of the red, green and blue fields
function color_names.find_channels(fields)
  local names = index_names(fields)
  for _, keys in ipairs(CHANNEL_NAMES) do
    local red, green, blue = names[keys[1]], names[keys[2]], names[keys[3]]
    if red and green and blue then return { red, green, blue } end
  end
  return nil
end

---Finds a field that is N x 3 or N x 4 channels or, if it is named rgb or rgba, packed into 32 bits.
---@param fields table<any, cuhash.Buffer>
---@return string? name
function color_names.find_combined(fields)
  local names = index_names(fields)
  for _, key in ipairs(COMBINED_NAMES) do
    local width = names[key] and (fields[names[key]]:shape()[2] or 1)
    if width == 3 or width == 4 or width == 1 and key:find "^rgb" then return names[key] end
  end
  return nil
end

---Finds every field whose columns are colour channels, including alpha and secondary colours.
---@param fields table<any, cuhash.Buffer>
---@return table<any, boolean> is_color by field name
function color_names.find_all(fields)
  local is_color, names = {}, index_names(fields)
  for name, field in pairs(fields) do
    local key = normalize_name(name):gsub("^scalar", "")
    for _, pattern in ipairs(CHANNEL_PATTERNS) do
      if key:find(pattern) then is_color[name] = true end
    end
    for _, combined_name in ipairs(COMBINED_NAMES) do
      if key == combined_name and (field:shape()[2] or 1) > 1 then is_color[name] = true end
    end
  end
  for _, keys in ipairs(CHANNEL_NAMES) do
    if names[keys[1]] and names[keys[2]] and names[keys[3]] then
      for _, key in ipairs(keys) do is_color[names[key]] = true end
    end
  end
  return is_color
end

---@param internal cuhash.Internal
return function(_, _, internal) internal.color_names = color_names end
