-- Compares coordinate reference systems, which files spell as WKT or as EPSG codes.
local crs = {}

local IS_COMPOUND = { COMPD_CS = true, COMPOUNDCRS = true }
local IS_VERTICAL = { VERT_CS = true, VERTCS = true, VERTCRS = true, VERTICALCRS = true }

---Each component is "EPSG:CODE" if it has a code, and otherwise its definition without whitespace.
---@class cli.CrsComponents
---@field horizontal? string
---@field vertical? string

---@param wkt string a sequence of nodes
---@return fun(): string?, string iterator over each top-level node's keyword and bracketed body
local function iterate_nodes(wkt) return wkt:gmatch "([%a_]+)%s*(%b[])" end

---@param body string
---@return string? identifier of the node itself, as opposed to those of its datum or units
local function find_epsg_identifier(body)
  for keyword, child in iterate_nodes(body:sub(2, -2)) do
    local code = (keyword == "AUTHORITY" or keyword == "ID") and child:match '^%[%s*"EPSG"%s*,%s*"?(%d+)'
    if code then return "EPSG:" .. code end
  end
end

---@param wkt string in upper case
---@param components cli.CrsComponents updated in place
---@param is_nested? boolean whether `wkt` is the body of a compound system
local function parse_wkt(wkt, components, is_nested)
  for keyword, body in iterate_nodes(wkt) do
    if IS_COMPOUND[keyword] and not is_nested then
      parse_wkt(body:sub(2, -2), components, true)
    elseif keyword:find "CR?S$" then
      local name = IS_VERTICAL[keyword] and "vertical" or "horizontal"
      components[name] = components[name] or find_epsg_identifier(body) or body:gsub("%s", "")
    end
  end
end

---@param text string
---@return cli.CrsComponents
local function parse_components(text)
  local code, vertical_code = text:match "^EPSG:(%d+)%+?(%d*)$"
  if code then
    local vertical = vertical_code ~= "" and "EPSG:" .. vertical_code or nil
    return { horizontal = "EPSG:" .. code, vertical = vertical }
  end
  local components = {}
  parse_wkt(text:upper(), components)
  components.horizontal = components.horizontal or text
  return components
end

---Returns the name and EPSG codes of a WKT system, and any other spelling unchanged.
---@param text string
---@return string
function crs.format_summary(text)
  local name = text:match '^%s*[%a_]+%s*%[%s*"([^"]*)"'
  if not name then return text end
  local components = parse_components(text)
  local identifier = components.horizontal:match "^EPSG:%d+$"
  local vertical_code = (components.vertical or ""):match "^EPSG:(%d+)$"
  if not identifier then return name end
  return ("%s (%s%s)"):format(name, identifier, vertical_code and "+" .. vertical_code or "")
end

---@class cli.CrsSource
---@field path string
---@field crs string

---Raises if two systems conflict. One without a vertical component is compatible with any.
---@param sources cli.CrsSource[]
---@return string? crs the first that has a vertical component, or else the first
function crs.combine(sources)
  local common, common_components = nil, {}
  for _, source in ipairs(sources) do
    local components = parse_components(source.crs)
    for _, name in ipairs { "horizontal", "vertical" } do
      if common and components[name] and common_components[name]
        and components[name] ~= common_components[name] then
        local expected, actual = crs.format_summary(common.crs), crs.format_summary(source.crs)
        error(("%s has the CRS %s, but %s has %s%s; reproject them to one CRS"):format(common.path, expected,
          source.path, actual, expected == actual and " with another definition" or ""), 0)
      end
    end
    if not common or components.vertical and not common_components.vertical then
      common, common_components = source, components
    end
  end
  return common and common.crs
end

return crs
