-- The commands distance, denoise, cluster and normals.
local command = require "spec.support.command"
local cuhash = require "cuhash"
local support = require "spec.support"

local assert_fails, get_path, write_file = command.assert_fails, support.get_path, support.write_file

-- Each command with the options that it requires, and the fields that it adds.
local COMMANDS = {
  { arguments = "distance %s %s", new_fields = { "distance" } },
  { arguments = "denoise %s --std-ratio 100", new_fields = {} },
  { arguments = "cluster %s -r 1", new_fields = { "cluster" } },
  { arguments = "normals %s", new_fields = { "nx", "ny", "nz", "curvature" } },
}

local function load_file(name)
  return assert(cuhash.load(get_path(name), { fields = true, device = "cpu" }))
end

local function load_field(name, field_name) return select(2, load_file(name))[field_name]:totable() end

-- A 3 x 3 patch in map coordinates, on which z rises by 0.75 per unit of x.
local function save_patch(name, header)
  local points = {}
  for i = 0, 8 do points[i + 1] = { 500000 + i % 3 * 0.5, 5000000 + i // 3 * 0.5, 100 + i % 3 * 0.375 } end
  local fields = { intensity = cuhash.arange(9, { dtype = "u16" }), amplitude = cuhash.arange(9) / 4 }
  assert(cuhash.buffer(points):save(get_path(name), { fields = fields, header = header }))
end

local function write_inputs()
  write_file("line.csv", "x,y,z,id\n0,0,0,1\n1,0,0,2\nnan,0,0,3\n2,0,0,4\n3,0,0,5\n13,0,0,6\n")
  write_file("reference.xyz", "0 3 0\n3 0 4\ninf 0 0\n")
  write_file("flat.csv", "0,0\n1,0\n2,0\n")
  write_file("empty.xyz", "")
  save_patch("patch.las", { crs = "EPSG:32633", scale = 0.005, offset = { 500000, 5000000, 0 } })
  save_patch("patch.ply", { field_order = { "intensity", "amplitude" } })
  save_patch("patch.pcd", { viewpoint = { 1, 2, 3, 1, 0, 0, 0 }, width = 3, height = 3 })
end

support.describe_each_device(_ENV, "the search commands", function(device)
  local function run_command(format, ...)
    return command.check_output(("--device %s %s"):format(device, format:format(...)))
  end

  setup(write_inputs)

  for _, case in ipairs(COMMANDS) do
    local name = case.arguments:match "%a+"
    it(name .. " keeps the points, fields and header", function()
      for _, input in ipairs { "patch.las", "patch.ply", "patch.pcd" } do
        run_command("%s -o copy_%s", case.arguments:format(input, input), input)
        local expected_points, expected_fields, expected_header = load_file(input)
        local points, fields, header = load_file("copy_" .. input)
        assert.is_true(points:equals(expected_points))
        for field_name, expected in pairs(expected_fields) do
          assert.same({ expected:dtype(), expected:totable() },
            { fields[field_name]:dtype(), fields[field_name]:totable() })
        end
        for _, field_name in ipairs(case.new_fields) do
          table.insert(expected_header.field_order,
            input == "patch.pcd" and field_name:gsub("^n(.)$", "normal_%1") or field_name)
        end
        -- These records describe the extra bytes, which include the new fields.
        expected_header.las, header.las = nil, nil
        assert.same(expected_header, header)
      end
    end)

    it(name .. " writes an empty file for an empty one", function()
      run_command("%s -o none.ply", case.arguments:format("empty.xyz", "line.csv"))
      assert.equal(0, #load_file "none.ply")
    end)
  end

  describe("distance", function()
    it("writes each distance, with NaN for a point that is not finite, and prints statistics", function()
      write_file("heights.xyz", "0 3 1\n0 3 -7\nnan 0 0\n3 0 6\n3 4 4\n")
      local expected = "5 points, 1 not finite\n  min     1\n  median  3\n  mean    3.5\n"
        .. "  rms     4.1833\n  95%     7\n  max     7\n"
      assert.equal(expected, run_command "distance heights.xyz reference.xyz -o out.ply")
      assert.is_true(select(2, load_file "out.ply").distance:equals { 1, 7, 0 / 0, 2, 4 })
      assert.equal(expected, run_command "distance heights.xyz reference.xyz")
    end)

    it("replaces a field only if --output-field names it", function()
      write_file("measured.csv", "x,y,z,Distance\n0,3,2,9\n")
      assert_fails(1, "already has the field 'Distance'", "distance measured.csv reference.xyz -o out.csv")
      run_command "distance measured.csv reference.xyz -o out.csv --output-field change"
      assert.equal("x,y,z,Distance,change\n0,3,2,9,2.0\n", support.read_file(get_path "out.csv"))
      run_command "distance measured.csv reference.xyz -o out.csv --output-field distance"
      assert.equal("x,y,z,distance\n0,3,2,2.0\n", support.read_file(get_path "out.csv"))
    end)
  end)

  describe("denoise", function()
    it("removes points whose mean distance exceeds the threshold", function()
      -- The distances 1, 1, 1, 1 and 10 have the mean 2.8, which 10 exceeds by 1.789 standard deviations.
      assert.equal("4 of 6 points kept, 1 outlier, 1 not finite\n",
        run_command "denoise line.csv -k 1 --std-ratio 1.78 -o out.csv")
      assert.same({ 1, 2, 4, 5 }, load_field("out.csv", "id"))
      assert.matches("^5 of 6", run_command "denoise line.csv -k 1 --std-ratio 1.79")
    end)

    it("uses all other points if there are fewer than --neighbors", function()
      assert.matches("^4 of 6", run_command "denoise line.csv -k 1000000000000 --std-ratio 1")
      write_file("single.xyz", "1 2 3\n")
      assert.matches("^1 of 1", run_command "denoise single.xyz")
    end)

    it("keeps points whose mean distances are all equal", function()
      write_file("pairs.xyz", "0 0 0\n0.1 0 0\n0 5 0\n0.1 5 0\n0 9 0\n0.1 9 0\n")
      assert.matches("^6 of 6", run_command "denoise pairs.xyz -k 1 --std-ratio 0")
    end)

    it("removes a point whose distance overflows", function()
      local points = cuhash.buffer({ { 0, 0, 0 }, { 1, 0, 0 }, { 1e30, 0, 0 } }, { dtype = "f32" })
      assert(points:save(get_path "far.ply"))
      assert.equal("2 of 3 points kept, 1 outlier\n", run_command "denoise far.ply -k 1")
    end)

    it("removes points with too few others within --radius", function()
      run_command "denoise line.csv --radius 1 -o out.csv"
      assert.same({ 2, 4 }, load_field("out.csv", "id"))
      run_command "denoise line.csv --radius 1 --min-neighbors 1 -o out.csv"
      assert.same({ 1, 2, 4, 5 }, load_field("out.csv", "id"))
      assert.matches("^5 of 6", run_command "denoise line.csv --radius 13 --min-neighbors 4")
      assert.matches("^0 of 6", run_command "denoise line.csv --radius 13 --min-neighbors 5 -o out.las")
    end)
  end)

  it("cluster labels clusters and noise", function()
    assert.equal("2 clusters from 6 points, 1 of them noise\n",
      run_command "cluster line.csv -r 1 -o out.csv")
    assert.same({ 1, 1, 0, 1, 1, 2 }, load_field("out.csv", "cluster"))
    run_command "cluster line.csv -r 1 --min-points 3 --output-field segment -o out.csv"
    assert.same({ 1, 1, 0, 1, 1, 0 }, load_field("out.csv", "segment"))
  end)

  describe("normals", function()
    local function assert_normals(name, expected)
      for field_name, value in pairs(expected) do
        for _, actual in ipairs(load_field(name, field_name)) do assert.near(value, actual, 1e-6) end
      end
    end

    it("faces +z, or else --viewpoint", function()
      assert.equal("9 normals from 9 points\n", run_command "normals patch.las -o out.las")
      assert_normals("out.las", { nx = -0.6, ny = 0, nz = 0.8, curvature = 0 })
      run_command "normals patch.las --viewpoint 500000,5000000,0 -o out.ply"
      assert_normals("out.ply", { nx = 0.6, ny = 0, nz = -0.8 })
      run_command "normals flat.csv --viewpoint -1,-5 -o out.bpk"
      assert_normals("out.bpk", { nx = 0, ny = -1 })
    end)

    it("replaces existing normals", function()
      write_file("oriented.csv", "x,y,z,NormalX,NormalY,NormalZ,Curvature,id\n"
        .. "0,0,0,1,0,0,1,1\n1,0,0,1,0,0,1,2\n0,1,0,1,0,0,1,3\n")
      run_command "normals oriented.csv -o out.csv"
      assert.same({ "id", "nx", "ny", "nz", "curvature" }, select(3, load_file "out.csv").field_order)
      assert_normals("out.csv", { nx = 0, nz = 1, curvature = 0 })
    end)

    it("counts the points with too few neighbours within --radius", function()
      assert.equal("0 normals from 9 points, 9 with too few neighbours\n",
        run_command "normals patch.ply --radius 0.1 -o out.ply")
    end)
  end)
end)

describe("the search commands", function()
  setup(write_inputs)

  it("check the output before reading any input", function()
    for _, case in ipairs(COMMANDS) do
      local arguments = case.arguments:format("absent.csv", "absent.ply")
      assert_fails(2, "out.png: an output with the extension", arguments .. " -o out.png")
      assert_fails(2, "both an input and the output",
        case.arguments:format("line.csv", "flat.csv") .. " -o ./line.csv")
      if case.new_fields[1] then assert_fails(2, "out.npy: an output with", arguments .. " -o out.npy") end
    end
    assert_fails(2, "both an input and the output", "distance line.csv reference.xyz -o reference.xyz")
  end)

  it("reject invalid options", function()
    assert_fails(2, "at least 0 expected, got '-1'", "cluster line.csv --radius -1")
    assert_fails(2, "missing option '-r'", "cluster line.csv")
    assert_fails(2, "--radius cannot be combined", "denoise line.csv --radius 1 -k 3")
    assert_fails(2, "--min-neighbors requires --radius", "denoise line.csv --min-neighbors 3")
    assert_fails(2, "--neighbors must be at least 3, got 2", "normals line.csv -k 2 -o out.ply")
    assert_fails(1, "viewpoint", "normals line.csv --viewpoint 1,2 -o out.ply")
  end)

  it("reject inputs that cannot be searched or compared", function()
    write_file("wide.txt", "1 2 3 4\n")
    assert_fails(1, "got the shape [1 x 4]; select the axes with --columns", "denoise wide.txt")
    assert_fails(1, "line.csv is 3-D, but flat.csv is 2-D", "distance line.csv flat.csv")
    assert_fails(1, "empty.xyz: it has no finite points", "distance line.csv empty.xyz")
    save_patch("other_zone.las", { crs = "EPSG:32634" })
    assert_fails(1, "EPSG:32634", "distance patch.las other_zone.las")
  end)

  it("keep the row order over several chunks", function()
    local heights = cuhash.arange((1 << 20) + 3, { dtype = "f32", device = "cpu" })
    assert(heights:matmul { { 0, 0, 1 } }:save(get_path "column.npy"))
    write_file("origin.xyz", "0 0 0\n")
    command.check_output "--device cpu distance column.npy origin.xyz -o column.bpk"
    assert.is_true(select(2, load_file "column.bpk").distance:equals(heights))
  end)
end)
