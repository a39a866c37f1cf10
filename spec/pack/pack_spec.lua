local burnpack = require "spec.support.burnpack"
local cuhash = require "cuhash"
local support = require "spec.support"

local raises, fails = support.assert_raises, support.assert_fails
local map, text, tensor = burnpack.encode_map, burnpack.encode_text, burnpack.encode_tensor

-- Adds every entry to a new pack, so that saving cannot copy the source bytes verbatim.
local function rebuild_pack(pack, order)
  local copy = cuhash.pack.new()
  for _, name in ipairs(order or pack:names()) do
    local id, stored = pack:id(name)
    copy:add(name, pack:get(name), { id = stored and id or nil })
  end
  for key, value in pairs(pack:metadata()) do copy:set(key, value) end
  return copy
end

local function assert_round_trip(pack, order)
  local bytes, path = pack:bytes(), support.get_path "round.bpk"
  assert.is_true(pack:save(path))
  assert.is_true(bytes == support.read_file(path))
  for _, reloaded in ipairs { assert(cuhash.pack.parse(bytes)),
    (assert(cuhash.pack.open(path))) } do
    assert.same(pack:names(), reloaded:names())
    assert.same(pack:metadata(), reloaded:metadata())
    assert.is_true(bytes == reloaded:bytes())
    assert.is_true(bytes == rebuild_pack(reloaded, order):bytes())
  end
  return cuhash.pack.parse(bytes)
end

local function assert_preserved(buffer)
  local reloaded = assert_round_trip(cuhash.pack.new():add("x", buffer)):get "x"
  assert.equal(buffer:dtype(), reloaded:dtype())
  assert.same(buffer:shape(), reloaded:shape())
  assert.is_true(buffer:bytes() == reloaded:bytes())
end

