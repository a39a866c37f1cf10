-- The option --box, which crops points.
local arguments = require "cuhash.cli.arguments"
local cuhash = require "cuhash"

local box = {}

---The closed bounds of the first axes.
---@class cli.Box
---@field min number[]
---@field max number[]

---@param text string
---@return cli.Box?
---@return string? message
local function parse_box(text)
  local numbers = arguments.parse_numbers(text) or {}
  local axis_count = #numbers // 2
  local min = table.move(numbers, 1, axis_count, 1, {})
  local max = table.move(numbers, axis_count + 1, #numbers, 1, {})
  local is_valid = #min > 0 and #min == #max
  for axis = 1, axis_count do is_valid = is_valid and min[axis] <= max[axis] end
  if is_valid then return { min = min, max = max } end
  return nil, ("--box: the min of each axis and then the max of each expected, got '%s'"):format(text)
end

---@param parser table
function box.add_option(parser)
  parser:option("--box", "Keep the points within these bounds: XMIN,YMIN,XMAX,YMAX, or with z "
    .. "XMIN,YMIN,ZMIN,XMAX,YMAX,ZMAX."):convert(parse_box)
end

---Returns the rows within `bounds`, or the arguments themselves if that is nil.
---@param points cuhash.Buffer
---@param fields table<string, cuhash.Buffer>
---@param bounds? cli.Box
---@return cuhash.Buffer points
---@return table<string, cuhash.Buffer> fields
function box.crop(points, fields, bounds)
  if not bounds or #points == 0 then return points, fields end
  local shape, mask = points:shape(), nil
  if #bounds.min > (shape[2] or 1) then
    error(("--box has %d axes, but the points have %d"):format(#bounds.min, shape[2] or 1), 0)
  end
  for axis, min in ipairs(bounds.min) do
    local column <close> = shape[2] and points:columns { axis } or points:slice(1)
    local is_inside = column:ge(min) & column:le(bounds.max[axis])
    mask = mask and mask & is_inside or is_inside
  end
  local row_mask <close> = assert(mask):reshape(#points)
  local cropped_fields = {}
  for name, field in pairs(fields) do cropped_fields[name] = field:filter(row_mask) end
  return points:filter(row_mask), cropped_fields
end

---Returns the triangles whose three vertices are within `bounds`, as rows of the cropped vertices.
---@param vertices cuhash.Buffer
---@param faces cuhash.Buffer
---@param bounds? cli.Box
---@return cuhash.Buffer faces
function box.crop_faces(vertices, faces, bounds)
  if not bounds or #faces == 0 then return faces end
  local _, cropped = box.crop(vertices, { rows = cuhash.arange(#vertices) }, bounds)
  local index <close> = cuhash.build(cropped.rows:reshape { #cropped.rows, 1 })
  local renumbered <close> = index:query(faces:reshape { 3 * #faces, 1 }):reshape { #faces, 3 }
  local inside_counts <close> = renumbered:ne(0):sum { axis = 2 } --[[@as cuhash.Buffer]]
  return renumbered:filter(inside_counts:eq(3))
end

return box
