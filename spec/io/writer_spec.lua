local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local function load_all(path)
  return assert(cuhash.load(path, { fields = true }))
end

local function save_and_read(name, points, options)
  local path = support.get_path(name)
  assert(cuhash.buffer(points):save(path, options))
  return support.read_file(path), load_all(path)
end

support.describe_each_device(_ENV, "a writer", function()
  -- Only the last row needs f64, and has 16-bit colours.
  local function write_both_ways(extension, row_count)
    local points = cuhash.buffer { { 1, 2, 3 }, { 0.5, 0.25, 8 }, { 500000.123, 5, 6 } }
    local red = cuhash.buffer({ 200, 3, 51400 }, { dtype = "u16" })
    local fields = extension ~= "npy" and { red = red, green = red, blue = red } or {}
    local expected = support.get_path("saved." .. extension)
    local path = support.write_file("a." .. extension, "old")
    assert(points:save(expected, { fields = fields }))
    local writer <close> = assert(cuhash.create_writer(path, { row_count = row_count }))
    for _, range in ipairs { { 1, 0 }, { 1, 2 }, { 3, 3 } } do
      local chunk_fields = {}
      for name, field in pairs(fields) do
        chunk_fields[name] = field:slice(range[1], range[2])
      end
      writer:append(points:slice(range[1], range[2]), { fields = chunk_fields })
    end
    assert.equal("old", support.read_file(path))
    assert.is_true(writer:finish())
    assert.equal(support.read_file(expected), support.read_file(path))
    assert.is_true(files.are_close(load_all(path), points, 1e-9))
  end

  for extension in ("npy csv tsv xyz pts ply pcd las" .. (files.has_laszip and " laz" or "")):gmatch "%S+" do
    it("writes the bytes of save as ." .. extension, function()
      write_both_ways(extension)
      write_both_ways(extension, 3)
    end)

    it("with no chunk writes an empty ." .. extension, function()
      local path = support.get_path("empty." .. extension)
      assert(assert(cuhash.create_writer(path)):finish())
      assert.same({ 0, 3 }, load_all(path):shape())
    end)
  end

  it("leaves the old file unless it finishes", function()
    local path, point = support.write_file("a.ply", "old"), { { 1, 2, 3 } }
    local function start_writer(row_count)
      local writer = assert(cuhash.create_writer(path, { row_count = row_count }))
      return writer:append(point, { fields = { a = { 1 } } })
    end
    start_writer():close()
    for text, chunk in pairs {
      ["1 expected, as in the first chunk"] = { point, {} },
      ["'a' expected"] = { point, { b = { 1 } } },
      ["a: "] = { point, { a = { 0.5 } } },
      ["values: "] = { { { 1, 2 } }, { a = { 1 } } },
      ["row_count is 2, but 3"] = { { point[1], point[1] }, { a = { 1, 2 } } },
    } do
      local writer <close> = start_writer(2)
      support.assert_raises(text, writer.append, writer, chunk[1], { fields = chunk[2] })
      support.assert_raises(text, writer.finish, writer)
    end
    local writer <close> = start_writer(2)
    support.assert_raises("row_count is 2, but 1", writer.finish, writer)
    assert.equal("old", support.read_file(path))
    support.assert_raises("in chunks", cuhash.create_writer, support.get_path "a.bpk")
    support.assert_fails("No such file", cuhash.create_writer(support.get_path "missing/a.ply"))
  end)
end)

describe("a writer's memory", function()
  it("does not grow with the rows", function()
    local points =
      cuhash.random { shape = { 50000, 3 }, low = 0, high = 9, seed = 1, dtype = "f64", device = "cpu" }
    collectgarbage()
    cuhash.trim()
    local before = cuhash.memory "cpu".used
    local writer <close> = assert(cuhash.create_writer(support.get_path "a.las", { device = "cpu" }))
    for _ = 1, 20 do
      writer:append(points)
    end
    assert(writer:finish())
    assert.is_true(cuhash.memory "cpu".peak - before < 4000000)
  end)
end)

