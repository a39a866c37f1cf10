local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local formats = { ascii = "", binary_little_endian = "<", binary_big_endian = ">" }

-- Each row is a format of string.pack and its values.
local function encode_ply(format, header, rows)
  local parts =
    { ("ply\nformat %s 1.0\n%s\nend_header\n"):format(format, (header:gsub("; ?", "\n"))) }
  for _, row in ipairs(rows) do
    parts[#parts + 1] = format == "ascii" and table.concat(row, " ", 2) .. "\n"
      or string.pack(formats[format] .. row[1], table.unpack(row, 2))
  end
  return table.concat(parts)
end

local xyz = "property float x; property float y; property float z"

support.describe_each_device(_ENV, "a PLY file", function()
  for format in pairs(formats) do
    it("in " .. format .. " gives positions and every type of property", function()
      local header = "comment end_header is below; element vertex 3; property uchar a;"
        .. "property float z; property char b; property float32 y; property int16 c;"
        .. "property float x; property ushort d; property int e; property uint f; property double g"
      local row = { "Bfbfi2fI2i4I4d", 255, 3.5, -128, 2, -300, 1, 65535, -70000, 4294967295, 0.1 }
      local values, dtype, lists, fields =
        files.read("a.ply", encode_ply(format, header, { row, row, row }))
      assert.same({ { 1, 2, 3.5 }, format == "ascii" and "f64" or "f32" }, { values[3], dtype })
      for name, expected in pairs {
        a = { 255, "u8" },
        b = { -128, "i8" },
        c = { -300, "i16" },
        d = { 65535, "u16" },
        e = { -70000, "i32" },
        f = { 4294967295, "u32" },
        g = { 0.1, "f64" },
      } do
        assert.same(expected, { lists[name][3], fields[name]:dtype() })
      end
    end)

    it("in " .. format .. " may have lists, and elements in any order", function()
      local bytes = encode_ply(
        format,
        "element face 2; property list ushort int corners; element none 5;"
          .. "element vertex 3; property int x; property list uchar float seen; property double y;"
          .. "property float z; property uchar red; element edge 1; property list uchar short ends",
        {
          { "I2i4i4i4", 3, 0, 1, 2 },
          { "I2", 0 },
          { "i4BffdfB", 1, 2, 9, 9, 6000000.0625, 3, 7 },
          { "i4BdfB", 4, 0, 5, 6, 8 },
          { "i4BfdfB", 7, 1, 9, 8, 9, 9 },
          { "Bi2i2", 2, 0, 1 },
        }
      )
      local values, dtype, lists = files.read("a.ply", bytes)
      assert.same(
        { { { 1, 6000000.0625, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, "f64", { red = { 7, 8, 9 } } },
        { values, dtype, lists }
      )
      files.assert_rejected("'seen' holds lists", "a.ply", bytes, { fields = { "seen" } })
      files.assert_truncations_rejected("a.ply", format == "ascii" and bytes:sub(1, -7) or bytes)
    end)

    it(
      "in " .. format .. " cannot declare more rows than it holds",
      function()
        files.assert_rejected(
          "truncated",
          "a.ply",
          encode_ply(format, "element vertex 9000000000000000000;" .. xyz, { { "fff", 1, 2, 3 } })
        )
      end
    )
  end

  it("keeps a first byte of data that looks like a line terminator", function()
    local header = "ply\r\nformat binary_little_endian 1.0\r\nelement vertex 1\r\n"
      .. "property uchar x\r\nproperty uchar y\r\nproperty uchar z\r\nend_header\r\n"
    assert.same({ { 10, 13, 32 } }, (files.read("a.PLY", header .. "\n\r ")))
  end)

  it("is rejected with the cause", function()
    files.assert_rejected("not a PLY file", "a.ply", "solid cube\n")
    files.assert_rejected("no vertex element", "a.ply", encode_ply("ascii", "element face 0", {}))
    files.assert_rejected(
      "no column 'z'",
      "a.ply",
      encode_ply("ascii", "element vertex 0; property int x; property int y", {})
    )
    files.assert_rejected(
      "line 4: invalid header line 'property real x'",
      "a.ply",
      encode_ply("ascii", "element vertex 0; property real x", {})
    )
    local negative_count = encode_ply("ascii", "element vertex -1", {})
    files.assert_rejected("line 3: invalid header line", "a.ply", negative_count)
    files.assert_rejected(
      "line 4: invalid header line",
      "a.ply",
      encode_ply("ascii", "element vertex 0; propety int w;" .. xyz, {})
    )
    files.assert_rejected(
      "line 9: 3 columns expected, got 2",
      "a.ply",
      encode_ply("ascii", "element vertex 2;" .. xyz, { { "", 1, 2, 3 }, { "", 4, 5 } })
    )
  end)

  it("is written as binary, in types that other programs read", function()
    local path = support.get_path "a.ply"
    local fields = {
      green = cuhash.buffer { true },
      red = cuhash.buffer({ 0.5 }, { dtype = "f16" }),
      id = { 1 << 53 },
    }
    assert(cuhash.buffer({ { 1, 2, 3 } }, { dtype = "f32" }):save(path, { fields = fields }))
    assert.equal(
      encode_ply(
        "binary_little_endian",
        "element vertex 1;"
          .. xyz
          .. "; property double id; property float red; property uchar green",
        { { "fffdfB", 1, 2, 3, 1 << 53, 0.5, 1 } }
      ),
      support.read_file(path)
    )
  end)
end)
