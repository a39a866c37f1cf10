local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local function encode_record(user, id, data, length_format)
  return string.pack("<I2c16I2" .. (length_format or "I2") .. "c32", 0, user, id, #data, "") .. data
end

local function encode_descriptor(type, options, name, scale, origin)
  return string.pack("<xxBBc108dc16dc48", type, options, name, scale or 0, "", origin or 0, "")
end

local function encode_las(layout)
  local minor, points, records = layout.minor, layout.points, layout.records or {}
  local extended_record = layout.extended_record
  local size, count = ({ [3] = 235, [4] = 375 })[minor] or 227, layout.count or #points
  local prefix, body =
    table.concat(records) .. (minor == 0 and "\xdd\xcc" or ""), table.concat(points)
  local header = string.pack(
    "<c24BBc68I2I4I4BI2I4c20ddddddc56I8I4I8c120",
    "LASF",
    1,
    minor,
    "",
    size,
    size + #prefix,
    #records,
    layout.format,
    layout.stride or #points[1],
    minor < 4 and count or 0,
    "",
    layout.scale or 0.01,
    0.5,
    2,
    6e6,
    -10,
    0,
    "",
    size + #prefix + #body,
    extended_record and 1 or 0,
    count,
    ""
  )
  return header:sub(1, size) .. prefix .. body .. (extended_record or "")
end

local legacy = {
  string.pack("<i4i4i4I2BBbBI2", 7, -2, 3, 500, 0x9a, 0xb1, -9, 4, 600),
  {
    intensity = 500,
    return_number = 2,
    number_of_returns = 3,
    scan_direction_flag = 0,
    edge_of_flight_line = 1,
    classification = 17,
    synthetic = 1,
    key_point = 0,
    withheld = 1,
    scan_angle_rank = -9,
    user_data = 4,
    point_source_id = 600,
  },
}
local extended = {
  string.pack("<i4i4i4I2BBBBi2I2", 7, -2, 3, 500, 0xc9, 0x6a, 200, 4, -9000, 600),
  {
    intensity = 500,
    return_number = 9,
    number_of_returns = 12,
    synthetic = 0,
    key_point = 1,
    withheld = 0,
    overlap = 1,
    scanner_channel = 2,
    scan_direction_flag = 1,
    edge_of_flight_line = 0,
    classification = 200,
    user_data = 4,
    scan_angle = -9000,
    point_source_id = 600,
  },
}
local time = { string.pack("<d", 1.25), { gps_time = 1.25 } }
local rgb = { string.pack("<I2I2I2", 1000, 2000, 3000), { red = 1000, green = 2000, blue = 3000 } }
local nir = { string.pack("<I2", 4000), { nir = 4000 } }
local wave = {
  string.pack("<BI8I4ffff", 1, 1 << 40, 3, 4, 5, 6, 7),
  {
    wavepacket_index = 1,
    wavepacket_offset = 1 << 40,
    wavepacket_size = 3,
    return_point_wave_location = 4,
    x_t = 5,
    y_t = 6,
    z_t = 7,
  },
}
local position = { 7 * 0.01 + 6e6, -11, 6 }

support.describe_each_device(_ENV, "a LAS file", function()
  for format, groups in pairs {
    [0] = { legacy },
    { legacy, time },
    { legacy, rgb },
    { legacy, time, rgb },
    { legacy, time, wave },
    { legacy, time, rgb, wave },
    { extended, time },
    { extended, time, rgb },
    { extended, time, rgb, nir },
    { extended, time, wave },
    { extended, time, rgb, nir, wave },
  } do
    it("of point format " .. format .. " gives every field", function()
      local point, expected = "", {}
      for _, group in ipairs(groups) do
        point = point .. group[1]
        for name, value in pairs(group[2]) do
          expected[name] = { value, value, value }
        end
      end
      local bytes =
        encode_las { minor = math.min(format, 4), format = format, points = { point, point, point } }
      local values, dtype, lists = files.read("a.las", bytes)
      assert.same({ { position, position, position }, "f64", expected }, { values, dtype, lists })
    end)
  end

  it("gives its extra bytes, described or not", function()
    local described = encode_descriptor(4, 24, "height", 0.5, 10)
      .. encode_descriptor(0, 1, "raw")
      .. encode_descriptor(11, 0, "pair")
    local layout = {
      minor = 4,
      format = 0,
      points = { legacy[1] .. string.pack("<i2", -3) .. "\1\2\3\4\5" },
    }
    for _, is_extended in ipairs { false, true } do
      layout.records = {
        encode_record("other", 4, "abc"),
        not is_extended and encode_record("LASF_Spec", 4, described) or nil,
      }
      layout.extended_record = is_extended and encode_record("LASF_Spec", 4, described, "I8") or nil
      local _, _, lists = files.read("a.las", encode_las(layout))
      assert.same(
        { { 8.5 }, { 1 }, { { 2, 3 } }, { { 4, 5 } } },
        { lists.height, lists.raw, lists.pair, lists.ExtraBytes }
      )
    end
  end)

  it("gives selected columns", function()
    local bytes = encode_las { minor = 2, format = 0, points = { legacy[1] } }
    assert.same(
      { { 6, -11, 6, 17 } },
      (files.read("a.las", bytes, { columns = { "z", "y", "z", "classification" } }))
    )
    assert.same({ { 6e6, -11, 6 } }, (files.read("a.las", bytes, { dtype = "f32" })))
  end)

  it("is rejected with the cause", function()
    local function assert_las_rejected(text, layout)
      layout.minor, layout.format, layout.points = layout.minor or 4, layout.format or 0, { legacy[1] }
      files.assert_rejected(text, "a.las", encode_las(layout))
    end
    assert_las_rejected("truncated", { count = 1 << 60 })
    local extended_record = encode_record("a", 1, "", "I8")
    assert_las_rejected("overlap the extended records", { count = 2, extended_record = extended_record })
    assert_las_rejected("point format 1 needs 28", { format = 1 })
    assert_las_rejected("not one of 0 to 10", { format = 11 })
    assert_las_rejected("LAS 1.9", { minor = 9 })
    assert_las_rejected("scale", { scale = 0 })
    assert_las_rejected("LASzip's record is missing", { format = 128 })
    extended_record = encode_record("a", 1, "b", "I8")
    files.assert_truncations_rejected(
      "a.las",
      encode_las { minor = 4, format = 0, points = { legacy[1] }, extended_record = extended_record }
    )
  end)
end)

-- The fixtures were written with laspy. Point i is stored as (i, 2i, -i).
describe("a LAZ file", function()
  if not files.has_laszip then
    it("reports that LASzip must be installed", function()
      support.assert_fails("install LASzip", cuhash.load "spec/fixtures/format-3.laz")
    end)
    files.it_with_laszip(_ENV, "is read", function() assert(cuhash.load "spec/fixtures/format-3.laz") end)
    return
  end

  for _, format in ipairs { "format-3", "format-8" } do
    it("of " .. format .. " matches the same points in LAS", function()
      local bytes = support.read_file("spec/fixtures/" .. format .. ".laz")
      local values, _, lists = files.read("a.laz", bytes)
      local plain, _, plain_lists =
        files.read("a.las", support.read_file("spec/fuzz/corpus/las/" .. format .. ".las"))
      assert.same({ { 101.25, 205, 295 }, -5, 5000 }, { values[5], lists.depth[5], lists.blue[5] })
      assert.same({ plain, plain_lists }, { values, lists })
      files.assert_truncations_rejected("a.laz", bytes:sub(1, -6))
    end)
  end

  it("is the same on any number of threads", function()
    local path, threads = "spec/fixtures/three-chunks.laz", cuhash.threads()
    finally(function() cuhash.threads(threads) end)
    local numbers = {}
    for i = 1, 120000 do
      numbers[i] = i
    end
    local expected = cuhash.buffer(numbers, { device = "cpu" }):columns { 1, 1, 1 }
        * { 0.25, 1, -1 }
      + { 100, 200, 300 }
    for _, count in ipairs { 1, 3 } do
      cuhash.threads(count)
      assert.is_true(expected:equals(cuhash.load(path)))
      files.check_chunks(path, 100001)
    end
  end)

  it("is rejected if LASzip's record does not match the point format", function()
    local bytes = support.read_file "spec/fixtures/format-8.laz"
    local laszip_offset = bytes:find "laszip encoded" + 52
    for _, field_offset in ipairs { 0, 34, 38, 44 } do
      local offset = laszip_offset + field_offset
      local corrupt = bytes:sub(1, offset - 1) .. "\1" .. bytes:sub(offset + 1)
      files.assert_rejected("does not describe", "a.laz", corrupt)
    end
  end)

  it("cannot declare more rows than it holds", function()
    local bytes = support.read_file "spec/fixtures/three-chunks.laz"
    local function set_point_count(count)
      return bytes:sub(1, 247) .. string.pack("<I8", count) .. bytes:sub(256)
    end
    files.assert_rejected("more than the chunks hold", "a.laz", set_point_count(4000000000))
    files.assert_rejected("corrupt", "a.laz", set_point_count(150000))
  end)
end)

describe("the variable-length records of a LAS file", function()
  local point = string.pack("<i4i4i4c18", 1, 2, 3, "")
  local function encode_no_data(descriptor, value)
    return descriptor:sub(1, 40) .. string.pack("<i8", value) .. descriptor:sub(49)
  end
  local bytes = encode_las {
    minor = 4,
    format = 6,
    points = { point .. string.pack("<i2B", 150, 7), point .. string.pack("<i2B", -1, 8) },
    records = {
      encode_record("LASF_Spec", 4, encode_no_data(encode_descriptor(4, 9, "depth", 0.01), -1)),
      encode_record("vendor", 7, "short record"),
      encode_record("LASF_Spec", 4, encode_descriptor(1, 0, "quality")),
      encode_record("copc", 1, "spatial index"),
    },
    extended_record = encode_record("LASF_Projection", 2112, 'LOCAL_CS["site"]\0', "I8"),
  }

  it("describe extra bytes, no_data and the CRS, and are saved again", function()
    local path = support.write_file("a.las", bytes)
    for _ = 1, 2 do
      local points, fields, header = assert(cuhash.load(path, { fields = true }))
      assert.same({ 1.5, { 7, 8 } }, { fields.depth[1], fields.quality:totable() })
      assert.equal('LOCAL_CS["site"]', header.crs)
      assert.is_true(fields.depth[2] ~= fields.depth[2])
      assert(points:save(path, { fields = fields, header = header }))
    end
    local saved = support.read_file(path)
    assert.truthy(saved:find(encode_record("vendor", 7, "short record"), 1, true))
    assert.truthy(saved:find(string.pack("<i2B", -1, 8), 1, true))
    assert.is_nil(saved:find "spatial index")
  end)
end)
