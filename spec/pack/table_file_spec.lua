local cuhash = require "cuhash"
local support = require "spec.support"

local raises, fails = support.assert_raises, support.assert_fails
local MIN, MAX = -(1 << 31), (1 << 31) - 1
local FIXTURE = "spec/fixtures/table_v1.bpk"
local FIXTURE_KEYS = { { 0, -5, 300 }, { 1, 7, 0 }, { 0, -5, 300 }, { 1, 7, 1 }, { 1, 7, 0 } }

-- Serializes all the state that a query result depends on.
local function serialize_table(index)
  local stats, keys, rows = index:stats(), index:keys()
  return ("%d %d %s "):format(stats.rows, stats.dims, stats.batched) .. keys:bytes() .. rows:bytes()
end

local function save_table(index)
  assert.is_true(index:save(support.get_path "index.bpk"))
  return support.get_path "index.bpk"
end

local function assert_round_trip(keys, options)
  local index = cuhash.build(keys, options)
  local path = save_table(index)
  local opened = assert(cuhash.open(path))
  assert.equal(serialize_table(index), serialize_table(opened))
  assert.is_true(cuhash.check(keys, keys, opened:query(keys)))
  assert.equal(support.read_file(path), support.read_file(save_table(opened)))
  return cuhash.pack.open(path)
end

