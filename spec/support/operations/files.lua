return function(cuhash, directory)
  local function compute_checksum(values, fields)
    assert(values, fields)
    return values:sum() + fields.weight:sum()
  end

  local function write_file(name, bytes)
    local file = assert(io.open(directory .. "/" .. name, "wb"))
    assert(file:write(bytes) and file:close())
    return directory .. "/" .. name
  end

  local compressed = write_file(
    "compressed.pcd",
    "FIELDS x y z weight\nPOINTS 1\nDATA binary_compressed\n"
      .. string.pack("<I4I4Bffff", 17, 16, 15, 1, 2, 3, 4)
  )
  local scan = write_file("scan.bin", string.pack("<ffff", 1, 2, 3, 4))
  local las = write_file("point.las", string.pack("<c24BBc68I2I4I4BI2I4c20ddddddc48i4c16",
    "LASF", 1, 2, "", 227, 227, 0, 0, 20, 1, "", 1, 1, 1, 0, 0, 0, "", 5, ""))

  local operations = {
    ["save and load .npy"] = function()
      assert(cuhash.buffer { { 1, 2 }, { 3, 4 } }:save(directory .. "/points.npy"))
      return assert(cuhash.load(directory .. "/points.npy", { columns = { 2 }, dtype = "f64" })):sum()
    end,
    ["load a compressed .pcd"] = function()
      return compute_checksum(cuhash.load(compressed, { fields = true }))
    end,
    ["load .bin"] = function() return assert(cuhash.load(scan, { width = 4 })):sum() end,
    ["load .las"] = function() return assert(cuhash.load(las, { fields = true })):sum() end,
    ["load a table's keys"] = function()
      assert(cuhash.build { 7, 9 }:save(directory .. "/keys.bpk"))
      return assert(cuhash.load(directory .. "/keys.bpk")):sum()
    end,
  }
  for _, extension in ipairs { "csv", "pts", "ply", "pcd", "bpk", "las" } do
    local path = directory .. "/points." .. extension
    operations["save, load and chunks of ." .. extension] = function()
      assert(
        cuhash
          .buffer { { 1, 2, 3 }, { 4, 5, 6 } }
          :save(path, { fields = { weight = { 1 << 40, 8 } } })
      )
      local sum = compute_checksum(cuhash.load(path, { fields = true }))
      for values, fields in cuhash.chunks(path, { rows = 1, fields = { "weight" } }) do
        sum = sum + compute_checksum(values, fields)
      end
      return sum
    end
  end
  local has_laszip = cuhash.zeros { 0, 3 }:save(directory .. "/empty.laz")
  for _, extension in ipairs { "csv", "pcd", has_laszip and "laz" or "las" } do
    local path = directory .. "/streamed." .. extension
    operations["create_writer for ." .. extension] = function()
      local writer <close> = assert(cuhash.create_writer(path, { header = { crs = "EPSG:32633" } }))
      for _ = 1, 2 do
        writer:append({ { 1, 2, 3.125 } }, { fields = { weight = { 7 }, r = { 1 }, g = { 2 }, b = { 3 } } })
      end
      assert(writer:finish())
      return compute_checksum(cuhash.load(path, { fields = true }))
    end
  end
  local concave = write_file("concave.obj", "v 0 0 0\nv 2 1 0\nv 4 0 0\nv 2 2 0\nf 1 2 3 4\n")
  local has_assimp = cuhash.load("spec/fixtures/triangle.stl", { device = "cpu" })
  for _, extension in ipairs { "ply", "obj", has_assimp and "stl" or nil } do
    local path = directory .. "/mesh." .. extension
    operations["save and load_mesh of ." .. extension] = function()
      local vertices, faces = assert(cuhash.load_mesh(concave))
      assert(vertices:save(path, { faces = faces }))
      vertices, faces = assert(cuhash.load_mesh(path))
      return vertices:sum() + faces:sum()
    end
  end
  return operations
end
