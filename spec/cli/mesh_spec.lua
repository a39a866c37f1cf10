-- Meshes as the inputs and outputs of convert, voxelize and mesh.
local command = require "spec.support.command"
local cuhash = require "cuhash"
local files = require "spec.support.files"
local meshes = require "spec.support.meshes"
local support = require "spec.support"

local check_output, assert_fails, get_path = command.check_output, command.assert_fails, support.get_path

local VERTICES = { { 0, 0, 0 }, { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 } }
local FACES = { { 1, 3, 2 }, { 1, 2, 4 }, { 1, 4, 3 }, { 2, 3, 4 } }
local FIELDS = { red = { 255, 0, 0, 9 }, green = { 0, 255, 0, 8 }, blue = { 0, 0, 255, 7 },
  label = { 1, 2, 3, 4 } }

local function load_mesh(name) return assert(cuhash.load_mesh(get_path(name), { fields = true })) end

local function load_values(name) return assert(cuhash.load(get_path(name))) end

local function assert_warns(expected, arguments)
  local _, status, errors = command.run(arguments)
  assert.same({ 0, "cuhash: " .. expected .. "\n" }, { status, errors })
end

-- Asserts that the file is a closed, outward mesh with the given bounds and volume.
local function assert_solid(name, min, max, volume)
  local vertices, faces = load_mesh(name)
  meshes.assert_closed_manifold(vertices, faces)
  assert.same({ min, max }, { vertices:bounds() })
  assert.near(volume, meshes.compute_volume(vertices, faces), 1e-9)
end

