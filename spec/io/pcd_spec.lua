local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local function encode_pcd(header, points, data, body)
  return ("# made by hand\nVERSION .7\n%s\nWIDTH 1\nHEIGHT %d\nPOINTS %d\nDATA %s\n%s"):format(
    header:gsub("; ?", "\n"),
    points,
    points,
    data,
    body
  )
end

local function encode_literals(bytes)
  return (
    bytes:gsub(
      (".?"):rep(32),
      function(run) return #run > 0 and string.char(#run - 1) .. run or "" end
    )
  )
end

-- Back-references that copy `length` bytes, at least 264 or none, from `distance` bytes earlier.
local function encode_references(length, distance)
  local function encode_token(size)
    return string.char(0xe0 | (distance - 1) >> 8, size - 9, (distance - 1) & 0xff)
  end
  local rest = length % 132
  return encode_token(132):rep(length // 132 - 1) .. encode_token(132 + rest)
end

local function encode_block(tokens, size) return string.pack("<I4I4", #tokens, size) .. tokens end

local xyz = "FIELDS x y z; SIZE 4 4 4; TYPE F F F"

support.describe_each_device(_ENV, "a PCD file", function()
  local header = "FIELDS n _ Z Y X rgba t; SIZE 2 1 8 8 8 4 8;"
    .. "TYPE I U F F F U U; COUNT 2 3 1 1 1 1 1"
  local record = "<i2i2xxxdddI4I8"
  local planes = string.pack(
    "<i2i2i2i2i2i2dddddddddI4I4I4I8I8I8",
    -1,
    2,
    3,
    4,
    5,
    6,
    3,
    6,
    9,
    2,
    5,
    8,
    6000000.0625,
    4,
    7,
    0x04010203,
    0,
    0xffffffff,
    1,
    2,
    (1 << 62) + 1
  )
  for data, body in pairs {
    ascii = "-1 2 0 0 0 3 2 6000000.0625 67174915 1\n3 4 0 0 0 6 5 4 0 2\n"
      .. "5 6 0 0 0 9 8 7 4294967295 4611686018427387905\n",
    binary = record:pack(-1, 2, 3, 2, 6000000.0625, 0x04010203, 1)
      .. record:pack(3, 4, 6, 5, 4, 0, 2)
      .. record:pack(5, 6, 9, 8, 7, 0xffffffff, (1 << 62) + 1),
    binary_compressed = encode_block(encode_literals(planes), #planes),
  } do
    it("in " .. data .. " gives positions, colors and fields of several elements", function()
      local bytes = encode_pcd(header, 3, data, body)
      local values, dtype, lists =
        files.read("a.pcd", bytes .. (data == "ascii" and "" or "\0\0\0"))
      assert.same(
        { { { 6000000.0625, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, "f64" },
        { values, dtype }
      )
      assert.same(
        {
          n = { { -1, 2 }, { 3, 4 }, { 5, 6 } },
          red = { 1, 0, 255 },
          green = { 2, 0, 255 },
          blue = { 3, 0, 255 },
          alpha = { 4, 0, 255 },
          t = { 1, 2, (1 << 62) + 1 },
        },
        lists
      )
      assert.same(
        { 1, 2, -1, 2 },
        files.read("a.pcd", bytes, { columns = { "red", "green", "n" } })[1]
      )
      files.assert_truncations_rejected("a.pcd", data == "ascii" and bytes:sub(1, -20) or bytes)
    end)

    it("in " .. data .. " may be empty, but cannot declare more rows than it holds", function()
      assert.same({ 0, 3 }, cuhash.load(support.write_file("a.pcd", encode_pcd(xyz, 0, data, ""))):shape())
      files.assert_rejected("declares", "a.pcd", encode_pcd(header, 1 << 50, data, body))
    end)
  end

  it("unpacks a color that is written as a float, and keeps NaNs", function()
    local color = ("%.9g"):format(string.unpack("<f", "\3\2\1\0"))
    local path =
      support.write_file("a.pcd", encode_pcd("FIELDS x y z rgb", 1, "ascii", "nan nan 0.1 " .. color))
    local points, fields = cuhash.load(path, { fields = true })
    assert.is_true(points:equals { { 0 / 0, 0 / 0, 0.1 } })
    assert.same({ red = { 1 }, green = { 2 }, blue = { 3 } }, files.to_lists(fields))
  end)

  it("is decompressed across chunks, with back-references at the maximum distance", function()
    local rows, period = 2048 * 150, 8192
    local pattern = cuhash.random { shape = 2048, low = 0, high = 1 << 30, seed = 1 }:bytes()
    local tokens = encode_literals(pattern) .. encode_references(rows * 16 - period, period)
    local path = support.write_file(
      "a.pcd",
      encode_pcd(
        "FIELDS skipped x y z; TYPE I I I I",
        rows,
        "binary_compressed",
        encode_block(tokens, rows * 16)
      )
    )
    local column = cuhash.buffer(pattern:rep(150), { dtype = "i32", device = "cpu" })
    assert.is_true(cuhash.load(path, { device = "cpu" }):equals(column:columns { 1, 1, 1 }))
    files.check_chunks(path, 100001, { device = "cpu" })
  end)

  it("is rejected with the cause", function()
    files.assert_rejected("no line 'DATA'", "a.pcd", "ply\n")
    files.assert_rejected("DATA is 'zip'", "a.pcd", encode_pcd(xyz, 0, "zip", ""))
    local invalid_size = "FIELDS x y z; SIZE 4 4 3"
    files.assert_rejected("for the field 'z'", "a.pcd", encode_pcd(invalid_size, 0, "binary", ""))
    files.assert_rejected(
      "not WIDTH x HEIGHT",
      "a.pcd",
      xyz:gsub("; ", "\n") .. "\nWIDTH 2\nHEIGHT 2\nPOINTS 3\nDATA ascii\n"
    )
    local invalid_reference = encode_block("\xe0\3\0", 12)
    files.assert_rejected("corrupt", "a.pcd", encode_pcd(xyz, 1, "binary_compressed", invalid_reference))
    files.assert_rejected(
      "does not hold",
      "a.pcd",
      encode_pcd(xyz, 300000000, "binary_compressed", encode_block("\0a", 3600000000))
    )
  end)

  it("is written with its color packed", function()
    local function create_u8(value) return cuhash.buffer({ value }, { dtype = "u8" }) end
    local path = support.get_path "a.pcd"
    local fields = { red = create_u8(1), green = create_u8(2), blue = create_u8(3), n = { { 4, 5 } } }
    assert(cuhash.buffer({ { 1, 2, 3 } }, { dtype = "f32" }):save(path, { fields = fields }))
    assert.equal(
      "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n"
        .. "FIELDS x y z n rgb\nSIZE 4 4 4 4 4\n"
        .. "TYPE F F F I F\nCOUNT 1 1 1 2 1\nWIDTH 1\nHEIGHT 1\n"
        .. "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 1\nDATA binary\n"
        .. string.pack("<fffi4i4", 1, 2, 3, 4, 5)
        .. "\3\2\1\0",
      support.read_file(path)
    )
  end)
end)
