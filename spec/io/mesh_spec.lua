local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local TETRAHEDRON = { { 0, 0, 0 }, { 1.5, 0, 0 }, { 0, 2, 0 }, { 0, 0, 3 } }
local TETRAHEDRON_FACES = { { 1, 3, 2 }, { 1, 2, 4 }, { 2, 3, 4 }, { 3, 1, 4 } }
local MAP_TRIANGLE = { { 500000.125, 4100000.01, 7 }, { 500010, 4100000.02, 7 }, { 500000, 4100010.03, 8 } }
local TRIANGLE_OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"

local function load_bytes(name, bytes, options)
  local vertices, faces, fields, header = cuhash.load_mesh(support.write_file(name, bytes), options)
  assert(vertices, faces)
  return vertices:totable(), faces:totable(), fields, header
end

local function assert_rejected(text, name, bytes)
  local path = support.write_file(name, bytes)
  support.assert_fails(text, cuhash.load_mesh(path))
  os.remove(path)
end

local function get_triangles(vertices, faces)
  local triangles = {}
  for i, face in ipairs(faces) do
    triangles[i] = { vertices[face[1]], vertices[face[2]], vertices[face[3]] }
  end
  return triangles
end

local function encode_ply(format, face_count, face_properties, faces, vertices)
  return ("ply\nformat %s 1.0\nelement face %d\n%s\nelement vertex 4\n"):format(format, face_count, face_properties)
    .. "property float x\nproperty float y\nproperty float z\nend_header\n"
    .. faces
    .. (vertices or "0 0 0\n1 0 0\n1 1 0\n0 1 0\n")
end

local function encode_gltf(nodes, uri)
  return ([[{"asset":{"version":"2.0"},"scene":0,"scenes":[{"nodes":[0]}],"nodes":[%s],
    "meshes":[{"primitives":[{"attributes":{"POSITION":0},"indices":1}]}],
    "accessors":[{"bufferView":0,"componentType":5126,"count":3,"type":"VEC3"},
      {"bufferView":1,"componentType":5125,"count":3,"type":"SCALAR"}],
    "bufferViews":[{"buffer":0,"byteLength":36},{"buffer":0,"byteOffset":36,"byteLength":12}],
    "buffers":[{%s"byteLength":48}]}]]):format(nodes, uri and ('"uri":"%s",'):format(uri) or "")
end

local GLTF_BUFFER = string.pack("<fffffffffI4I4I4", 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 1, 2)

