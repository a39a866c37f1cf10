-- Behavior common to all formats.
local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local extensions_with_fields = { "csv", "tsv", "txt", "asc", "xyz", "pts", "ply", "pcd", "bpk" }

support.describe_each_device(_ENV, "saving", function(device)
  local extremes = {
    i8 = { -128, 127, 0 },
    u8 = { 0, 255, 1 },
    i16 = { -32768, 32767, 0 },
    u16 = { 0, 65535, 1 },
    i32 = { -2147483648, 2147483647, 0 },
    u32 = { 0, 4294967295, 1 },
    i64 = { -(1 << 53), 1 << 62, 0 },
    u64 = { 0, 1 << 63, 1 },
    f16 = { 0.1, -65504, 0 / 0 },
    bf16 = { 0.1, 1e38, -1 / 0 },
    f32 = { 0.1, 1e-45, 3.4e38 },
    f64 = { 6000000.0625, 5e-324, -1.7976931348623157e308 },
    bool = { 1, 0, 1 },
  }
  for _, extension in ipairs(extensions_with_fields) do
    it("as ." .. extension .. " keeps the values of every type", function()
      local path, fields = support.get_path("kept." .. extension), {}
      for dtype, values in pairs(extremes) do
        fields[dtype] = cuhash.buffer(values, { dtype = dtype })
      end
      for _, column in pairs(fields) do
        local points = column:columns { 1, 1, 1 }
        assert.is_true(points:save(path, { fields = fields }))
        local loaded, actual = cuhash.load(path, { fields = true })
        assert.is_true(loaded:equals(points))
        assert.equal(device, loaded:device())
        for name, field in pairs(fields) do
          assert.is_true(actual[name]:equals(field), name)
        end
      end
    end)

    it("as ." .. extension .. " keeps no rows, one row and numbered fields", function()
      local path = support.get_path("few." .. extension)
      for rows = 0, 1 do
        local points = cuhash.zeros { rows, 3 }
        local column = cuhash.zeros(rows)
        for _, fields in ipairs { {}, { ["4"] = column, ["5"] = column } } do
          assert(points:save(path, { fields = fields }))
          local loaded, actual = cuhash.load(path, { fields = true })
          assert(loaded, actual)
          assert.same(
            { { rows, 3 }, files.to_lists(fields) },
            { loaded:shape(), files.to_lists(actual) }
          )
        end
      end
    end)
  end

  it("raises for data that a format cannot store, and leaves the old file", function()
    local points = cuhash.buffer { { 1, 2, 3 } }
    local function assert_save_raises(text, name, values, fields)
      local path = support.write_file(name, "old")
      support.assert_raises(text, values.save, values, path, { fields = fields })
      assert.equal("old", support.read_file(path))
    end
    assert_save_raises("cannot store exactly", "a.ply", cuhash.buffer { { 1, 2, (1 << 53) + 1 } })
    assert_save_raises("N x 3 positions", "a.pcd", cuhash.buffer { { 1, 2 } })
    assert_save_raises("N or N x C", "a.csv", cuhash.zeros { 1, 2, 3 })
    assert_save_raises("no fields", "a.npy", points, { a = { 1 } })
    assert_save_raises("1 rows expected of 'a'", "a.ply", points, { a = { 1, 2 } })
    assert_save_raises("printable ASCII", "a.ply", points, { ["a\nend_header"] = { 1 } })
    assert_save_raises("duplicate name", "a.pcd", points, { ["a b"] = { 1 }, a_b = { 1 } })
    assert_save_raises("packed color", "a.pcd", points, { rgb = { 1 } })
    assert_save_raises("two columns would be named 'a_1'", "a.csv", points, { a = { { 1, 2 } }, a_1 = { 1 } })
    assert_save_raises("a string expected", "a.csv", points, { { 1 } })
  end)
end)

support.describe_each_device(_ENV, "a .bin scan", function()
  local scan = string.pack("<ffffffffff", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)

  it("gives positions, and fields named by number", function()
    local values, dtype, lists = files.read("a.bin", scan, { width = 5 })
    assert.same(
      { { { 1, 2, 3 }, { 6, 7, 8 } }, "f32", { ["4"] = { 4, 9 }, ["5"] = { 5, 10 } } },
      { values, dtype, lists }
    )
  end)

  it("needs a width that fits", function()
    files.assert_rejected("width = 4 (KITTI), 5 (nuScenes) or 6 (ScanNet)", "a.bin", scan)
    files.assert_rejected("its width is not 4", "a.bin", scan, { width = 4 })
    support.assert_raises("width: at least 3", cuhash.load, support.write_file("a.bin", scan), { width = 2 })
  end)
end)