support.describe_each_device(_ENV, "a pack", function(device)
  it("is written as the format specifies", function()
    local pack = cuhash.pack.new():set("test", "round_trip")
    local values = cuhash.buffer({ { 1, 2 }, { 3, 4 } }, { dtype = "f32" })
    pack:add("weights", values, { id = 123456789 })
    local weights = tensor("F32", { 2, 2 }, 0, 16, "param_id", burnpack.encode_uint(123456789))
    local metadata = map("test", text "round_trip")
    local header = map("tensors", map("weights", weights), "metadata", metadata)
    assert.equal(94, #header)
    assert.equal(burnpack.encode_file(header, string.pack("<ffff", 1, 2, 3, 4)), pack:bytes())
  end)

  it("may be empty, or contain only metadata", function()
    assert.equal(burnpack.encode_pack "", assert_round_trip(cuhash.pack.new()):bytes())
    local pack = cuhash.pack.new():set("b", "old"):set("", ""):set("é\0", "x\0y"):set("b", "new")
    assert.same({ b = "new", [""] = "", ["é\0"] = "x\0y" }, assert_round_trip(pack):metadata())
  end)

  it("preserves each type at its extremes, NaN payloads, infinities and negative zero", function()
    local patterns = {
      [1] = { 0, 1, 0x7f, 0x80, 0xff },
      [2] = { 0, 1, 0x7fff, 0x8000, 0xffff, 0x7c00, 0xfc00, 0x7c01, 0x7f80, 0x7f81 },
      [4] = { 0, 1, 0x7fffffff, 0x80000000, 0xffffffff, 0x7f800000, 0xff800000, 0x7f800123 },
      [8] = { 0, 1, math.maxinteger, math.mininteger, -1, 0x7ff0 << 48, 0xfff0 << 48 | 0x123 },
    }
    local mixed, order = cuhash.pack.new(), {}
    for dtype in ("u64 i8 f16 i16 i32 f64 i64 u8 u16 u32 bf16 f32"):gmatch "%S+" do
      local size = tonumber(dtype:match "%d+") // 8
      local bytes = string.pack(("I" .. size):rep(#patterns[size]), table.unpack(patterns[size]))
      assert_preserved(cuhash.buffer(bytes, { dtype = dtype }))
      mixed:add(dtype, cuhash.buffer(bytes, { dtype = dtype }), { id = #order })
      order[#order + 1] = dtype
    end
    assert_preserved(cuhash.buffer { true, false, true })
    assert_round_trip(mixed, order)
  end)

  it("writes every true as 1", function()
    local pack = cuhash.pack.new():add("x", cuhash.buffer("\0\2\255", { dtype = "bool" }))
    assert.equal("\0\1\1", pack:bytes():sub(-3))
  end)

  it("preserves every shape", function()
    for _, shape in ipairs { {}, { 0 }, { 3, 0, 2 }, { 2, 3 }, { 2, 3, 4 }, { 2, 3, 4, 5 },
      { 1, 2, 1, 2, 1, 2, 1, 2 } } do
      assert_preserved(cuhash.random { shape = shape, low = -9, high = 9, seed = #shape,
        dtype = "f32" })
    end
  end)

  it("preserves a tensor of several chunks", function()
    local large = cuhash.random { shape = 2200001, low = 0, high = 1 << 62, seed = 1, dtype = "i64",
      device = "cpu" }
    assert_preserved(large:to(device))
  end)

  it("lays data out in the order added, and sorts names by their bytes", function()
    local order = { "l2", "b", "l10", "empty", "aa", "Z", "a" }
    local pack = cuhash.pack.new()
    for i, name in ipairs(order) do pack:add(name, name == "empty" and {} or { i }) end
    assert.same({ "Z", "a", "aa", "b", "empty", "l10", "l2" },
      assert_round_trip(pack, order):names())
    local data = pack:bytes():sub(-5 * 256 - 4)
    for slot, i in ipairs { 1, 2, 3, 5, 6, 7 } do
      assert.equal(i, (string.unpack("<i4", data, 256 * slot - 255)))
    end
  end)

  it("stays sorted when names are added in descending or random order", function()
    for _, step in ipairs { -1, 389 } do
      local pack, expected = cuhash.pack.new(), {}
      for i = 0, 999 do
        pack:add(("%03d"):format(i * step % 1000), {})
        expected[i + 1] = ("%03d"):format(i)
      end
      assert.same(expected, pack:names())
    end
  end)

  it("preserves 64-bit ids with their tensors, and never saves a generated id", function()
    local ids = { a = 0, b = 23, c = 24, d = -1, e = math.mininteger }
    local pack = cuhash.pack.new():add("none", { 1 }):add("other", { 1 })
    for name, id in pairs(ids) do pack:add(name, { 1 }, { id = id }) end
    local before = pack:bytes()
    pack = cuhash.pack.parse(before)
    for name, id in pairs(ids) do assert.same({ id, true }, { pack:id(name) }) end
    local generated_id, stored = pack:id "none"
    assert.is_false(stored)
    assert.is_true(generated_id ~= 0 and generated_id
      == pack:id "none" and generated_id ~= pack:id "other")
    assert.equal(before, pack:bytes())
    assert.is_false(select(2, cuhash.pack.parse(pack:set("k", "v"):bytes()):id "none"))
    assert.is_nil(pack:id "missing")
  end)

  it("returns a tensor on the requested device, or nil", function()
    local pack = cuhash.pack.parse(cuhash.pack.new():add("x", { { 1.5, 2 } }):bytes())
    assert.equal(device, pack:get("x"):device())
    assert.equal("cpu", pack:get("x", { device = "cpu" }):device())
    assert.same({ dtype = "f64", shape = { 1, 2 }, bytes = 16 }, pack:info "x")
    assert.is_nil(pack:get "y")
    assert.equal("cuhash.pack of 1 tensor and 0 metadata entries", tostring(pack))
  end)

  it("is independent of the input and output buffers", function()
    local index, rows, floats = cuhash.build { 5, 6 }, cuhash.buffer { 7, 8 }, cuhash.buffer { 0.5 }
    local pack = cuhash.pack.new():add("rows", rows):add("floats", floats)
    index:query({ 6, 5 }, { out = rows })
    index:query({ 6, 5 }, { out = pack:get "rows" })
    floats:close()
    local saved_rows, saved_floats = pack:get "rows", pack:get "floats"
    pack:close()
    assert.same({ { 7, 8 }, { 0.5 } }, { saved_rows:totable(), saved_floats:totable() })
    raises("closed cuhash.pack", pack.names, pack)
  end)

  it("saves with no second copy", function()
    local large = cuhash.zeros(10 << 20)
    collectgarbage()
    cuhash.trim()
    local before = cuhash.memory("cpu").used
    assert(cuhash.pack.new():add("x", large):save(support.get_path "large.bpk"))
    assert(cuhash.pack.open(support.get_path "large.bpk"):set("k", "v"):save(support.get_path "large.bpk"))
    assert.is_true(cuhash.memory("cpu").peak - before < 9 << 20)
  end)

  it("can be saved over the file that it was opened from", function()
    local path = support.get_path "same.bpk"
    local values = cuhash.random { shape = 9000, low = 0, high = 99, seed = 3 }
    assert(cuhash.pack.new():add("old", values):save(path))
    local pack = cuhash.pack.open(path)
    for round = 1, 2 do
      assert(pack:set("note", ("x"):rep(999 * round)):add("n" .. round, { 1 }):save(path))
    end
    assert.is_true(values:equals(pack:get "old"))
    assert.is_true(values:equals(cuhash.pack.open(path):get "old"))
    assert.same({ "n1", "n2", "old" }, cuhash.pack.open(path):names())
  end)

  it("reads booleans in every encoding, and Flex32", function()
    local data = burnpack.pad_bytes "\1\0" .. burnpack.pad_bytes "\0\1"
      .. burnpack.pad_bytes(string.pack("<I4I4", 256, 0)) .. string.pack("<f", 1.5)
    local tensors = map("a", tensor("Bool", { 2 }, 0, 2),
      "b", tensor(map("Bool", text "U8"), { 2 }, 256, 258),
      "c", tensor(map("Bool", text "U32"), { 2 }, 512, 520), "d", tensor("Flex32", {}, 768, 772))
    local pack = cuhash.pack.parse(burnpack.encode_file(map("tensors", tensors), data))
    assert.same({ true, false }, pack:get("a"):totable())
    assert.same({ false, true }, pack:get("b"):totable())
    assert.same({ true, false }, pack:get("c"):totable())
    assert.equal(1.5, pack:get("d"):sum())
    assert.equal(burnpack.encode_file(map("tensors", tensors, "metadata", map("k", text "v")),
      data),
      pack:set("k", "v"):bytes())
  end)

  it("reads the unaligned layout, and saves it aligned", function()
    local a, b = tensor("U8", { 3 }, 0, 3), tensor("F64", { 1 }, 3, 11)
    local header = map("tensors", map("a", a, "b", b))
    local pack = cuhash.pack.parse(burnpack.encode_unaligned(header, "\0\0\0"
      .. string.pack("<d", 0.25)))
    assert.same({ 0, 0, 0 }, pack:get("a"):totable())
    assert.same({ 0.25 }, pack:get("b"):totable())
    assert.equal(rebuild_pack(pack):bytes(), pack:bytes())
  end)

  it("rejects invalid arguments", function()
    local pack = cuhash.pack.new():add("x", { 1 })
    raises("already has 'x'", pack.add, pack, "x", { 2 })
    raises("name: a string expected, got 3", pack.add, pack, 3, { 2 })
    raises("buffer", pack.add, pack, "y", "text")
    raises("id: an integer expected", pack.add, pack, "y", { 2 }, { id = 0.5 })
    raises("unknown option 'ids'", pack.add, pack, "y", { 2 }, { ids = 1 })
    raises("text: a string expected", pack.set, pack, "k", 1)
    raises("bytes: a string expected", cuhash.pack.parse)
    local truncated = ("é"):rep(999) .. "\xc3"
    for _, invalid in ipairs { "\xff", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80",
      truncated } do
      raises("name: UTF-8 expected", pack.add, pack, invalid, { 2 })
      raises("text: UTF-8 expected", pack.set, pack, "k", invalid)
    end
    assert.same({ "x" }, pack:names())
    fails("No such file", cuhash.pack.open(support.get_path "absent.bpk"))
    fails("No such file", pack:save(support.get_path "absent/x.bpk"))
  end)
end)

describe("unsupported content in a pack", function()
  local level = map("Block", burnpack.encode_uints { 1 })
  local quantised = map("QFloat", map("value", text "Q8S", "level", level))
  local tensors = map("deep", tensor("U8", { 1, 1, 1, 1, 1, 1, 1, 1, 1 }, 0, 1),
    "new", tensor("F8", { 1 }, 256, 257),
    "q", tensor(quantised, { 3 }, 512, 520, "param_id", "\7", "later", "\xf5"))
  local scalars = map("rate", map("Float", "\xf9\x38\0"), "step", map("Int", "\x20"))
  local data = burnpack.pad_bytes "d" .. burnpack.pad_bytes "n" .. "abc\0wxyz"
  local bytes = burnpack.encode_file(map("tensors", tensors, "scalars", scalars), data)

  it("is preserved when the pack is modified", function()
    local header = map("tensors", tensors, "metadata", map("k", text "v"), "scalars", scalars)
    assert.equal(burnpack.encode_file(header, data), cuhash.pack.parse(bytes):set("k", "v"):bytes())
  end)

  it("makes get return the reason", function()
    local pack = cuhash.pack.parse(bytes)
    fails("'q' cannot be read: it is quantised", pack:get "q")
    fails("element type is unknown", pack:get "new")
    fails("more than 8 axes", pack:get "deep")
    assert.same({ bytes = 8 }, pack:info "q")
    assert.same({ 7, true }, { pack:id "q" })
  end)

  it("may be any CBOR that Burn accepts, and is saved verbatim", function()
    local descriptor = "\xbf" .. text "param_id" .. "\xf6"
      .. text "data_offsets" .. "\x9f\x18\0\2\xff"
      .. text "shape" .. "\x9f\x19\0\2\xff" .. text "dtype" .. text "U8" .. "\xff"
    local header = "\xd9\xd9\xf7" .. map("z", "\x7f\x61a\xff", "tensors", map("x", descriptor))
    local noncanonical = burnpack.encode_file(header .. "rest", "\4\5trailing")
    local pack = assert(cuhash.pack.parse(noncanonical))
    assert.equal(noncanonical, pack:bytes())
    assert.same({ 4, 5 }, cuhash.pack.parse(pack:add("y", { 1 }):bytes()):get("x"):totable())
  end)
end)

describe("files written by Burn", function()
  local function test_fixture(name, body)
    support.it_with_data(_ENV, name, "formats/burnpack/" .. name .. ".bpk", function(path)
      body(assert(cuhash.pack.open(path)), support.read_file(path), path)
    end)
  end

  for _, name in ipairs {
    "burn-mnist-inference-web", "generated/v021_empty", "generated/v021_metadata_only",
    "generated/v021_one_tensor", "generated/v021_all_dtypes", "generated/v021_scalar_and_empty",
    "generated/v021_unsorted_data",
  } do
    test_fixture(name, function(pack, bytes)
      assert.is_true(bytes == pack:bytes())
      for _, tensor_name in ipairs(pack:names()) do
        assert.same(pack:info(tensor_name).shape, pack:get(tensor_name):shape())
      end
      -- A modification forces the header to be re-encoded.
      local key, value = next(pack:metadata())
      local changed = pack:set(key or "k", value or "v"):bytes()
      local header, data = string.unpack("<s4", bytes, 7)
      if not key then
        header = "\xa2" .. header:sub(2) .. text "metadata" .. map("k", text "v")
      end
      assert.is_true(burnpack.encode_file(header, bytes:sub((data + 254) // 256 * 256 + 1))
        == changed)
    end)
  end

  test_fixture("generated/v019_unaligned", function(old, _, path)
    local new = cuhash.pack.open((path:gsub("v019_unaligned", "v021_unsorted_data")))
    assert.same(new:names(), old:names())
    for _, name in ipairs(new:names()) do
      assert.equal(new:get(name):bytes(), old:get(name):bytes())
      assert.equal(new:id(name), (old:id(name)))
    end
  end)

  test_fixture("generated/v019_unaligned_no_param_id", function(pack)
    assert.same({ { 1, 2 }, { 3, 4 } }, pack:get("old_tensor"):totable())
    assert.is_false(select(2, pack:id "old_tensor"))
  end)
end)
