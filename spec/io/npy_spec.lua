local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local encode_npy = files.encode_npy

local function pack_values(format, values)
  return string.pack(format:sub(1, 1) .. format:sub(2):rep(#values), table.unpack(values))
end

local function encode_structured(descr, shape, body)
  local header = ("{'descr': %s, 'fortran_order': False, 'shape': %s, }\n"):format(descr, shape)
  return "\x93NUMPY" .. string.pack("<BBs2", 1, 0, header) .. body
end

support.describe_each_device(_ENV, "a .npy file", function(device)
  it("is read in every type, byte order, layout and version", function()
    local types = {
      i8 = "i1",
      i16 = "i2",
      i32 = "i4",
      i64 = "i8",
      u8 = "I1",
      u16 = "I2",
      u32 = "I4",
      u64 = "I8",
      f32 = "f",
      f64 = "d",
    }
    for dtype, format in pairs(types) do
      for order in ("<>"):gmatch "." do
        local descr = order .. dtype:sub(1, 1) .. string.packsize(format)
        for version = 1, 3 do
          local fortran = version == 2
          local body =
            pack_values(order .. format, fortran and { 1, 4, 2, 5, 3, 99 } or { 1, 2, 3, 4, 5, 99 })
          local values, actual = files.read("a.npy", encode_npy(descr, "(2, 3)", body, fortran, version))
          assert.same({ { { 1, 2, 3 }, { 4, 5, 99 } }, dtype }, { values, actual })
        end
      end
    end
    assert.same({ 1.5, -2 }, (files.read("a.npy", encode_npy(">f2", "(2L,)", "\x3e\0\xc0\0"))))
    assert.same({ true, false }, (files.read("a.npy", encode_npy("|b1", "(2,)", "\1\0"))))
  end)

  it("is read in Fortran order at any rank", function()
    local stored = {}
    for k = 0, 3 do
      for j = 0, 2 do
        for i = 0, 4 do
          stored[#stored + 1] = i * 100 + j * 10 + k
        end
      end
    end
    local values = files.read("a.npy", encode_npy("<i2", "(5, 3, 4)", pack_values("<i2", stored), true))
    for i = 0, 59 do
      assert.equal(
        i // 12 * 100 + i // 4 % 3 * 10 + i % 4,
        values[i // 12 + 1][i // 4 % 3 + 1][i % 4 + 1]
      )
    end
  end)

  it("keeps every type and shape", function()
    local path = support.get_path "kept.NPY"
    for dtype in ("i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 bool"):gmatch "%S+" do
      for _, shape in ipairs { {}, { 0 }, { 7 }, { 0, 3 }, { 3, 0 }, { 2, 1, 2, 1, 2, 1, 2, 3 } } do
        local saved = cuhash.random { shape = shape, low = 0, high = 100, seed = 1 }:astype(dtype)
        assert.is_true(saved:save(path))
        local loaded = assert(cuhash.load(path))
        assert.same(
          { dtype, shape, device, saved:bytes() },
          { loaded:dtype(), loaded:shape(), loaded:device(), loaded:bytes() }
        )
      end
    end
  end)

  it("is written as NumPy writes it", function()
    local path = support.get_path "a.npy"
    assert(cuhash.buffer { 1, 2 }:save(path))
    local header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }"
    assert.equal(
      "\x93NUMPY\1\0\118\0" .. header .. (" "):rep(117 - #header) .. "\n\1\0\0\0\2\0\0\0",
      support.read_file(path)
    )
  end)

  it("gives selected columns, in a selected type", function()
    for _, fortran in ipairs { false, true } do
      local body = pack_values("<f", fortran and { 1, 4, 2, 5, 3, 6.5 } or { 1, 2, 3, 4, 5, 6.5 })
      local bytes = encode_npy("<f4", "(2, 3)", body, fortran)
      local values, dtype, fields =
        files.read("a.npy", bytes, { columns = { 2, 1, 1 }, dtype = "u8" })
      assert.same(
        { { { 2, 1, 1 }, { 5, 4, 4 } }, "u8", { ["3"] = { 3, 6.5 } } },
        { values, dtype, fields }
      )
      files.assert_rejected(
        "row 2 holds a value that is not an integer in the range of i32",
        "a.npy",
        bytes,
        { dtype = "i32" }
      )
      files.assert_rejected("the file has no column 4, only 3", "a.npy", bytes, { columns = { 4 } })
    end
  end)

  it("is read as bf16 from either spelling of V2", function()
    for _, descr in ipairs { "<V2", "|V2" } do
      local values, dtype = files.read("a.npy", encode_npy(descr, "(1,)", "\xc0\x3f"))
      assert.same({ { 1.5 }, "bf16" }, { values, dtype })
    end
  end)

  it("gives the positions and fields of a structured array", function()
    for order in ("<>"):gmatch "." do
      local descr = ("[('id', '|S3'), ('', '|V1'), ('z', '@f4'), (('Y axis', 'y'), '@f4'), "
        .. "('x', '@f4'), ('rgb', '|u1', (3,)), ('t', '@i8')]"):gsub("@", order)
      local body = string.pack(order .. "c4fffBBBi8", "ab", 3, 2, 1, 7, 8, 9, math.maxinteger):rep(3)
      for _, shape in ipairs { "(3,)", "(1, 3)" } do
        local values, dtype, fields = files.read("a.npy", encode_structured(descr, shape, body))
        assert.same({ 3, { 1, 2, 3 }, "f32" }, { #values, values[3], dtype })
        assert.same({ { 7, 8, 9 }, math.maxinteger }, { fields.rgb[3], fields.t[3], fields.id })
      end
      local bytes = encode_structured(descr, "(3,)", body)
      files.assert_rejected("the column 'id' is not numeric", "a.npy", bytes, { fields = "all" })
      files.assert_rejected("the column 'id' is not numeric", "a.npy", bytes, { columns = { 1 } })
    end
  end)

  it("gives every column of a structured array that names no axes", function()
    local bytes = encode_structured("[('a', '<i2'), ('b', '|u1')]", "(1,)", "\1\1\2")
    assert.same({ { 257, 2 } }, (files.read("a.npy", bytes)))
    files.assert_truncations_rejected("a.npy", bytes)
    for file_bytes, expected in pairs { [bytes] = true, [encode_npy("|u1", "(1, 1)", "\1")] = false } do
      local chunks <close> = cuhash.chunks(support.write_file("a.npy", file_bytes))
      assert.equal(expected, chunks:has_column_names())
    end
  end)

  it("is rejected with a structure that has no flat layout", function()
    for descr, message in pairs {
      ["[('a', [('b', '<i4')])]"] = "the field 'a' is a nested structure",
      ["[('a', '|O')]"] = "the field 'a' has the unsupported descr '|O'",
      ["[('a', '<i4'), ('b', '>i4')]"] = "the field 'b' has another byte order",
      ["[('a', '<f8', (999999999,))]"] = "ends beyond 2 GiB",
      ["[]"] = "descr lists no field",
    } do
      files.assert_rejected(message, "a.npy", encode_structured(descr, "(0,)", ""))
    end
  end)

  it("is converted identically on many threads", function()
    local path, saved =
      support.get_path "big.npy", cuhash.random { shape = { 400000, 3 }, low = -9, high = 9, seed = 2 }
    assert(saved:save(path))
    assert.is_true(cuhash.load(path, { dtype = "i8", device = "cpu" }):equals(saved))
  end)

  it("is rejected when corrupt, before its size is allocated", function()
    files.assert_truncations_rejected("a.npy", encode_npy("<i4", "(2,)", ("\0"):rep(8)))
    files.assert_rejected("truncated", "a.npy", encode_npy("<i4", "(1000000000000, 3)", ""))
    local overflowing = encode_npy("<i4", "(9999999999, 9999999999)", "")
    files.assert_rejected("overflows a 64-bit byte count", "a.npy", overflowing)
    files.assert_rejected("'<c8'", "a.npy", encode_npy("<c8", "(0,)", ""))
    files.assert_rejected("'|O'", "a.npy", encode_npy("|O", "(0,)", ""))
    files.assert_rejected("more than 8 axes", "a.npy", encode_npy("<i4", "(1,1,1,1,1,1,1,1,0)", ""))
    files.assert_rejected("not a dictionary", "a.npy", encode_npy("<i4", "(-1,)", ""))
    files.assert_rejected("version 4", "a.npy", encode_npy("<i4", "(0,)", "", false, 4))
    files.assert_rejected("unzip", "a.npy", "PK\3\4 and so on")
  end)
end)
