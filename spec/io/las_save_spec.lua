local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local extensions = { "las", files.has_laszip and "laz" or nil }

local function save_and_load(name, points, fields, header)
  local path = support.get_path(name)
  assert(cuhash.buffer(points):save(path, { fields = fields, header = header }))
  return assert(cuhash.load(path, { fields = true }))
end

local function assert_round_trip(points, fields, header)
  for _, extension in ipairs(extensions) do
    local loaded, loaded_fields, loaded_header = save_and_load("copy." .. extension, points, fields, header)
    assert.is_true(loaded:equals(points))
    for name, field in pairs(fields) do
      assert.equal(field:dtype(), loaded_fields[name]:dtype())
      assert.is_true(field:bytes() == loaded_fields[name]:bytes(), name)
    end
    for _, key in ipairs { "field_order", "crs", "scale", "offset", "point_format" } do
      assert.same(header[key], loaded_header[key])
    end
    assert.equal(header.version == "1.5" and "1.4" or header.version, loaded_header.version)
  end
end

support.describe_each_device(_ENV, "saving LAS", function()
  local max_values = { return_number = 7, number_of_returns = 7, classification = 31, scanner_channel = 0 }
  for name in ("scan_direction_flag edge_of_flight_line synthetic key_point withheld overlap"):gmatch "%S+" do
    max_values[name] = 1
  end

  for point_format = 0, 10 do
    it("keeps every field of point format " .. point_format, function()
      local points, fields, header = save_and_load(
        "a.las",
        cuhash.random { shape = { 700, 3 }, low = -9, high = 9, seed = 1, dtype = "f64" },
        { extra = cuhash.zeros({ 700, 2 }, { dtype = "i64" }) },
        { point_format = point_format, version = "1.2", scale = 0.01, crs = "EPSG:32633+5773" }
      )
      assert.equal(point_format > 5 and "1.4" or point_format > 3 and "1.3" or "1.2", header.version)
      assert.equal("EPSG:32633+5773", header.crs)
      for seed, name in ipairs(header.field_order) do
        local field, high = fields[name], (max_values[name] or 100) + 1
        if point_format > 5 and name == "classification" then high = 200 end
        fields[name] =
          cuhash.random { shape = field:shape(), low = 0, high = high, seed = seed, dtype = field:dtype() }
      end
      assert_round_trip(points, fields, header)
    end)
  end

  it("chooses a format, and a scale that keeps the decimals", function()
    local points = { { 500000.25, 12.3456789, 1 / 3 }, { 500100.5, 12.3456, 4000 } }
    local loaded, fields, header =
      save_and_load("a.las", points, { R = { 255, 1 }, G = { 0, 0 }, B = { 0, 0 } })
    assert.same({ "1.4", 7, { 1e-3, 1e-7, 1e-6 } }, { header.version, header.point_format, header.scale })
    assert.is_true(files.are_close(loaded, points, 1e-6))
    assert.same({ { 65535, 257 }, { 1, 1 } }, { fields.red:totable(), fields.return_number:totable() })
  end)

  it("writes the counts and bounds of the rows", function()
    local header = { point_format = 0, scale = 0.5, offset = 10 }
    local points = { { 1, 5, -3 }, { 2, 4, 6.1 }, { 0, 4, 0 } }
    save_and_load("a.las", points, { ReturnNumber = { 1, 3, 3 } }, header)
    local bytes = support.read_file(support.get_path "a.las")
    assert.same({ 3, 1, 0, 2, 124 }, { string.unpack("<I4I4I4I4", bytes, 108) })
    assert.same({ 2, 0, 5, 4, 6, -3, 228 }, { string.unpack("<dddddd", bytes, 180) })
    assert.same({ 3, 1, 0, 2, 280 }, { string.unpack("<I8I8I8I8", bytes, 248) })
  end)

  it("replaces or removes the CRS", function()
    local points, _, header = save_and_load("a.las", { { 1, 2, 3 } }, nil, { crs = "EPSG:4326" })
    header.crs = 'LOCAL_CS["site"]'
    header = select(3, save_and_load("a.las", points, nil, header))
    assert.equal('LOCAL_CS["site"]', header.crs)
    header.crs = ""
    assert.is_nil(select(3, save_and_load("a.las", points, nil, header)).crs)
  end)

  it("raises for values that it cannot store", function()
    local point = { { 1, 2, 3 } }
    for text, case in pairs {
      ["row 2: a .las file cannot store the position (30000000,"] = {
        { point[1], { 3e7, 0, 0 } },
        header = { scale = 0.01, offset = 0 },
      },
      ["row 1: a .las file cannot store the position"] = { { { 0 / 0, 0, 0 } } },
      ["0.5 in the field 'intensity'"] = { point, { intensity = { 0.5 } } },
      ["-1 in the field 'intensity'"] = { point, { intensity = { -1 } } },
      ["32 in the field 'classification'"] = {
        point,
        { classification = cuhash.buffer({ 32 }, { dtype = "u8" }) },
        header = { point_format = 1 },
      },
      ["one value per point"] = { point, { intensity = { { 1, 2 } } } },
      ["at most 32 bytes"] = { point, { [("a"):rep(33)] = { 1 } } },
    } do
      support.assert_raises(text, save_and_load, "a.las", case[1], case[2], case.header)
    end
  end)
end)

describe("a LAS round trip", function()
  files.it_with_laszip(_ENV, "keeps the points of several compressed chunks", function()
    local points = cuhash.random { shape = { 260000, 3 }, low = 0, high = 99, seed = 1, dtype = "i32" }
    assert.is_true(save_and_load("a.laz", points, nil, { scale = 1 }):equals(points))
  end)

  for name, expected in pairs {
    ["cases/two_extra_records.las"] = { spread = { 256, 513, 1024 }, quality = { 7, 8, 9 } },
    ["cases/no_data.las"] = {},
    ["cases/version_1_5.las"] = {},
    ["cases/colour16_crs.las"] = {},
    ["points/autzen_bmx_14.las"] = {},
    ["cases/chunk_size_zero.laz"] = files.has_laszip and {} or nil,
    ["points/autzen_trim.laz"] = files.has_laszip and {} or nil,
  } do
    support.it_with_data(_ENV, "keeps " .. name, name, function(path)
      local points, fields, header = assert(cuhash.load(path, { fields = true }))
      for field_name, values in pairs(expected) do
        assert.same(values, fields[field_name]:totable())
      end
      assert_round_trip(points, fields, header)
    end)
  end
end)