local function encode_glb(nodes, buffer)
  local json = encode_gltf(nodes)
  json = json .. (" "):rep(-#json % 4)
  return string.pack("<c4I4I4I4c4", "glTF", 2, 76 + #json, #json, "JSON")
    .. json
    .. string.pack("<I4c4", 48, "BIN")
    .. (buffer or GLTF_BUFFER)
end

local function encode_ascii_stl(corners)
  local lines = { "solid part", "facet normal 0 0 1", "outer loop" }
  for _, corner in ipairs(corners) do
    lines[#lines + 1] = "vertex " .. table.concat(corner, " ")
  end
  return table.concat(lines, "\n") .. "\nendloop\nendfacet\nendsolid part\n"
end

support.describe_each_device(_ENV, "load_mesh", function()
  it("reads PLY faces in every encoding and list type, before the vertices", function()
    local properties = "property uchar flag\nproperty list %s %s vertex_index\nproperty list uchar float uv"
    local expected = { { 1, 2, 3 }, { 1, 3, 4 } }
    local bytes = encode_ply("ascii", 1, properties:format("uchar", "int"), "9 4 0 1 2 3 1 0.5\n")
    assert.same(expected, (select(2, load_bytes("quad.ply", bytes))))
    local codes = { char = "b", ushort = "I2", int = "i4", uint64 = "I8", float = "f", double = "d" }
    for order, format in pairs { ["<"] = "binary_little_endian", [">"] = "binary_big_endian" } do
      local positions = string.pack(order .. ("f"):rep(12), 0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0)
      for _, length in ipairs { "char", "ushort", "int" } do
        for name, code in pairs(codes) do
          local face = string.pack(order .. "B" .. codes[length] .. code:rep(4) .. "Bf", 9, 4, 0, 1, 2, 3, 1, 0.5)
          local vertices, faces =
            load_bytes(format .. length .. name .. ".ply", encode_ply(format, 1, properties:format(length, name), face, positions))
          assert.same(expected, faces)
          assert.same({ 1, 1, 0 }, vertices[3])
        end
      end
    end
  end)

  support.it_with_data(_ENV, "gives the vertices of load", "points/shelf_face_first.ply", function(path)
    local vertices, faces = assert(cuhash.load_mesh(path))
    local points, _, header = cuhash.load(path, { fields = true })
    assert.equal(points:dtype(), vertices:dtype())
    assert.is_true(points:equals(vertices))
    assert.equal(50, header.face_count)
    assert.is_true(#faces >= 50)
  end)

  it("reads ASCII PLY faces across the reader's chunks", function()
    local rows = ("3 0 1 2\n"):rep(39999) .. "3 3 2 1\n"
    local _, faces = load_bytes("long.ply", encode_ply("ascii", 40000, "property list uchar int vertex_indices", rows))
    assert.equal(40000, #faces)
    assert.same({ 4, 3, 2 }, faces[40000])
  end)

  it("rejects an invalid PLY face, and a file without faces", function()
    local property = "property list uchar int vertex_indices"
    for row, text in pairs {
      ["3 0 1 4"] = "face 1 has the vertex index 4, but the 4 vertices are numbered from 0",
      ["3 0 -1 2"] = "index -1",
      ["3 0 1.5 2"] = "index 1.5",
      ["3 0 1"] = "does not match",
      ["3 0 1 2 3"] = "does not match",
    } do
      assert_rejected(text, "invalid.ply", encode_ply("ascii", 1, property, row .. "\n"))
    end
    assert_rejected("no list 'vertex_indices'", "invalid.ply", encode_ply("ascii", 1, "property int a", "1\n"))
    assert_rejected("has no faces", "points.xyz", "1 2 3\n")
  end)

  it("covers a concave polygon exactly, from any corner and in either direction", function()
    local outlines = {
      [11] = { 0, 0, 5, 0, 5, 3, 4, 3, 4, 1, 3, 1, 3, 3, 2, 3, 2, 1, 1, 1, 1, 3, 0, 3, 0, 2 },
      [12] = { 0, 0, 4, 0, 4, 4, 0, 4, 0, 0, 1, 1, 1, 3, 3, 3, 3, 1, 1, 1 }, -- with a hole
      [2] = { 0, 0, 2, 1, 4, 0, 2, 2 },
    }
    for expected_area, outline in pairs(outlines) do
      local corner_count, lines = #outline // 2, {}
      for i = 1, corner_count do
        lines[i] = ("v %d 7 %d\n"):format(500000 + outline[2 * i - 1], 4100000 + outline[2 * i])
      end
      for start = 1, corner_count do
        for direction = -1, 1, 2 do
          local indices, area = {}, 0
          for i = 1, corner_count do
            indices[i] = (start + direction * i) % corner_count + 1
          end
          local name = ("polygon%d_%d_%d.obj"):format(expected_area, start, direction)
          local triangles = get_triangles(load_bytes(name, table.concat(lines) .. "f " .. table.concat(indices, " ")))
          assert.equal(corner_count - 2, #triangles)
          for _, triangle in ipairs(triangles) do
            local a, b, c = table.unpack(triangle)
            local signed_area = direction * ((b[1] - a[1]) * (c[3] - a[3]) - (b[3] - a[3]) * (c[1] - a[1])) / 2
            assert.is_true(signed_area >= 0)
            area = area + signed_area
          end
          assert.equal(expected_area, area)
        end
      end
    end
  end)

  it("reads OBJ corners of every form, comments and continued lines", function()
    local text = "\xef\xbb\xbf# part\nmtllib C:\\models\\\n"
      .. TRIANGLE_OBJ
      .. "vn 0 0 1\nf 1/1 2//1 \\\n 3/1/1 # first\nv +1 1 0 1\ng side\nf -1 -2 -3"
    for index, newline in ipairs { "\n", "\r\n", "\r" } do
      local vertices, faces = load_bytes(index .. "forms.obj", text:gsub("\n", newline), { base = 0 })
      assert.same({ 1, 1, 0 }, vertices[4])
      assert.same({ { 0, 1, 2 }, { 3, 2, 1 } }, faces)
    end
  end)

  it("rejects a damaged OBJ file", function()
    for line, text in pairs {
      ["f 1 2 4"] = "index 4, but the 3 vertices are numbered from 1",
      ["f 0 1 2"] = "line 4",
      ["f 1 2 -4"] = "line 4",
      ["f 1 2"] = "at least 3",
      ["v 1 2"] = "line 4",
      ["v 1,5 2 3"] = "decimal",
      ["v 1 nan 2"] = "vertex 4 is not finite",
      ["surf 0 1 0 1 1 2 3"] = "polygonal",
    } do
      assert_rejected(text, "invalid.obj", TRIANGLE_OBJ .. line)
    end
  end)

  files.it_with_assimp(_ENV, "reads ASCII STL, unless f32 would distort it", function()
    local corners = { { 0, 0, 0 }, { 1.5, 0, 0 }, { 0, 2, 0 } }
    local text = encode_ascii_stl(corners)
    assert.same({ corners }, get_triangles(load_bytes("lower.stl", text)))
    assert.same({ corners }, get_triangles(load_bytes("upper.stl", "\xef\xbb\xbf" .. text:upper())))
    assert_rejected("read as f32", "map.stl", encode_ascii_stl(MAP_TRIANGLE))
    assert_rejected("truncated", "short.stl", text:sub(1, -20))
  end)

  files.it_with_assimp(_ENV, "applies glTF node transforms to each instance", function()
    local nodes = '{"translation":[10,0,0],"children":[1,2]},{"mesh":0},{"mesh":0,"scale":[1,-2,1]}'
    local expected = { { { 10, 0, 0 }, { 11, 0, 0 }, { 10, 1, 0 } }, { { 10, 0, 0 }, { 10, -2, 0 }, { 11, 0, 0 } } }
    assert.same(expected, get_triangles(load_bytes("scene.glb", encode_glb(nodes))))
    support.write_file("scene data.bin", GLTF_BUFFER)
    assert.same(expected, get_triangles(load_bytes("scene.gltf", encode_gltf(nodes, "scene%20data.bin"))))
  end)

  files.it_with_assimp(_ENV, "rejects glTF that is damaged, or that f32 would distort", function()
    assert_rejected("read as f32", "map.glb", encode_glb '{"mesh":0,"translation":[500000.01,4100000.1,0]}')
    assert_rejected("occurs twice", "cycle.glb", encode_glb '{"mesh":0,"children":[0]}')
    local chain = {}
    for i = 1, 300 do
      chain[i] = ('{"children":[%d]},'):format(i)
    end
    assert_rejected("nested more than 256", "chain.glb", encode_glb(table.concat(chain) .. '{"mesh":0}'))
    support.write_file("damaged.bin", GLTF_BUFFER:sub(1, 36) .. "\0\1\2\0\1\9" .. ("\0"):rep(6))
    local text = encode_gltf('{"mesh":0}', "damaged.bin")
    assert_rejected("sparse accessor 0", "sparse.gltf", (text:gsub('"VEC3"', '%0,"sparse":{"count":1}')))
    assert_rejected("only 1 of the scene's 2", "index.gltf", (text:gsub('5125,"count":3', '5121,"count":6')))
    assert_rejected("nested", "deep.glb", encode_glb(("["):rep(100000)))
    assert_rejected("truncated", "short.glb", encode_glb('{"mesh":0}'):sub(1, -2))
    assert_rejected("missing.bin", "missing.gltf", encode_gltf('{"mesh":0}', "missing.bin"))
    local absolute_path = support.write_file("outside.bin", GLTF_BUFFER)
    support.run_shell("mkdir -p " .. support.quote_argument(support.get_path "scenes"))
    for _, uri in ipairs { "../outside.bin", "%2e%2e/outside.bin", absolute_path } do
      assert_rejected("outside.bin", "scenes/outside.gltf", encode_gltf('{"mesh":0}', uri))
    end
  end)
end)

support.describe_each_device(_ENV, "saving a mesh", function()
  local function save(name, vertices, options)
    assert(cuhash.buffer(vertices):save(support.get_path(name), options))
    return support.get_path(name)
  end

  for _, extension in ipairs { "ply", "obj" } do
    it("keeps map coordinates, faces and colours in ." .. extension, function()
      local colors = { r = { 255, 0, 51 }, g = { 0, 255, 0 }, b = { 0, 0, 255 } }
      local path = save("map." .. extension, MAP_TRIANGLE, { faces = { { 2, 0, 1 } }, base = 0, fields = colors })
      local vertices, faces, fields, header = cuhash.load_mesh(path, { fields = true })
      assert.same(MAP_TRIANGLE, vertices:totable())
      assert.same({ { 3, 1, 2 } }, faces:totable())
      assert.same(extension == "ply" and colors.r or { 1, 0, 0.2 }, fields.red:totable())
      assert.equal(1, header.face_count)
      files.check_chunks(path, 2)
      local copy = save("cloud." .. extension, MAP_TRIANGLE, { header = header })
      assert.is_nil(select(3, cuhash.load(copy, { fields = true })).face_count)
    end)
  end

  it("writes integer vertices to PLY as doubles", function()
    local path = save("integers.ply", { { 0, 0, 0 }, { 1, 0, 0 }, { 0, 1, 0 } }, { faces = { { 1, 2, 3 } } })
    assert.equal("f64", cuhash.load_mesh(path):dtype())
  end)

  it("writes binary STL with unit normals", function()
    local bytes = support.read_file(save("normals.stl", TETRAHEDRON, { faces = TETRAHEDRON_FACES }))
    assert.equal(84 + 4 * 50, #bytes)
    assert.same({ 4, 0, 0, -1, 0, 0, 0, 0, 2, 0, 121 }, { string.unpack("<I4fffffffff", bytes, 81) })
  end)

  files.it_with_assimp(_ENV, "reads its STL back with shared vertices", function()
    local bytes = support.read_file(save("shared.stl", TETRAHEDRON, { faces = TETRAHEDRON_FACES }))
    for index, variant in ipairs { bytes, "solid" .. bytes:sub(6), bytes .. "\0\0" } do
      local vertices, faces = load_bytes(index .. "shared.stl", variant)
      assert.equal(4, #vertices)
      assert.same(get_triangles(TETRAHEDRON, TETRAHEDRON_FACES), get_triangles(vertices, faces))
    end
    assert_rejected("truncated", "short.stl", bytes:sub(1, -2))
  end)

  for _, extension in ipairs { "ply", "obj", "stl" } do
    it("writes an empty mesh as ." .. extension, function()
      local path = support.get_path("empty." .. extension)
      assert(cuhash.zeros { 0, 3 }:save(path, { faces = {} }))
      local vertices, faces = assert(cuhash.load_mesh(path))
      assert.same({ 0, 0 }, { #vertices, #faces })
    end)

    it("keeps the old ." .. extension .. " file if the mesh is invalid", function()
      local name = "old." .. extension
      local path = support.write_file(name, "old")
      support.assert_raises("row 2 has the index 5", save, name, TETRAHEDRON, { faces = { { 1, 2, 3 }, { 1, 2, 5 } } })
      support.assert_raises("the index 0", save, name, TETRAHEDRON, { faces = { { 0, 1, 2 } } })
      support.assert_raises("F x 3 integers", save, name, TETRAHEDRON, { faces = { { 1, 2, 3, 4 } } })
      support.assert_raises("row 1 is not finite", save, name, { { 0, 0, math.huge } }, { faces = { { 1, 1, 1 } } })
      assert.equal("old", support.read_file(path))
    end)
  end

  it("raises for what a format cannot hold", function()
    local faces, fields = { { 1, 2, 3 } }, { weight = { 1, 2, 3 } }
    support.assert_raises("subtract an origin", save, "a.stl", MAP_TRIANGLE, { faces = faces })
    support.assert_raises("beyond the f32", save, "a.stl", { { 1e39, 0, 0 } }, { faces = { { 1, 1, 1 } } })
    support.assert_raises("needs the option faces", save, "a.stl", TETRAHEDRON)
    support.assert_raises("holds none", save, "a.stl", MAP_TRIANGLE, { faces = faces, fields = fields })
    support.assert_raises("not 'weight'", save, "a.obj", MAP_TRIANGLE, { faces = faces, fields = fields })
    support.assert_raises("a .pcd file holds none", save, "a.pcd", MAP_TRIANGLE, { faces = faces })
  end)
end)