-- Asserts that all vertices with the same coordinate on `axis` have the `expected` colour for it.
local function assert_colors(expected, name, axis)
  local vertices, _, fields = load_mesh(name)
  assert.is_true(#vertices > 0)
  for row, vertex in ipairs(vertices:totable()) do
    assert.same(expected[vertex[axis]], { fields.red[row], fields.green[row], fields.blue[row] })
  end
end

describe("the command", function()
  setup(function()
    local fields = {}
    for name, values in pairs(FIELDS) do fields[name] = cuhash.buffer(values, { dtype = "u8" }) end
    assert(cuhash.buffer(VERTICES, { dtype = "f32" }):save(get_path "tetrahedron.ply",
      { faces = FACES, fields = fields }))
    support.write_file("colored.csv", "x,y,z,red,green,blue\n0.1,0.1,0.1,200,0,10\n0.4,0.4,0.4,100,0,30\n"
      .. "0.6,0.1,0.1,50,100,0\nnan,0,0,1,1,1\n")
    support.write_file("column.csv", "0,0,0\n0,0,1\n0,0,2\n0,0,2\n")
  end)

  describe("convert", function()
    it("keeps faces and fields in PLY", function()
      assert.equal("4 vertices and 4 triangles\n", check_output "convert tetrahedron.ply m.ply --dtype f64")
      local vertices, faces, fields = load_mesh "m.ply"
      assert.same({ VERTICES, FACES, FIELDS, "f64" },
        { vertices:totable(), faces:totable(), files.to_lists(fields), vertices:dtype() })
    end)

    it("keeps faces and colours through OBJ", function()
      assert_warns("m.obj stores only positions and colour; omitted fields: label",
        "convert tetrahedron.ply m.obj")
      check_output "convert m.obj m.ply"
      local vertices, faces, fields = load_mesh "m.ply"
      assert.same({ VERTICES, FACES, FIELDS.blue },
        { vertices:totable(), faces:totable(), fields.blue:totable() })
    end)

    files.it_with_assimp(_ENV, "keeps faces through STL", function()
      assert_warns("m.stl stores only triangles; omitted fields: blue, green, label, red",
        "convert tetrahedron.ply m.stl")
      check_output "convert m.stl m.ply"
      assert_solid("m.ply", { 0, 0, 0 }, { 1, 1, 1 }, 1 / 6)
    end)

    it("crops a mesh, and renumbers its faces", function()
      assert.equal("3 vertices and 1 triangle, 3 triangles not within the box\n",
        check_output "convert tetrahedron.ply m.ply --box 0,0,0.5,1")
      local _, faces, fields = load_mesh "m.ply"
      assert.same({ { { 1, 3, 2 } }, { 1, 3, 4 } }, { faces:totable(), fields.label:totable() })
      assert.equal("0 vertices and 0 triangles, 4 triangles not within the box\n",
        check_output "convert tetrahedron.ply m.ply --box 5,5,6,6")
    end)

    it("reports the faces that points omit", function()
      assert_warns("m.pcd has only the vertices; omitted: 4 faces", "convert tetrahedron.ply m.pcd")
      assert_warns("m.ply has only the vertices; omitted: 8 faces",
        "merge tetrahedron.ply tetrahedron.ply -o m.ply")
      assert_warns("m.ply has only the vertices; omitted: 4 faces",
        "convert tetrahedron.ply m.ply --columns x,z,y --no-fields")
    end)

    it("writes points as OBJ, but not as STL", function()
      support.write_file("scan.pts", "1\n1 2 3 -900 255 0 0\n")
      assert_warns("points.obj stores only positions and colour; omitted fields: 4",
        "convert scan.pts points.obj")
      check_output "convert points.obj points.ply"
      local points, fields = cuhash.load(get_path "points.ply", { fields = true })
      assert.same({ { { 1, 2, 3 } }, { 255 } }, { points:totable(), fields.red:totable() })
      for _, name in ipairs { "scan.pts", "points.ply", "points.obj" } do
        assert_fails(1, name .. ": a mesh with faces expected", "convert " .. name .. " x.stl")
      end
    end)
  end)

  describe("voxelize", function()
    it("writes the centres or the coordinates of a mesh's voxels", function()
      local size, origin = { 0.125, 0.125, 0.25 }, { 0.5, 0, -1 }
      for option, is_solid in pairs { ["--mesh"] = false, ["--solid"] = true } do
        local expected = cuhash.voxelize_mesh(VERTICES, FACES, size, { origin = origin, solid = is_solid })
        local arguments = "voxelize tetrahedron.ply -s 0.125,0.125,0.25 --origin 0.5,0,-1 " .. option
        assert.equal(#expected .. " voxels from 4 triangles\n", check_output(arguments .. " -o v.npy"))
        assert.is_true(load_values "v.npy":equals((expected:astype "f64" + 0.5) * size + origin))
        check_output(arguments .. " --coords -o v.npy")
        assert.is_true(load_values "v.npy":equals(expected))
      end
    end)

    it("fills what several files enclose together", function()
      assert(cuhash.buffer(VERTICES):save(get_path "sides.obj", { faces = { table.unpack(FACES, 1, 3) } }))
      support.write_file("cap.obj", "v 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\n")
      assert.equal("969 voxels from 4 triangles\n",
        check_output "voxelize sides.obj cap.obj -s 0.0625 --solid")
    end)

    it("crops a mesh's voxels by their centres", function()
      assert.equal("1 voxel from 4 triangles, 3 voxels outside the box\n",
        check_output "voxelize tetrahedron.ply -s 1 --mesh --box 1,0,2,1 --coords -o v.npy")
      assert.same({ { 1, 0, 0 } }, load_values "v.npy":totable())
    end)

    it("rejects points and their options with --mesh", function()
      support.write_file("vertex.obj", "v 1 0 0\n")
      assert_fails(1, "vertex.obj: it has no faces", "voxelize vertex.obj -s 1 --mesh")
      assert_fails(1, "colored.csv: ", "voxelize colored.csv -s 1 --mesh")
      for _, option in ipairs { "--keep first", "--merge red=max", "--fields red", "--columns 1,2,3" } do
        assert_fails(2, "cannot be combined with --mesh", "voxelize tetrahedron.ply -s 1 --solid " .. option)
      end
    end)
  end)

  describe("mesh", function()
    it("gives a cloud's voxels their mean colours", function()
      assert.equal("12 vertices and 20 triangles from 2 voxels, 1 point not finite\n",
        check_output "mesh colored.csv -s 0.5 -o m.ply")
      assert_solid("m.ply", { 0, 0, 0 }, { 1, 0.5, 0.5 }, 0.25)
      assert_colors({ [0] = { 150, 0, 20 }, [0.5] = { 100, 50, 10 }, [1] = { 50, 100, 0 } }, "m.ply", 1)
      assert_warns("m.stl stores only triangles; omitted fields: blue, green, red",
        "mesh colored.csv -s 0.5 -o m.stl")
    end)

    it("scales float colours, and skips NaN", function()
      support.write_file("floats.csv", "x,y,z,r,g,b\n0,0,0,1,0.2,0\n1,0,0,nan,nan,nan\n")
      check_output "mesh floats.csv -s 1 -o m.ply"
      assert_colors({ [0] = { 255, 51, 0 }, { 255, 51, 0 }, { 0, 0, 0 } }, "m.ply", 1)
    end)

    it("colours coordinates by height", function()
      check_output "mesh column.csv -o m.ply"
      assert_colors({ [0] = { 72, 98, 214 }, { 66, 202, 176 }, { 250, 220, 88 }, { 240, 88, 88 } },
        "m.ply", 3)
      check_output "mesh column.csv --coords -s 2 --origin 1,0,0 -o m.obj"
      assert_solid("m.obj", { 1, 0, 0 }, { 3, 2, 6 }, 24)
    end)

    for _, name in ipairs { "column.bpk", "column.tiles" } do
      it("uses the grid of " .. name, function()
        check_output("build column.csv --coords -s 0.5,1,2 --origin 10,20,30 -o " .. name)
        check_output("mesh -o m.ply " .. name)
        assert_solid("m.ply", { 10, 20, 30 }, { 10.5, 21, 36 }, 3)
        assert_fails(1, "but got --size 3", "mesh -s 3 -o m.ply " .. name)
      end)
    end

    it("uses the colours of a map", function()
      local map <close> = cuhash.create_map { dims = 3, size = 2,
        fields = { color = { "u8", 3 } } }
      map:set_values({ { 1, 0, 0 } }, { color = { { 1, 2, 3 } } })
      assert(map:save(get_path "map.bpk"))
      check_output "mesh map.bpk -o m.ply"
      assert_colors({ [2] = { 1, 2, 3 }, [4] = { 1, 2, 3 } }, "m.ply", 1)
    end)

    it("accepts a file without rows", function()
      support.write_file("no_rows.csv", "")
      assert.equal("0 vertices and 0 triangles from 0 voxels\n",
        check_output "mesh no_rows.csv -s 1 -o m.ply")
    end)

    it("rejects invalid inputs and outputs", function()
      support.write_file("flat.csv", "0,0\n")
      check_output "build flat.csv -o flat.bpk"
      check_output "build column.csv --batched -o batched.bpk"
      assert_fails(1, "flat.csv: a mesh needs 3 axes, got 2", "mesh flat.csv -o x.ply")
      assert_fails(1, "flat.bpk: a mesh needs 3 axes, got 2", "mesh flat.bpk -o x.ply")
      assert_fails(1, "batched.bpk: a batched table", "mesh batched.bpk -o x.ply")
      assert_fails(1, "points need --size", "mesh colored.csv -o x.ply")
      assert_fails(1, "size", "mesh column.csv --coords --size -1 -o x.ply")
      assert_fails(2, "the extension .ply, .obj or .stl", "mesh absent.csv -o x.pcd")
      assert_fails(2, "is both an input and the output", "mesh tetrahedron.ply -s 1 -o tetrahedron.ply")
    end)
  end)
end)
