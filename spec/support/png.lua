-- Reads an 8-bit RGB PNG, with gzip to inflate it.
local support = require "spec.support"

local function predict_byte(filter, left, up, upper_left)
  if filter < 4 then return ({ [0] = 0, left, up, (left + up) // 2 })[filter] end
  local prediction = left + up - upper_left
  local a, b = math.abs(prediction - left), math.abs(prediction - up)
  local c = math.abs(prediction - upper_left)
  return a <= b and a <= c and left or b <= c and up or upper_left
end

local function inflate_stream(stream)
  local path = support.write_file("stream.gz", "\31\139\8\0\0\0\0\0\0\0" .. stream:sub(3, -5))
  -- gzip writes all the data before it reports the missing trailer.
  return (support.run_shell(("gzip -dc < %s 2>/dev/null"):format(support.quote_argument(path))))
end

-- Returns a list of scanlines of {red, green, blue}.
return function(path)
  local bytes, chunks, offset = support.read_file(path), {}, 9
  assert(bytes:sub(1, 8) == "\137PNG\r\n\26\n", "not a PNG")
  while offset <= #bytes do
    local size, name = string.unpack(">I4c4", bytes, offset)
    chunks[name] = (chunks[name] or "") .. bytes:sub(offset + 8, offset + 7 + size)
    offset = offset + 12 + size
  end
  local width, height, depth, color_type = string.unpack(">I4I4BB", chunks.IHDR)
  local data, lines = inflate_stream(chunks.IDAT), {}
  assert(chunks.IEND and depth == 8 and color_type == 2 and #data == height * (3 * width + 1))
  local function get_channel(x, y, k) return x > 0 and y > 0 and lines[y][x][k] or 0 end
  for y = 1, height do
    local start = (y - 1) * (3 * width + 1) + 1
    lines[y] = {}
    for x = 1, width do
      lines[y][x] = {}
      for k = 1, 3 do
        local prediction = predict_byte(data:byte(start), get_channel(x - 1, y, k),
          get_channel(x, y - 1, k),
          get_channel(x - 1, y - 1, k))
        lines[y][x][k] = (data:byte(start + 3 * (x - 1) + k) + prediction) % 256
      end
    end
  end
  return lines
end