support.describe_each_device(_ENV, "saving PLY and PCD", function()
  local point = { { 0.5, 1, 2 } }

  it("writes colours of any spelling and range as bytes", function()
    for _, fields in ipairs {
      { red = { 200 }, green = { 50 }, blue = { 25 } },
      { R = { 200 * 256 }, G = { 50 * 257 }, B = { 25 * 256 } },
      { diffuse_red = { 200 / 255 }, diffuse_green = { 50 / 255 }, diffuse_blue = { 25 / 255 } },
    } do
      for _, name in ipairs { "a.ply", "a.pcd" } do
        local _, _, loaded = save_and_read(name, point, { fields = fields })
        assert.same({ red = { 200 }, green = { 50 }, blue = { 25 } }, files.to_lists(loaded))
        assert.equal("u8", loaded.red:dtype())
      end
    end
    local fields = { r = { -1 }, g = { 2 }, b = { 3 } }
    assert.same(fields, files.to_lists((select(3, save_and_read("a.ply", point, { fields = fields })))))
  end)

  it("finds the unnamed colours of a .pts file", function()
    local _, fields, header = load_all(support.write_file("a.pts", "1\n0.5 1 2 -900 200 50 25\n"))
    local _, _, loaded = save_and_read("a.ply", point, { fields = fields, header = header })
    assert.same({ ["4"] = { -900 }, red = { 200 }, green = { 50 }, blue = { 25 } }, files.to_lists(loaded))
  end)

  it("renames normals and blanks, and keeps the field order", function()
    local options = {
      fields = { nx = { 0 }, ny = { 1 }, nz = { 0 }, ["Echo width"] = { 1 }, a = { 1 } },
      header = { field_order = { "nx", "ny", "absent", "nz", "Echo width" } },
    }
    local _, _, fields, header = save_and_read("a.pcd", point, options)
    assert.same({ "normal_x", "normal_y", "normal_z", "Echo_width", "a" }, header.field_order)
    header = select(4, save_and_read("a.ply", point, { fields = fields, header = header }))
    assert.same({ "nx", "ny", "nz", "Echo_width", "a" }, header.field_order)
  end)

  it("writes PCD as binary f32 where that is exact or declared, and otherwise as ASCII", function()
    assert.matches("SIZE 4 4 4\n.*DATA binary", (save_and_read("a.pcd", point)))
    local bytes, points = save_and_read("a.pcd", { { 0.1, 1, 2 } })
    assert.matches("SIZE 8 8 8\n.*DATA ascii", bytes)
    assert.same({ { 0.1, 1, 2 } }, points:totable())
    local path = support.write_file("b.pcd", "FIELDS x y z i\nPOINTS 1\nDATA ascii\n0.1 1 2 0.3\n")
    local _, fields, header = load_all(path)
    bytes = save_and_read("a.pcd", points, { fields = fields, header = header })
    assert.matches("SIZE 4 4 4 4\n.*DATA binary", bytes)
  end)

  it("keeps a viewpoint, and a shape that matches the rows", function()
    local header = { width = 1, height = 2, viewpoint = { 10, 20, 0.5, 0, 1, 0, 0 }, field_order = {} }
    assert.same(header, (select(4, save_and_read("a.pcd", { point[1], point[1] }, { header = header }))))
    local bytes = save_and_read("a.pcd", point, { header = header })
    assert.matches("WIDTH 1\nHEIGHT 1\nVIEWPOINT 10 20 0.5 0", bytes)
  end)

  it("raises for an invalid header", function()
    local points, path = cuhash.buffer(point), support.get_path "a.las"
    for text, header in pairs {
      ["unknown option 'scales'"] = { scales = 1 },
      ["scale: a list of 3"] = { scale = { 1, 2 } },
      ["scale: numbers other than 0"] = { scale = 0 },
      ["point_format: "] = { point_format = 11 },
      ["crs: WKT"] = { crs = "UTM 33" },
      ["las is not"] = { las = "LASF" },
      ["field_order: names"] = { field_order = { 1 } },
    } do
      support.assert_raises(text, points.save, points, path, { header = header })
    end
  end)
end)

describe("a boolean column", function()
  it("loads from PCD and PLY", function()
    local record = string.pack("<fffB", 1, 2, 3, 1)
    for name, header in pairs {
      ["a.pcd"] = "FIELDS x y z mask\nSIZE 4 4 4 1\nTYPE F F F B\nPOINTS 1\nDATA binary\n",
      ["a.ply"] = "ply\nformat binary_little_endian 1.0\nelement vertex 1\nproperty float x\n"
        .. "property float y\nproperty float z\nproperty bool mask\nend_header\n",
    } do
      assert.same({ mask = { 1 } }, (select(3, files.read(name, header .. record))))
    end
  end)
end)
