-- The command neither destroys, renumbers nor invents data.
local command = require "spec.support.command"
local cuhash = require "cuhash"
local support = require "spec.support"

local check_output, assert_fails, get_path = command.check_output, command.assert_fails, support.get_path

local function assert_contains(text, actual) assert.is_truthy(actual:find(text, 1, true), actual) end

local function run_command(format, ...) return check_output("--device cpu " .. format:format(...)) end

-- Returns the text that voxelize writes.
local function voxelize_to_text(arguments)
  run_command("voxelize -s 1 -o merged.csv %s", arguments)
  return support.read_file(get_path "merged.csv")
end

describe("the command", function()
  setup(function()
    support.write_file("a.csv", "x,y,z,label,range\n0.25,0.25,0.25,2,1\n3.5,2.5,1.5,5,4\n")
    support.write_file("b.csv", "x,y,z,label,range\n0.75,0.75,0.75,6,2.5\n-1,0,9,7,3\n")
    support.write_file("cells.csv", "6,4,2\n0,0,0\n")
    support.write_file("repeats.csv", "0,5\n0,5\n0,5\n0,7\n0,7\n")
  end)

  describe("rejects an output", function()
    it("that is an input under any name", function()
      run_command "build a.csv -s 1 -o same.bpk"
      local lfs, bytes = require "lfs", support.read_file(get_path "a.csv")
      assert(lfs.link(get_path "a.csv", get_path "hard.csv"))
      assert(lfs.link(get_path "a.csv", get_path "soft.png", true))
      for _, arguments in ipairs { "convert a.csv a.csv", "convert a.csv -o hard.csv",
        "view a.csv -o soft.png", "voxelize b.csv a.csv -s 1 -o ./a.csv", "query same.bpk a.csv -o same.bpk",
        "query same.bpk a.csv -o hard.csv", "build same.bpk -o ./same.bpk", "convert same.bpk same.bpk" } do
        assert_fails(2, "is both an input and the output", arguments)
      end
      assert.equal(bytes, support.read_file(get_path "a.csv"))
    end)

    it("whose extension it does not write, before reading", function()
      assert_fails(2, "a.csv: an output with the extension .bpk or .tiles", "build -s 1 -o a.csv b.csv")
      for _, arguments in ipairs { "build --tiled absent.csv -o x.bpk", "view absent.csv -o a.csv",
        "query absent.bpk a.csv -o x.ply", "voxelize absent.csv -s 1 -o x.tiles",
        "convert absent.csv x.png" } do
        assert_fails(2, "an output with the extension", arguments)
      end
    end)
  end)

  for _, file in ipairs { "grid.bpk", "grid.tiles" } do
    describe("with the grid of " .. file, function()
      setup(function() run_command("build a.csv --size 0.5 --origin 0.25,0.25,0.125 -o %s", file) end)

      it("quantises queries on it, and shows it", function()
        assert_contains("3-D, size 0.5, origin 0.25,0.25,0.125\n", run_command("info %s", file))
        assert.equal("1\n2\n", run_command("query %s a.csv", file))
        assert.equal("1\n2\n", run_command("query %s a.csv --size 0.5,0.5,0.5", file))
        assert.equal("2\n", run_command("query %s --key 3.5,2.5,1.5", file))
      end)

      it("rejects another", function()
        assert_fails(1, "has the size 0.5, but got --size 0.6", "query " .. file .. " a.csv --size 0.6")
        assert_fails(1, "but got --origin 0", "query " .. file .. " a.csv --size 0.5 --origin 0")
        run_command "build a.csv --size 2 -o coarse.bpk"
        assert_fails(1, "coarse.bpk: its grid has the size 2, but " .. file,
          "query " .. file .. " coarse.bpk")
      end)

      it("does not guess whether a file's integers are keys", function()
        assert_fails(1, "pass --coords for keys, or --size 0.5", "query " .. file .. " cells.csv")
        assert.equal("2\n1\n", run_command("query %s cells.csv --coords", file))
        assert.equal("0\n0\n", run_command("query %s cells.csv --size 0.5", file))
        assert.equal("2\n", run_command("query %s --key 6,4,2", file))
      end)
    end)
  end

  it("rejects --origin without a size", function()
    for _, arguments in ipairs { "info a.csv", "view a.csv", "build cells.csv -o x.bpk",
      "query cells.csv cells.csv" } do
      assert_fails(2, "--origin requires --size", arguments .. " --origin 1")
    end
  end)

  it("does not quantise a batch column", function()
    assert(cuhash.build({ { 0, 1 }, { 3, 1 } }, { batched = true, size = 10 }):save(get_path "batches.bpk"))
    assert.equal("2\n0\n", run_command "query batches.bpk --key 3,12.5 --key 1,12.5")
  end)

  describe("given table files", function()
    setup(function() run_command "build repeats.csv --batched --coords --size 2 -o source.bpk" end)

    for _, file in ipairs { "copy.bpk", "copy.tiles" } do
      it("keeps their rows, batch column and grid in " .. file, function()
        for _, format in ipairs { "build source.bpk -o %s", "convert source.bpk %s" } do
          os.remove(get_path(file))
          run_command(format, file)
          assert_contains("2 keys of 5 rows, 2-D, batched, size 2, origin 0\n", run_command("info %s", file))
          assert.equal("4\n", run_command("query %s --key 0,7", file))
        end
      end)

      it("numbers them among other inputs in " .. file, function()
        support.write_file("extra.csv", "0,14.5\n1,0.5\n")
        run_command "build repeats.csv --batched -o plain.bpk"
        local sparse <close> = cuhash.restore({ { 2, 2 } }, { 1 << 30 }, 1 << 30, { batched = true })
        assert(sparse:save(get_path "sparse.bpk"))
        assert_contains("4 keys from 1073741836 rows",
          run_command("build extra.csv source.bpk plain.bpk sparse.bpk -o %s", file))
        assert.equal("1\n2\n3\n1073741836\n",
          run_command("query %s --key 0,7 --key 1,0 --key 0,5 --key 2,2", file))
      end)
    end

    it("rejects those that disagree, and tiled tables", function()
      run_command "build repeats.csv --batched --coords --size 3 -o other.bpk"
      run_command "build repeats.csv -o unbatched.bpk"
      run_command "build repeats.csv -o source.tiles"
      assert_fails(1, "other.bpk: its grid has the size 3, but source.bpk",
        "build source.bpk other.bpk -o x.bpk")
      assert_fails(1, "but got --size 3", "build source.bpk --size 3 -o x.bpk")
      assert_fails(1, "only one of source.bpk and unbatched.bpk", "build source.bpk unbatched.bpk -o x.bpk")
      assert_fails(1, "source.tiles: a tiled table can only be", "build source.tiles -o x.bpk")
    end)
  end)

  it("does not voxelise unnamed fields as axes", function()
    support.write_file("xyzrgb.txt", "0.25 0.25 0.25 200 50 25\n0.75 0.75 0.75 100 150 75\n")
    run_command "build xyzrgb.txt -s 1 --columns 1,2,3 -o axes.bpk"
    for _, arguments in ipairs { "info", "voxelize", "view", "build -o x.bpk", "query axes.bpk" } do
      assert_fails(1, "--columns 1,2,3", arguments .. " xyzrgb.txt -s 1")
    end
    assert_fails(1, "--columns 1,2,3", "query axes.bpk xyzrgb.txt")
    assert_contains("1 voxel ", run_command "voxelize xyzrgb.txt -s 1 --columns 1,2,3")
    assert_contains("2 voxels", run_command "voxelize xyzrgb.txt -s 1,1,1,1,1,1")
  end)

  it("does not voxelise named fields as axes", function()
    support.write_file("survey.csv", "E,N,H,I\n0.25,0.25,0.25,200\n0.75,0.75,0.75,100\n")
    run_command "build survey.csv -s 1 --columns E,N,H -o survey.bpk"
    for _, arguments in ipairs { "info", "voxelize", "view", "build -o x.bpk", "query survey.bpk",
      "mesh -o x.ply" } do
      assert_fails(1, "does not name x, y and z, so its axes are ambiguous; select them with --columns",
        arguments .. " survey.csv -s 1")
    end
    assert_contains("1 voxel ", run_command "voxelize survey.csv -s 1 --columns E,N,H")
    assert_contains("2 voxels", run_command "voxelize survey.csv -s 1,1,1,1")
  end)

  describe("voxelize", function()
    local HEADER = "x,y,z,label,range\n"

    it("merges several files, whose inferred types may differ", function()
      assert.equal(HEADER .. "0.5,0.5,0.5,2,1.75\n3.5,2.5,1.5,5,4\n-1,0,9,7,3\n",
        (voxelize_to_text "a.csv b.csv":gsub("%.0%f[%D]", "")))
    end)

    it("applies --merge, --keep first and --box", function()
      assert.equal(HEADER .. "0.5,0.5,0.5,6,3.5\n",
        voxelize_to_text "a.csv b.csv --merge LABEL=max --merge range=sum --box 0,0,1,1")
      assert.equal(HEADER .. "0.75,0.75,0.75,6,2.5\n",
        voxelize_to_text "b.csv a.csv --keep first --box -1,0,0,1,1,0.75")
      assert.equal("0 voxels from 2 points, 2 outside the box\n",
        run_command "voxelize a.csv -s 1 --box 7,7,8,8 -o empty.ply")
      assert.equal("1 row\n", run_command "convert a.csv cropped.csv --box 0,0,1,1")
    end)

    it("accepts files without rows", function()
      assert(cuhash.zeros({ 0, 3 }, { dtype = "f32" }):save(get_path "empty.npy"))
      assert.equal("0 voxels from 0 points\n", run_command "voxelize empty.npy -s 1 -o empty.ply")
      assert.equal(voxelize_to_text "a.csv", voxelize_to_text "empty.npy a.csv")
    end)

    it("rejects invalid options, and files whose fields differ", function()
      assert_fails(2, "got 'label=mode'", "voxelize a.csv -s 1 --merge label=mode")
      assert_fails(2, "--keep first", "voxelize a.csv -s 1 --merge label=min --keep first")
      assert_fails(2, "got '1,1,0,0'", "voxelize a.csv -s 1 --box 1,1,0,0")
      assert_fails(1, "no field 'class'", "voxelize a.csv -s 1 --merge class=min -o x.csv")
      assert_fails(1, "in a.csv, but absent in cells.csv", "voxelize a.csv cells.csv -s 1 -o x.csv")
      local fields = { label = cuhash.zeros(1, { dtype = "u8" }) }
      assert(cuhash.zeros({ 1, 3 }):save(get_path "narrow.ply", { fields = fields }))
      assert_fails(1, "'label' is i32 in a.csv, but u8 in narrow.ply",
        "voxelize a.csv narrow.ply -s 1 --fields label -o x.csv")
    end)
  end)
end)
