-- The command keeps the values, fields and headers of files as other programs write them.
local command = require "spec.support.command"
local cuhash = require "cuhash"
local support = require "spec.support"

local assert_fails, get_path, write_file = command.assert_fails, support.get_path, support.write_file

local function assert_contains(text, actual) assert.is_truthy(actual:find(text, 1, true), actual) end

local function run_command(format, ...) return command.check_output("--device cpu " .. format:format(...)) end

local function load_file(name)
  return assert(cuhash.load(get_path(name), { fields = true, device = "cpu" }))
end

-- Returns the bytes that `convert` writes.
local function convert_file(name, extension, options)
  run_command("convert %s converted.%s %s", name, extension, options or "")
  return support.read_file(get_path("converted." .. extension))
end

local function save_survey(name, points, header)
  local fields = { classification = cuhash.zeros(#points, { dtype = "u8" }) + 2 }
  assert(cuhash.buffer(points):save(get_path(name), { fields = fields, header = header }))
end

describe("the command's files", function()
  setup(function()
    for name in require("lfs").dir "spec/fixtures/cases" do
      if name:find "^%a" then write_file(name, support.read_file("spec/fixtures/cases/" .. name)) end
    end
  end)

  describe("an output before the inputs", function()
    setup(function()
      for _, directory in ipairs { "scans", "day1", "day2" } do
        require("lfs").mkdir(get_path(directory))
        write_file(directory .. "/a.xyz", "1 2 3\n")
      end
      for _, name in ipairs { "b1.xyz", "b2.xyz" } do write_file("scans/" .. name, "4 5 6\n") end
    end)

    it("is rejected if a shell pattern expands to it and them", function()
      for _, arguments in ipairs { "voxelize -s 1 -o scans/*.xyz", "merge -o scans/b*.xyz --no-fields",
        "convert --output day*/a.xyz", "merge -o scans/*.xyz named_rgb.csv" } do
        assert_fails(2, ".xyz would be overwritten", arguments)
      end
      assert.same({ { 1, 2, 3 } }, load_file "scans/a.xyz":totable())
    end)

    it("is otherwise overwritten", function()
      assert.equal("1 row\n", run_command "merge -o scans/a.xyz scans/b1.xyz")
      assert.equal("2 rows\n", run_command "merge scans/b*.xyz -o scans/a.xyz")
    end)
  end)

  describe("coordinate reference systems", function()
    local UTM = 'PROJCS["WGS 84 / UTM zone 33N",GEOGCS["WGS 84",AUTHORITY["EPSG","4326"]],'
      .. 'AUTHORITY["EPSG","32633"]]'
    setup(function()
      for name, crs in pairs {
        code = "EPSG:32633", wkt1 = UTM, none = "", other = "EPSG:32634", height = "EPSG:32633+3855",
        wkt2 = 'PROJCRS["UTM 33",\n  BASEGEOGCRS["WGS 84",ID["EPSG",4326]],\n  ID["EPSG",32633]]',
        compound = 'COMPD_CS["UTM + EGM96",' .. UTM .. ',VERT_CS["EGM96",AUTHORITY["EPSG","5773"]]]',
        custom = 'PROJCS["Site",GEOGCS["WGS 84",AUTHORITY["EPSG","4326"]]]', geographic = "EPSG:4326",
      } do
        save_survey(name .. ".las", { { 1.5, 2, 3 } }, { crs = crs })
      end
    end)

    it("are shown by info", function()
      assert_contains("  crs         EPSG:32633\n", run_command "info colour16_crs.las")
      assert_contains("  crs         UTM + EGM96 (EPSG:32633+5773)\n", run_command "info compound.las")
    end)

    it("are rejected if they differ, naming both", function()
      run_command "build none.las -s 1 -o none.bpk"
      for _, format in ipairs { "merge %s %s -o x.las", "voxelize %s %s -s 1", "build %s %s -s 1 -o x.tiles",
        "build %s none.bpk %s -o x.bpk", "query %s %s -s 1" } do
        assert_fails(1, "code.las has the CRS EPSG:32633, but other.las has EPSG:32634",
          format:format("code.las", "other.las"))
      end
      assert_fails(1, "compound.las has the CRS", "merge code.las compound.las height.las -o x.las")
      assert_fails(1, "custom.las has the CRS Site", "merge custom.las geographic.las -o x.las")
    end)

    it("are equal across spellings, and apply to a file without one", function()
      run_command "merge none.las code.las wkt1.las wkt2.las -o merged.las"
      assert.equal("EPSG:32633", select(3, load_file "merged.las").crs)
      run_command "merge wkt1.las height.las -o merged.las"
      assert.equal("EPSG:32633+3855", select(3, load_file "merged.las").crs)
    end)

    it("are omitted from voxel coordinates", function()
      run_command "voxelize colour16_crs.las -s 1 --coords -o coords.las"
      assert.is_nil(select(3, load_file "coords.las").crs)
    end)
  end)

  it("merges gps_time only from files that agree on its origin", function()
    save_survey("week.las", { { 1.5, 2, 3 } })
    local bytes = support.read_file(get_path "week.las")
    write_file("adjusted.las", bytes:sub(1, 6) .. string.char(bytes:byte(7) | 1) .. bytes:sub(8))
    assert_fails(1, "is GPS week time in week.las, but GPS time minus 1000 x 10^6 s in adjusted.las",
      "merge week.las adjusted.las -o x.las")
    run_command "merge week.las adjusted.las --fields classification -o merged.las"
    run_command "merge adjusted.las adjusted.las -o merged.las"
    assert.equal(1, support.read_file(get_path "merged.las"):byte(7) & 1)
  end)

  it("keeps a survey's header, points and fields", function()
    local points, fields, header = load_file "colour16_crs.las"
    for arguments, rows in pairs { convert = { 1, 2, 3 }, ["voxelize -s 1 --keep first"] = { 1, 3 },
      ["merge colour16_crs.las"] = { 1, 2, 3, 1, 2, 3 },
      ["voxelize -s 1 --keep first colour16_crs.las"] = { 1, 3 },
      ["merge --box 500000.5,4000000,500004,4000004"] = { 2, 3 } } do
      run_command("%s colour16_crs.las -o copy.las", arguments)
      local copy, copied_fields, copied_header = load_file "copy.las"
      assert.is_true(copy:equals(points:gather(rows)))
      for name, field in pairs(fields) do assert.is_true(copied_fields[name]:equals(field:gather(rows))) end
      header.las, copied_header.las = nil, nil
      assert.same(header, copied_header)
    end
  end)

  it("merges surveys of different scales and offsets without rounding", function()
    save_survey("coarse.las", { { 0.01, 5000000.02, 0 } }, { scale = 0.01, offset = 0 })
    for _, case in ipairs { { 0.001, 5e6, 0.001 }, { 0.01, 5000000.0025, 0.0125 } } do
      local scale, offset, y = case[1], case[2], 5e6 + case[3]
      save_survey("fine.las", { { 0.0, y, 0 } }, { scale = scale, offset = { 0, offset, 0 } })
      run_command "merge coarse.las fine.las -o merged.las"
      local points = load_file "merged.las":totable()
      assert.near(5000000.02, points[1][2], 1e-8)
      assert.near(y, points[2][2], 1e-8)
    end
  end)

  it("merges extra bytes of different scales without rounding", function()
    local bytes = support.read_file(get_path "no_data.las")
    local scale_position = bytes:find("amplitude", 1, true) + 108
    assert.equal(0.01, (string.unpack("<d", bytes, scale_position)))
    write_file("finer.las",
      bytes:sub(1, scale_position - 1) .. string.pack("<d", 0.0001) .. bytes:sub(scale_position + 8))
    run_command "merge no_data.las finer.las -o merged.las"
    local expected = cuhash.concat { select(2, load_file "no_data.las").amplitude,
      select(2, load_file "finer.las").amplitude }
    assert.is_true(expected:equals(select(2, load_file "merged.las").amplitude))
  end)

  it("does not round a replaced field to the scale of its extra bytes", function()
    local points = load_file "no_data.las"
    assert((points + { 0, 0, 0.153 }):save(get_path "raised.npy"))
    run_command "distance no_data.las raised.npy -o measured.las --output-field amplitude"
    assert.near(0.153, select(2, load_file "measured.las").amplitude[1], 1e-9)
  end)

  it("keeps field order, a viewpoint and an organised shape", function()
    for _, arguments in ipairs { "convert", "voxelize -s 1", "merge splat.ply" } do
      run_command("%s splat.ply -o copy.ply", arguments)
      assert.same(select(3, load_file "splat.ply").field_order, select(3, load_file "copy.ply").field_order)
    end
    assert_contains("WIDTH 2\nHEIGHT 2\nVIEWPOINT 10 20 30 0 1 0 0\n", convert_file("viewpoint.pcd", "pcd"))
  end)

  it("writes a valid empty file for an empty input or crop", function()
    write_file("empty.csv", "")
    for extension in ("npy bpk csv xyz pts ply pcd las"):gmatch "%S+" do
      for _, arguments in ipairs { "merge named_rgb.csv named_rgb.csv --no-fields --box 7,7,8,8",
        "convert empty.csv", "voxelize empty.csv -s 1", "voxelize empty.csv -s 1 --keep first",
        "voxelize named_rgb.csv -s 1 --keep first --no-fields --box 7,7,8,8" } do
        run_command("%s -o nothing.%s", arguments, extension)
        assert.equal(0, #load_file("nothing." .. extension))
      end
    end
  end)

  for file, expected in pairs {
    ["float_label.ply"] = { scalar_Classification = 2 },
    ["pdal_style.csv"] = { Classification = 2, PointSourceId = 10, ReturnNumber = 1 },
    ["label_names.ply"] = { segment = 2, objectId = 2, treeID = 2, line = 2 },
    ["normals.ply"] = { nx = 0.7071, ny = 0.7071, nz = 0 },
    ["nan_normal.pcd"] = { normal_x = 0, normal_y = 0, normal_z = 1 },
    ["splat.ply"] = { rot_0 = 1, rot_1 = 0, rot_2 = 0, rot_3 = 0 },
    ["no_data.las"] = { amplitude = 1.5 },
  } do
    it("merges the fields of " .. file, function()
      run_command("voxelize %s -s 1 -o case.bpk", file)
      local _, fields = load_file "case.bpk"
      for name, value in pairs(expected) do assert.near(value, fields[name][1], 1e-4) end
    end)
  end

  it("takes over three columns as axes only with a size for each", function()
    for _, file in ipairs { "room_xyzrgb.txt", "room_xyzi.npy" } do
      assert_fails(1, "--columns 1,2,3", "voxelize -s 1 " .. file)
      assert_fails(1, "--columns 1,2,3", "convert -o x.ply " .. file)
    end
    write_file("named_axes.csv", "a,b,c,d\n0.5,0,0,0\n0.5,0,0,1\n")
    assert_contains("2 voxels", run_command "voxelize named_axes.csv -s 1,1,1,1")
  end)

  it("converts arrays of any rank", function()
    for _, shape in ipairs { {}, { 2, 3, 4 } } do
      assert(cuhash.zeros(shape):save(get_path "array.npy"))
      assert.equal(support.read_file(get_path "array.npy"), convert_file("array.npy", "npy"))
    end
  end)

  it("keeps large integers exact", function()
    local text = "x,y,z,time\n1,2,3,1700000000123456789\n4,5,6,1700000000123456790\n"
    write_file("large.csv", text)
    assert.equal(text, convert_file("large.csv", "csv"))
  end)

  it("keeps every row, or names its line", function()
    for _, text in ipairs { "x,y,z\n1,2,3\n,,\n4,5,6\n", "id,x,y,z\na,1,2,3\n#12,4,5,6\nb,7,8,9\n" } do
      write_file("rows.csv", text)
      assert_fails(1, "line 3", "convert rows.csv x.npy --no-fields")
    end
    write_file("rows.csv", "1.#QNAN,1.#QNAN,1.#QNAN\n1,2,3\n")
    assert.equal("2 rows\n", run_command "convert rows.csv x.npy")
  end)

  it("keeps numbers after missing values, and rejects a column of words", function()
    write_file("sparse.csv", "x,y,z,range\n" .. ("1,2,3,None\n"):rep(300) .. "1,2,3,7.5\n")
    assert_contains("1,2,3,nan\n1,2,3,7.5\n", convert_file("sparse.csv", "csv"))
    write_file("words.csv", "x,y,z,species,age\n1,2,3,oak,40\n")
    for _, name in ipairs { "convert", "merge", "voxelize -s 1" } do
      assert_fails(1, "'species' is not numeric; --fields or --no-fields can", name .. " words.csv -o x.csv")
    end
    assert.equal("x,y,z,age\n1,2,3,40\n", convert_file("words.csv", "csv", "--fields age"))
    assert.equal("1,2,3\n", convert_file("words.csv", "csv", "--no-fields"))
  end)

  it("writes --dtype, unless a value overflows it", function()
    write_file("far.csv", "100000,0,0\n")
    run_command "build far.csv -o far.bpk"
    for _, file in ipairs { "colour16_crs.las", "far.bpk" } do
      assert_fails(1, "not in the range of f16", "convert --dtype f16 -o x.ply " .. file)
    end
    assert_contains("property double x", convert_file("ascii_f4.pcd", "ply", "--dtype f64"))
  end)

  it("writes PCD positions as binary f32 where that is declared or exact, and otherwise as ASCII", function()
    for _, file in ipairs { "ascii_f4.pcd", "named_rgb.csv", "colour16_crs.las" } do
      assert.matches("\nSIZE 4 4 4 .*\nDATA binary\n", convert_file(file, "pcd"))
    end
    write_file("precise.csv", "500000.123,0,0\n")
    assert.matches("\nSIZE 8 8 8\n.*\nDATA ascii\n500000%.123 ", convert_file("precise.csv", "pcd"))
  end)

  it("writes colours and normals under each format's names", function()
    for _, file in ipairs { "colour16_crs.las", "named_rgb.csv", "scan_rgb.pts" } do
      for extension, pattern in pairs { ply = "property uchar red", pcd = "FIELDS [^\n]* rgb" } do
        assert.matches(pattern, convert_file(file, extension))
        local _, fields = load_file("converted." .. extension)
        assert.same({ 200, 50, 25 }, { fields.red[1], fields.green[1], fields.blue[1] })
      end
    end
    assert_contains("FIELDS x y z normal_x normal_y normal_z\n", convert_file("normals.ply", "pcd"))
    assert_contains("property float nx\n", convert_file("normals.pcd", "ply"))
    assert_contains(" Echo_width\n", convert_file("blank_in_name.las", "ply"))
  end)

  it("writes .pts as a count, and rows of a position, an intensity and a colour", function()
    assert.matches("^3\n0.25 0.25 0.25 0 200 50 25\n", convert_file("named_rgb.csv", "pts"))
    assert.equal(support.read_file(get_path "scan_rgb.pts"), convert_file("scan_rgb.pts", "pts"))
    assert_contains("omitted fields: classification", select(3, command.run "convert colour16_crs.las x.pts"))
    assert.matches("^3\n500000.25 4000000.25 10.25 10 200 50 25\n", support.read_file(get_path "x.pts"))
  end)

  it("reads several Extra Bytes records, and no_data", function()
    local text = convert_file("two_extra_records.las", "csv", "--fields spread,quality")
    assert.matches(",spread,quality\n.*,256,7\n.*,513,8\n.*,1024,9\n$", text)
    assert_contains(",nan\n", convert_file("no_data.las", "csv"))
  end)

  it("reads less common versions and types", function()
    for _, file in ipairs { "version_1_5.las", "structured.npy" } do
      assert.equal("3 rows\n", run_command("convert %s x.ply", file))
    end
    write_file("flag.pcd", "FIELDS x y z flag\nSIZE 4 4 4 1\nTYPE F F F B\nWIDTH 1\nHEIGHT 1\nPOINTS 1\n"
      .. "DATA ascii\n1 2 3 1\n")
    write_file("flag.ply", "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\n"
      .. "property float z\nproperty bool flag\nend_header\n1 2 3 1\n")
    for _, file in ipairs { "flag.pcd", "flag.ply" } do assert_contains(",1\n", convert_file(file, "csv")) end
    assert(cuhash.buffer({ { 1.5, 2, 3 } }, { dtype = "bf16" }):save(get_path "void.npy"))
    write_file("void.npy", (support.read_file(get_path "void.npy"):gsub("<V2", "|V2")))
    assert.equal("1.5,2.0,3.0\n", convert_file("void.npy", "csv"))
  end)

  local has_laszip = cuhash.load "spec/fixtures/format-3.laz" ~= nil
  local it_with_laszip = has_laszip and it or pending
  it_with_laszip("thins LAZ to LAZ, even with a chunk size of 0", function()
    assert.equal("2 voxels from 3 points\n",
      run_command "voxelize chunk_size_zero.laz -s 1 --keep first -o thinned.laz")
    assert.is_true(load_file "thinned.laz":equals(load_file "chunk_size_zero.laz":gather { 1, 3 }))
  end)
end)
