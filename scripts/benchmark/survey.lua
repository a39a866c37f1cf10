-- A synthetic survey for the sections that write LAS and LAZ.
local cuhash = require "cuhash"

local survey = {}

---Points along the scan lines of an airborne survey, with the fields of point format 1.
---@param row_count integer
---@return cuhash.Buffer points
---@return {fields: table<string, cuhash.Buffer>, header: cuhash.Header} options
function survey.generate(row_count)
  local function generate_integers(shape, dtype, high)
    return cuhash.random { shape = shape, low = 0, high = high, seed = 2, dtype = dtype }
  end
  local index = cuhash.buffer { 0 }
  while #index < row_count do index = cuhash.concat { index, index + #index } end
  index = index:slice(1, row_count)
  local line = index // 2000
  local column = index - line * 2000
  local centimetres = cuhash.concat({ column * 50, line * 50, column }, { axis = 2 })
    + generate_integers({ row_count, 3 }, "i32", 20)
  local header = { version = "1.2", point_format = 1, scale = 0.01, offset = { 5e5, 4e6, 0 } }
  local zeros = cuhash.zeros(row_count, { dtype = "u8" })
  local fields = {
    gps_time = index * 1e-5,
    intensity = generate_integers(row_count, "u16", 1000),
    point_source_id = cuhash.zeros(row_count, { dtype = "u16" }),
    scan_angle_rank = generate_integers(row_count, "i8", 2),
  }
  for name in ("return_number number_of_returns classification scan_direction_flag"):gmatch "%S+" do
    fields[name] = generate_integers(row_count, "u8", 2)
  end
  for name in ("edge_of_flight_line synthetic key_point withheld user_data"):gmatch "%S+" do
    fields[name] = zeros
  end
  return centimetres * 0.01 + header.offset, { fields = fields, header = header }
end

return survey
