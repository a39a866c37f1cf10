-- The grid of tables, table files and tiled tables.
local cuhash = require "cuhash"
local support = require "spec.support"

local raises, fails = support.assert_raises, support.assert_fails
local KEYS = { { 0, -5, 300 }, { 1, 7, 0 }, { 0, -5, 300 }, { 1, 7, 1 }, { 1, 7, 0 } }
local OPTIONS = { batched = true, size = { 0.05, 2 }, origin = -0.1 }
local EXPECTED_GRID = { { 0.05, 2 }, { -0.1, -0.1 } }

local function get_grid(index)
  local stats = index:stats()
  return { stats.size, stats.origin }
end

local function write_tiled(path, keys, options)
  local writer <close> = assert(cuhash.tiled.create(path, options))
  writer:append(keys)
  return writer:finish()
end

local FORMATS = {
  ["table file"] = {
    fixtures = { "spec/fixtures/table_v1.bpk", "spec/fixtures/table_v2.bpk" },
    write = function(path, keys, options) return cuhash.build(keys, options):save(path) end,
    open = cuhash.open,
  },
  ["tiled table"] = {
    fixtures = { "spec/fixtures/grid-v1.tiles", "spec/fixtures/grid-v2.tiles" },
    write = write_tiled,
    open = cuhash.tiled.open,
  },
}

support.describe_each_device(_ENV, "a table's grid", function()
  it("has one number for each spatial axis, and is absent by default", function()
    assert.same({}, get_grid(cuhash.build(KEYS)))
    assert.same({ { 0.5, 0.5, 0.5 }, { 0, 0, 0 } }, get_grid(cuhash.build(KEYS, { size = 0.5 })))
    assert.same(EXPECTED_GRID, get_grid(cuhash.build(KEYS, OPTIONS)))
    assert.same({ { 2 }, { 3 } }, get_grid(cuhash.restore({ 7 }, { 4 }, 5, { size = 2, origin = 3 })))
  end)

  it("is kept by copies, inserts and packs, and does not affect queries", function()
    local index = cuhash.build(KEYS, OPTIONS):insert { { 2, 2, 2 } }
    local pack = cuhash.pack.new():add("index", index)
    for _, copy in ipairs { index:to "cpu", index } do
      assert.same(EXPECTED_GRID, get_grid(copy))
      assert.equal(6, copy:find(2, 2, 2))
    end
    index:close()
    assert.same(EXPECTED_GRID, get_grid(pack:get "index"))
  end)

  it("applies to the first keys of a table that has no dimensions", function()
    assert.same({ { 2, 2 }, { 0, 0 } }, get_grid(cuhash.build({}, { size = 2 }):insert { { 1, 1 } }))
    local index = cuhash.build({}, { size = { 1, 2 } })
    raises("grid has 2 axes, but these have 3", index.insert, index, KEYS)
    raises("grid has 2 axes, but these have 3", write_tiled, support.get_path "grid", KEYS,
      { size = { 1, 2 } })
  end)

  it("rejects invalid options", function()
    raises("one for each of 2 axes", cuhash.build, KEYS, { batched = true, size = { 1, 2, 3 } })
    for _, create in ipairs {
      function(options) return cuhash.build(KEYS, options) end,
      function(options) return cuhash.tiled.create(support.get_path "invalid.tiles", options) end,
    } do
      raises("size: a positive, finite number expected, got 0", create, { size = 0 })
      raises("origin: a finite number", create, { size = 1, origin = math.huge })
      raises("origin: the option size is required", create, { origin = 1 })
      raises("one for each of 3 axes", create, { size = { 1, 2, 3 }, origin = { 1, 2 } })
    end
  end)

  for name, format in pairs(FORMATS) do
    local function write_bytes(keys, options)
      assert(format.write(support.get_path "grid", keys, options))
      return support.read_file(support.get_path "grid")
    end

    it("is absent from a version 1 " .. name, function()
      assert.same({}, get_grid(assert(format.open(format.fixtures[1]))))
    end)

    it("is in a version 2 " .. name .. ", which matches the current output", function()
      local index <close> = assert(format.open(format.fixtures[2]))
      assert.same(EXPECTED_GRID, get_grid(index))
      assert.same({ 1, 2, 1, 4, 2 }, index:query(KEYS):totable())
      assert.equal(support.read_file(format.fixtures[2]), write_bytes(KEYS, OPTIONS))
    end)

    it("gives a " .. name .. " the same bytes however it is written", function()
      assert.equal(write_bytes(KEYS, { size = 2 }), write_bytes(KEYS, { size = { 2, 2, 2 }, origin = -0.0 }))
    end)

    it("is stored in an empty " .. name, function()
      write_bytes({}, { size = { 1, 2 } })
      assert.same({ { 1, 2 }, { 0, 0 } }, get_grid(assert(format.open(support.get_path "grid"))))
    end)

    it("is under the checksum of a " .. name, function()
      local bytes = support.read_file(format.fixtures[2])
      local first, last = bytes:find(("<dddd"):pack(0.05, 2, -0.1, -0.1), 1, true)
      for offset = first, last do
        local flipped = string.char(bytes:byte(offset) ~ 1)
        local changed = bytes:sub(1, offset - 1) .. flipped .. bytes:sub(offset + 1)
        fails("checksum", format.open(support.write_file("changed", changed)))
      end
    end)
  end

  it("does not keep cuhash.load from reading a table file's keys", function()
    assert.equal(3, #assert(cuhash.load "spec/fixtures/table_v2.bpk"))
  end)
end)