support.describe_each_device(_ENV, "loading a pack", function()
  it("gives its only tensor, of any shape", function()
    for _, shape in ipairs { {}, { 0, 2 }, { 3, 2, 2 } } do
      local path, saved =
        support.get_path "a.bpk",
        cuhash.random { shape = shape, low = 0, high = 9, seed = 1, dtype = "u8" }
      assert(saved:save(path))
      local loaded = assert(cuhash.load(path))
      assert.same(
        { "u8", shape, saved:bytes() },
        { loaded:dtype(), loaded:shape(), loaded:bytes() }
      )
      assert.same({ "values" }, cuhash.pack.open(path):names())
    end
  end)

  it("needs a name among several", function()
    local bytes =
      cuhash.pack.new():add("b", { { 1, 2 }, { 3, 4 } }):add("a", { 5, 6 }):add("c", { 7 }):bytes()
    local values, _, lists = files.read("a.bpk", bytes, { name = "b" })
    assert.same({ { { 1, 2 }, { 3, 4 } }, { a = { 5, 6 } } }, { values, lists })
    assert.same({ { 2 }, { 4 } }, (files.read("a.bpk", bytes, { name = "b", columns = { 2 } })))
    files.assert_rejected("the option name can select one of: a, b, c", "a.bpk", bytes)
    files.assert_rejected("no tensor 'd', only: a, b, c", "a.bpk", bytes, { name = "d" })
    files.assert_rejected("no tensor", "a.bpk", cuhash.pack.new():bytes())
  end)

  it("gives the fields of a tensor that has no columns", function()
    local pack = cuhash.pack.new():add("a", { 7, 8 }):add("none", cuhash.zeros { 2, 0 })
    local path = support.write_file("none.bpk", pack:add("z", { 4, 5 }):bytes())
    local values, fields = cuhash.load(path, { name = "none", fields = true })
    assert.same({ { 2, 0 }, { 7, 8 }, { 4, 5 } },
      { values:shape(), fields.a:totable(), fields.z:totable() })
  end)

  it("gives a table's keys", function()
    local path = support.get_path "table.bpk"
    assert(cuhash.build { { 5, -1 }, { 5, -1 }, { 300, 2 }, { 0, 0 } }:save(path))
    assert.same({ { 5, -1 }, { 300, 2 }, { 0, 0 } }, (files.read("a.bpk", support.read_file(path))))
  end)
end)

describe("a file", function()
  local points = cuhash.buffer { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 }, { 1, 1, 1 } }

  it("that cannot be read or written gives nil and a message", function()
    local missing = support.get_path "missing/a.npy"
    support.assert_fails(missing .. ": No such file", cuhash.load(missing))
    support.assert_fails(missing .. ": No such file", points:save(missing))
    support.assert_fails("Is a directory", cuhash.load(support.get_path ""))
    support.assert_fails("can be read (npy, ", cuhash.load(support.write_file("a.fbx", "1 2 3")))
    support.assert_fails("can be written", points:save(support.get_path "a.bin"))
    support.assert_raises("No such file", cuhash.chunks, missing)
  end)

  it("accepts an explicit format", function()
    local path = support.get_path "points"
    assert(points:save(path, { format = "ply" }))
    assert.is_true(cuhash.load(path, { format = "ply" }):equals(points))
    assert.equal(1, select("#", cuhash.load(path, { format = "ply", fields = false })))
  end)

  it("is not read with invalid options", function()
    local path = support.write_file("a.csv", "1,2\n")
    for text, options in pairs {
      ["unknown option 'rows'"] = { rows = 1 },
      ["format: one of"] = { format = "fbx" },
      ["columns: a list"] = { columns = "x" },
      ["columns: at least one"] = { columns = {} },
      ["columns: 1 to"] = { columns = { 0 } },
      ["fields: a list expected"] = { fields = { a = true } },
      ["decimal: "] = { decimal = ";" },
      ["width: "] = { width = 0 },
    } do
      support.assert_raises(text, cuhash.load, path, options)
    end
    support.assert_raises("rows: 1 to", cuhash.chunks, path, { rows = 0 })
  end)

  it("in chunks reports its progress, and is closed with the loop", function()
    local path, fractions = support.get_path "a.npy", {}
    assert(points:save(path))
    local chunks = cuhash.chunks(path, { rows = 3 })
    assert.same(
      { 4, 0, "cuhash.chunks, 0 of 4 rows read" },
      { chunks:rows(), chunks:progress(), tostring(chunks) }
    )
    for _ in chunks do
      fractions[#fractions + 1] = chunks:progress()
    end
    assert.same({ 0.75, 1 }, fractions)
    assert.is_nil(chunks())
    local loop = { cuhash.chunks(path) }
    for chunk in table.unpack(loop, 1, 4) do
      assert.is_true(chunk:equals(points))
    end
    support.assert_raises("closed cuhash.chunks", loop[1])
  end)

  it("in chunks allocates one chunk at a time", function()
    local saved =
      cuhash.random { shape = { 300000, 3 }, low = 0, high = 99, seed = 1, device = "cpu" }
    for _, extension in ipairs { "npy", "csv", "ply", "pcd", "bpk" } do
      local path, sum = support.get_path("big." .. extension), 0
      assert(saved:save(path))
      collectgarbage()
      cuhash.trim()
      local before = cuhash.memory "cpu".used
      for chunk in cuhash.chunks(path, { rows = 10000, device = "cpu" }) do
        sum = sum + chunk:sum()
        chunk:close()
      end
      assert.equal(saved:sum(), sum)
      assert.is_true(cuhash.memory "cpu".peak - before < 400000)
    end
  end)
end)
