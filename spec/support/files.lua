-- Helpers for the specs of the file formats.
local cuhash = require "cuhash"
local assert = require "luassert"
local support = require "spec.support"

local files = {}

local _, laz_error = cuhash.load("spec/fixtures/format-3.laz", { device = "cpu" })
files.has_laszip = not (laz_error and laz_error:find "install LASzip")

-- An `it` that needs LASzip. Without that it is pending, unless CI is set, where it runs and fails.
function files.it_with_laszip(spec, name, body)
  if files.has_laszip or os.getenv "CI" then return spec.it(name, body) end
  spec.pending(name .. " (needs LASzip)")
end

local _, stl_error = cuhash.load("spec/fixtures/triangle.stl", { device = "cpu" })
files.has_assimp = not (stl_error and stl_error:find "install Assimp")

-- As `it_with_laszip`, for Assimp.
function files.it_with_assimp(spec, name, body)
  if files.has_assimp or os.getenv "CI" then return spec.it(name, body) end
  spec.pending(name .. " (needs Assimp)")
end

function files.to_lists(fields)
  local lists = {}
  for name, buffer in pairs(fields) do
    lists[name] = buffer:totable()
  end
  return lists
end

function files.are_close(actual, expected, tolerance)
  local difference = actual - expected
  return (difference * difference):sum() <= tolerance ^ 2
end

-- Asserts that chunks of `rows` rows concatenate to the result of `load`, with the same dtypes.
function files.check_chunks(path, rows, options)
  local read_options = { fields = true }
  for key, value in pairs(options or {}) do
    read_options[key] = value
  end
  local values, fields = cuhash.load(path, read_options)
  assert(values, fields)
  read_options.rows = rows
  local row_offset = 0
  for chunk, chunk_fields in cuhash.chunks(path, read_options) do
    assert.equal(math.min(rows, #values - row_offset), #chunk)
    local function assert_slice_equal(loaded, chunk_values)
      assert.equal(loaded:dtype(), chunk_values:dtype())
      assert.is_true(loaded:slice(row_offset + 1, row_offset + #chunk):equals(chunk_values))
    end
    assert_slice_equal(values, chunk)
    for name, field in pairs(fields) do
      assert_slice_equal(field, chunk_fields[name])
    end
    row_offset = row_offset + #chunk
  end
  assert.equal(#values, row_offset)
end

-- Loads these bytes with all their fields, checking chunks too. Returns the buffer's values as
-- lists, its type, the fields' values and the fields.
function files.read(name, bytes, options)
  local path, read_options = support.write_file(name, bytes), { fields = true }
  for key, value in pairs(options or {}) do
    read_options[key] = value
  end
  local values, fields = cuhash.load(path, read_options)
  assert(values, fields)
  files.check_chunks(path, 2, read_options)
  return values:totable(), values:dtype(), files.to_lists(fields), fields
end

function files.assert_rejected(text, name, bytes, options)
  local path = support.write_file(name, bytes)
  local values, message = cuhash.load(path, options)
  support.assert_fails(text, values, message)
  assert.equal(path, message:sub(1, #path))
  os.remove(path) -- some file systems sync a file that is overwritten
end

function files.assert_truncations_rejected(name, bytes, options)
  for length = 0, #bytes - 1 do
    files.assert_rejected("", name, bytes:sub(1, length), options)
  end
end

function files.encode_npy(descr, shape, body, fortran, version)
  local header = ("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n"):format(
    descr,
    fortran and "True" or "False",
    shape
  )
  version = version or 1
  return "\x93NUMPY" .. string.pack(version == 1 and "<BBs2" or "<BBs4", version, 0, header) .. body
end

return files
