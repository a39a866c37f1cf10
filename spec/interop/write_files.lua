-- Writes the files that test_readers.py checks, in the directory that has those of write_sources.py.
local cuhash = require "cuhash"

local directory = arg[1] .. "/"
cuhash.device "cpu"

for _, point_format in ipairs { 0, 1, 2, 3, 6, 7, 8 } do
  for _, extension in ipairs { "las", "laz" } do
    local source, writer = ("%ssource-%d.las"):format(directory, point_format), nil
    local path = ("%scopy-%d.%s"):format(directory, point_format, extension)
    for points, fields, header in cuhash.chunks(source, { fields = true, rows = 70000 }) do
      writer = writer or assert(cuhash.create_writer(path, { header = header }))
      writer:append(points, { fields = fields })
    end
    assert(assert(writer):finish())
  end
end

for name, x in pairs { near = 0.25, far = 500000.123 } do
  local points = cuhash.buffer { { x, 0.5, 1.5 }, { 2, 4, -8 } }
  local fields = {
    R = { 200, 100 },
    G = { 50, 150 },
    B = { 25, 75 },
    NormalX = { 0, 1.0 },
    NormalY = { 0.0, 0 },
    NormalZ = { -1.0, 0 },
    classification = { 2, 6 },
  }
  for _, extension in ipairs { "ply", "pcd", "las", "laz" } do
    local path = directory .. name .. "." .. extension
    assert(points:save(path, { fields = fields, header = { crs = "EPSG:32633" } }))
  end
end

local points, fields, header = cuhash.load(directory .. "near.laz", { fields = true })
for _, extension in ipairs { "ply", "pcd" } do
  assert(assert(points):save(directory .. "from-laz." .. extension, { fields = fields, header = header }))
end
assert(cuhash.zeros { 0, 3 }:save(directory .. "empty.laz"))