support.describe_each_device(_ENV, "a table file", function(device)
  it("stores keys at the narrowest width that holds their extent", function()
    for extent, dtype in pairs { [0] = "u8", [255] = "u8", [256] = "u16", [65535] = "u16",
      [65536] = "u32", [MAX - MIN] = "u32" } do
      for _, min_key in ipairs { MIN, -((extent + 1) // 2), MAX - extent } do
        local pack = assert_round_trip { { 9, min_key + extent }, { -9, min_key } }
        assert.equal(dtype, pack:info("table.keys").dtype)
        assert.same({ { 18, extent }, { 0, 0 } }, pack:get("table.keys"):totable())
        assert.same({ -9, min_key }, pack:get("table.least"):totable())
      end
    end
  end)

  it("supports any dimension, with or without duplicate keys", function()
    for _, dims in ipairs { 1, 2, 3, 5, 256 } do
      for _, high in ipairs { 3, 3000, MAX } do
        local shape = { 4000 // dims + 7, dims }
        assert_round_trip(cuhash.random { shape = shape, low = -high, high = high, seed = dims })
      end
    end
  end)

  it("stores rows only when some are skipped", function()
    assert.equal(0, #assert_round_trip({ 5, 8, 8 }):get "table.rows")
    assert.same({ 0, 2 }, assert_round_trip({ 5, 5, 8 }):get("table.rows"):totable())
  end)

  it("may be empty, with or without a dimension", function()
    assert_round_trip(cuhash.zeros { 0, 3 })
    assert_round_trip {}
    assert.equal(1, cuhash.open(save_table(cuhash.build {})):insert({ { 1, 2 } }):find(1, 2))
  end)

  it("preserves the row count, inserted keys, and the batch column", function()
    local opened = cuhash.open(save_table(cuhash.build { 5, 5, 8 })):insert { 9 }
    assert.same({ 3, 4 }, opened:query({ 8, 9 }):totable())
    assert.equal(6, cuhash.open(save_table(opened:insert { 5 })):insert({ 1 }):find(1))
    assert_round_trip({ { 0, 5 }, { 1, 5 } }, { batched = true })
  end)

  it("is equivalent to restoring from the keys, the rows and the row count", function()
    local index = cuhash.build(FIXTURE_KEYS, { batched = true })
    local keys, rows = index:keys()
    assert.equal(serialize_table(index),
      serialize_table(cuhash.restore(keys, rows, 5, { batched = true })))
    assert.equal(8, cuhash.restore({}, {}, 7):insert({ 3 }):find(3))
    for _, invalid_rows in ipairs { { 0, 1 }, { 2, 2 }, { 1, 4 } } do
      raises("rows: they must ascend", cuhash.restore, { 5, 6 }, invalid_rows, 3)
    end
  end)

  it("has the same bytes for equal tables, and opens on any device", function()
    local keys = cuhash.random { shape = { 3000, 3 }, low = -9, high = 9, seed = 4 }
    local bytes = support.read_file(save_table(cuhash.build(keys, { device = "cpu" })))
    local path = save_table(cuhash.build(keys:slice(1, 999)):insert(keys:slice(1000)))
    assert.equal(bytes, support.read_file(path))
    assert.equal(device, cuhash.open(path):device())
    assert.equal("cpu", cuhash.open(path, { device = "cpu" }):device())
  end)

  it("of version 1 opens, and matches the current output", function()
    local opened = assert(cuhash.open(FIXTURE))
    assert.same({ 1, 2, 1, 4, 2 }, opened:query(FIXTURE_KEYS):totable())
    assert.same({ 3, 5, true }, { #opened, opened:stats().rows, opened:stats().batched })
    local path = save_table(cuhash.build(FIXTURE_KEYS, { batched = true }))
    assert.equal(support.read_file(FIXTURE), support.read_file(path))
  end)

  it("may be part of a pack, under a name", function()
    local fine, coarse = cuhash.build(FIXTURE_KEYS), cuhash.build { 4, 2 }
    local pack = cuhash.pack.new():add("features", { 0.5, 1.5 }):add("fine", fine)
    local path = support.get_path "both.bpk"
    assert(pack:save(path))
    assert.equal(serialize_table(fine), serialize_table(cuhash.open(path)))
    assert(pack:add("coarse", coarse):set("zone", "north"):save(path))
    coarse:insert { 7 }
    for _, source in ipairs { pack, (cuhash.pack.open(path)) } do
      assert.same({ "coarse", "fine" }, source:tables())
      assert.equal(serialize_table(fine), serialize_table(source:get "fine"))
      assert.equal(2, #source:get "coarse")
      assert.same({ 0.5, 1.5 }, source:get("features"):totable())
    end
    assert.equal(2, cuhash.open(path, { name = "coarse" }):find(2))
    fails("holds 2 tables; select one by name", cuhash.open(path))
    fails("table 'features' is not in the pack", cuhash.open(path, { name = "features" }))
  end)

  it("rejects a duplicate table or tensor name, and leaves the pack unchanged", function()
    local index = cuhash.build { 1 }
    local pack = cuhash.pack.new():add("a", { 1 }):add("b.rows", { 1 }):add("c", index)
    local before = pack:bytes()
    raises("already has 'a'", pack.add, pack, "a", index)
    raises("already has 'b.rows'", pack.add, pack, "b", index)
    raises("already has 'c'", pack.add, pack, "c", { 1 })
    raises("only valid for a buffer", pack.add, pack, "d", index, { id = 1 })
    assert.equal(before, pack:bytes())
  end)
end)

describe("a damaged table file", function()
  local bytes = support.read_file(FIXTURE)

  local function open_bytes(damaged)
    local path = support.write_file("damaged.bpk", damaged)
    local index, message = cuhash.open(path, { device = "cpu" })
    os.remove(path)
    assert(index or message:sub(1, #path + 2) == path .. ": " and #message > #path + 10, message)
    return index, message
  end

  it("is rejected when truncated to any length", function()
    for length = 0, #bytes - 1 do fails("truncated", open_bytes(bytes:sub(1, length))) end
  end)

  it("is rejected, or gives correct results, with any byte changed", function()
    local expected, rejection_count = serialize_table(cuhash.open(FIXTURE)), 0
    for offset = 1, #bytes do
      for _, flip in ipairs { 1, 2, 0x10, 0x80, 0xff } do
        local changed = string.char(bytes:byte(offset) ~ flip)
        local index = open_bytes(bytes:sub(1, offset - 1) .. changed .. bytes:sub(offset + 1))
        assert(not index or serialize_table(index) == expected, offset)
        rejection_count = rejection_count + (index and 0 or 1)
      end
    end
    assert.is_true(rejection_count > 1000)
  end)

  it("is rejected with its cause", function()
    fails("checksum does not match", open_bytes(bytes:sub(1, -2) .. "\1"))
    fails("checksum does not match", open_bytes((bytes:gsub("numbered=5", "numbered=6"))))
    fails("has version 3, newer than", open_bytes((bytes:gsub("version=1", "version=3"))))
    fails("metadata is malformed", open_bytes((bytes:gsub("batched", "botched"))))
    fails("'table.rows' is missing", open_bytes((bytes:gsub("table.rows", "table.rowz"))))
    fails("wrong types or shapes", open_bytes((bytes:gsub("U16", "I16"))))
    fails("holds no table", open_bytes(cuhash.pack.new():add("x", { 1 }):bytes()))
    fails("No such file", cuhash.open(support.get_path "absent.bpk"))
  end)
end)
