-- Encodes valid or invalid Burnpack bytes, independently of the library.
local burnpack = {}

function burnpack.encode_head(major, number)
  if number >= 0 and number < 24 then return string.char(major << 5 | number) end
  for code, size in ipairs { 1, 2, 4, 8 } do
    if size == 8 or number >> (8 * size) == 0 then
      return string.pack(">BI" .. size, major << 5 | 23 + code, number)
    end
  end
end

function burnpack.encode_uint(value) return burnpack.encode_head(0, value) end

function burnpack.encode_text(text) return burnpack.encode_head(3, #text) .. text end

function burnpack.encode_uints(values)
  local items = {}
  for i, value in ipairs(values) do items[i] = burnpack.encode_uint(value) end
  return burnpack.encode_head(4, #values) .. table.concat(items)
end

-- Takes alternating text keys and encoded values.
function burnpack.encode_map(...)
  local items = { ... }
  for i = 1, #items, 2 do items[i] = burnpack.encode_text(items[i]) end
  return burnpack.encode_head(5, #items // 2) .. table.concat(items)
end

-- `dtype` is a name or encoded CBOR. More keys and values may follow.
function burnpack.encode_tensor(dtype, shape, start, finish, ...)
  return burnpack.encode_map("dtype", dtype:match "^%w+$" and burnpack.encode_text(dtype) or dtype,
    "shape", burnpack.encode_uints(shape), "data_offsets", burnpack.encode_uints { start,
      finish }, ...)
end

function burnpack.pad_bytes(bytes) return bytes .. ("\0"):rep(-#bytes % 256) end

function burnpack.encode_unaligned(header, data)
  return string.pack("<c4I2s4", "NRUB", 1, header) .. (data or "")
end

function burnpack.encode_file(header, data)
  return burnpack.pad_bytes(burnpack.encode_unaligned(header)) .. (data or "")
end

-- Encodes a file from `data` and alternating tensor names and descriptors.
function burnpack.encode_pack(data, ...)
  return burnpack.encode_file(burnpack.encode_map("tensors", burnpack.encode_map(...)), data)
end

return burnpack
