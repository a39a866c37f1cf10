-- cuhash.show, which formats values for display.

local EDGE_COUNT = 4 -- rows and columns shown at each end
local MAX_FIELD_COUNT, MAX_DEPTH, MAX_LINE_WIDTH = 24, 3, 80

local escape_text ---@type fun(text: string): string

---Returns the first and last EDGE_COUNT indices of 1 to `count`, with false for an elided range.
---@param count integer
---@return (integer|false)[]
local function get_edge_indices(count)
  local indices, is_elided = {}, count > 2 * EDGE_COUNT + 2
  for i = 1, is_elided and EDGE_COUNT or count do indices[i] = i end
  if is_elided then
    indices[EDGE_COUNT + 1] = false
    for i = 1, EDGE_COUNT do indices[EDGE_COUNT + 1 + i] = count - EDGE_COUNT + i end
  end
  return indices
end

---@param value number|boolean
---@param dtype cuhash.Dtype
---@return string
local function format_element(value, dtype)
  if value ~= value then return "nan" end
  if math.type(value) == "float" then
    return (dtype == "f64" and "%.12g" or "%.7g"):format(value)
  end
  return dtype == "u64" and ("%u"):format(value) or tostring(value)
end

---Appends one row's first and last elements. Trailing axes are flattened.
---@param cells string[]
---@param buffer cuhash.Buffer
---@param row integer
local function append_row(cells, buffer, row)
  local slice <close> = buffer:slice(row, row)
  local width = 1
  for _, size in ipairs(slice:shape()) do width = width * size end
  local flat <close> = slice:reshape(width)
  for _, column in ipairs(get_edge_indices(width)) do
    cells[#cells + 1] = column and format_element(flat[column], buffer:dtype()) or "..."
  end
end

---@param grid string[][]
---@return string lines each preceded by a newline, with right-aligned columns
local function format_grid(grid)
  local widths, lines = {}, {}
  for _, cells in ipairs(grid) do
    for i, cell in ipairs(cells) do widths[i] = math.max(widths[i] or 0, #cell) end
  end
  for row, cells in ipairs(grid) do
    for i, cell in ipairs(cells) do cells[i] = (" "):rep(widths[i] - #cell + 2) .. cell end
    lines[row] = "\n" .. table.concat(cells)
  end
  return table.concat(lines)
end

---@param count integer
---@param get_cells fun(row: integer): string[]
---@return string
local function format_rows(count, get_cells)
  local grid = {}
  for i, row in ipairs(get_edge_indices(count)) do grid[i] = row and get_cells(row) or { "..." } end
  return format_grid(grid)
end

---Formats the lines after a handle's one-line description, by class name.
---@type table<string, fun(value: any): string>
local formatters = {}

---@param buffer cuhash.Buffer
formatters["cuhash.buffer"] = function(buffer)
  if #buffer:shape() == 0 then return "\n  " .. format_element(buffer:totable(), buffer:dtype()) end
  return format_rows(#buffer, function(row)
    local cells = { row .. ":" }
    append_row(cells, buffer, row)
    return cells
  end)
end

---@param index cuhash.Table
formatters["cuhash.table"] = function(index)
  local keys <close>, rows = index:keys()
  local _ <close> = rows
  return format_rows(#keys, function(i)
    local cells = {}
    append_row(cells, keys, i)
    table.move({ "-> row", tostring(rows[i]) }, 1, 2, #cells + 1, cells)
    return cells
  end)
end

---@param map cuhash.Map
formatters["cuhash.map"] = function(map)
  local coords, values, slots = map:get_items()
  local names = {}
  for name in pairs(values) do names[#names + 1] = name end
  table.sort(names)
  local text = format_rows(#coords, function(i)
    local cells = {}
    append_row(cells, coords, i)
    table.move({ "-> slot", tostring(slots[i]) }, 1, 2, #cells + 1, cells)
    for _, name in ipairs(names) do
      cells[#cells + 1] = " " .. escape_text(name)
      append_row(cells, values[name], i)
    end
    return cells
  end)
  coords:close()
  slots:close()
  for _, field in pairs(values) do field:close() end
  return text
end

---@param groups cuhash.Groups
formatters["cuhash.groups"] = function(groups)
  local rows = format_rows(#groups, function(i)
    local cells = { i .. ":" }
    append_row(cells, groups.coords, i)
    local properties = { " count", tostring(groups.counts[i]), " first", tostring(groups.first[i]) }
    return table.move(properties, 1, #properties, #cells + 1, cells)
  end)
  return rows .. (groups.dropped > 0 and ("\n  %d dropped"):format(groups.dropped) or "")
end

---@param pack cuhash.Pack
formatters["cuhash.pack"] = function(pack)
  local names = pack:names()
  return format_rows(#names, function(i)
    local info = assert(pack:info(names[i]))
    local shape = info.shape and "[" .. table.concat(info.shape, " x ") .. "]"
    return { escape_text(names[i]), info.dtype or "opaque", shape or info.bytes .. " bytes" }
  end)
end

---@param value any
---@return boolean
local function is_plain_table(value)
  local metatable = getmetatable(value)
  return type(value) == "table" and (metatable == nil
    or type(metatable) == "table" and not metatable.__tostring)
end

---Formats a Lua value, on one line if it fits. A nested handle gets its one-line description.
---@param value any
---@param depth integer
---@return string
local function format_value(value, depth)
  if type(value) == "string" then return escape_text((("%q"):format(value):gsub("\\\n", "\\n"))) end
  if not is_plain_table(value) then return tostring(value) end
  if depth > MAX_DEPTH then return "{...}" end
  local items, field_keys, length = {}, {}, rawlen(value)
  for i, index in ipairs(get_edge_indices(length)) do
    items[i] = index and format_value(rawget(value, index), depth + 1) or "..."
  end
  for key in next, value do
    if math.type(key) ~= "integer" or key < 1 or key > length then field_keys[#field_keys + 1] = key end
  end
  table.sort(field_keys, function(a, b) return tostring(a) < tostring(b) end)
  for i = 1, math.min(#field_keys, MAX_FIELD_COUNT) do
    local key = field_keys[i]
    local label = type(key) == "string" and key:match "^[%a_][%w_]*$"
      or ("[%s]"):format(format_value(key, MAX_DEPTH + 1))
    items[#items + 1] = ("%s = %s"):format(label, format_value(rawget(value, key), depth + 1))
  end
  if #field_keys > MAX_FIELD_COUNT then
    items[#items + 1] = ("... %d more"):format(#field_keys - MAX_FIELD_COUNT)
  end
  local line, indent = table.concat(items, ", "), "\n" .. ("  "):rep(depth)
  if #line <= MAX_LINE_WIDTH then return "{" .. line .. "}" end
  return "{" .. indent .. table.concat(items, "," .. indent) .. indent:sub(1, -3) .. "}"
end

---@param cuhash table
---@param _ table
---@param internal cuhash.Internal
return function(cuhash, _, internal)
  escape_text = internal.escape_text

  function cuhash.show(value, ...)
    internal.reject_extra_arguments("show", ...)
    if type(value) == "string" then return value end
    local metatable = getmetatable(value)
    local format_details = formatters[type(metatable) == "table" and metatable.__name or metatable]
    if not format_details then return format_value(value, 1) end
    local title = tostring(value)
    return title:find "%(closed%)$" and title or title .. format_details(value)
  end
end
