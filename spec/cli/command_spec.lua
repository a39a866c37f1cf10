local command = require "spec.support.command"
local cuhash = require "cuhash"
local support = require "spec.support"

local check_output, assert_fails, get_path = command.check_output, command.assert_fails, support.get_path

local function assert_contains(text, actual) assert.is_truthy(actual:find(text, 1, true), actual) end

local function load_rows(name) return assert(cuhash.load(get_path(name))):totable() end

describe("the command", function()
  setup(function()
    support.write_file("keys.csv", "5,0\n5,0\n-8,1\n")
    support.write_file("more.csv", "9,9\n-8,1\n")
    support.write_file("scan.csv", "x,y,z,red,intensity,label\n0.25,0.5,0.5,10,1,2\nnan,0,0,0,0,0\n"
      .. "0.75,0.5,0.5,13,2,6\n-0.5,0.5,2.5,7,7,7\n")
  end)

  it("prints its version, and help for every command", function()
    assert.equal(cuhash._VERSION .. "\n", check_output "--version")
    local names = "info voxelize mesh build query convert merge distance denoise cluster normals view run"
      .. " repl"
    for name in names:gmatch "%S+" do
      assert_contains("\n   " .. name .. " ", check_output "--help")
      assert_contains("Usage: cuhash " .. name, check_output(name .. " --help"))
    end
  end)

  it("exits with 2 and one line on a usage error", function()
    assert_fails(2, "a command is required", "")
    assert_fails(2, "Did you mean 'voxelize'?", "voxelise")
    assert_fails(2, "missing option '-s'", "voxelize scan.csv")
    assert_fails(2, "got 'big'", "voxelize scan.csv --size big")
    assert_fails(2, "exactly one of the `to` argument and --output", "convert scan.csv")
    assert_fails(2, "either a file of queries or --key", "query keys.csv")
    assert_fails(2, "--memory requires --tiled", "build keys.csv -o x.bpk --memory 1GB")
    assert_fails(2, "both an input and the output", "build keys.csv -o keys.csv")
  end)

  it("exits with 1 and one line, naming the file, on a runtime error", function()
    assert_fails(1, "absent.csv: No such file", "info absent.csv")
    assert_fails(1, "cuhash: a\\x1B\\x0Ab.csv: No such file", "info 'a\27\nb.csv'")
    assert_fails(1, "scan.csv: size", "voxelize scan.csv --size -1")
    assert_fails(1, "scan.csv: coords: row 1 holds 0.25", "build scan.csv -o x.bpk")
    assert_fails(1, "points need --size", "build scan.csv -o x.bpk")
    assert_fails(1, " --width 4 (KITTI)", "info " .. support.write_file("scan.bin", ("\0"):rep(16)))
    assert_fails(1, " --format", "convert " .. support.write_file("scan.dat", "1") .. " x.csv")
    assert_fails(1, "absent/x.csv: No such file", "convert scan.csv absent/x.csv")
    assert_fails(1, "standard output: No space left", "info scan.csv >/dev/full")
    assert.is_nil(io.open(get_path "x.bpk"))
  end)

  it("accepts --device and --threads before or after the command's name", function()
    local script = "print(cuhash.device(), cuhash.threads())"
    assert.equal("cpu\t3\n", check_output("--device cpu --threads 3 run -", script))
    assert.equal("cpu\t3\n", check_output("run --device cpu --threads=3 -", script))
    assert_fails(1, "cuda:63", "--device cuda:63 info keys.csv")
    assert_fails(1, "cuda:63", "info keys.csv --device cuda:63")
  end)

  it("defaults to the CPU for file commands, and to the preferred device for Lua", function()
    local function get_device_after(variable, name, file)
      return (support.run_lua(([[
        require "cuhash"
        local status = require "cuhash.cli"({ %q, %q }, { set_progress = function() end })
        io.write(status, " ", require "cuhash".device())
      ]]):format(name, file), "CUHASH_DEVICE=" .. variable):match "%d %S+$")
    end
    local preferred_device = cuhash.devices()[1]
    assert.equal("0 cpu", get_device_after("", "info", get_path "keys.csv"))
    assert.equal("0 " .. preferred_device, get_device_after(preferred_device, "info", get_path "keys.csv"))
    assert.equal("0 " .. preferred_device, get_device_after("", "run", support.write_file("nothing.lua", "")))
  end)

  describe("info", function()
    it("describes points", function()
      assert.equal([[
scan.csv
  rows        4
  type        f64 [4 x 3]
  not finite  1
  voxels      2
  min         -0.5 0 0
  max         0.75 0.5 2.5
  field       red: i32, 0 to 13
  field       intensity: i32, 0 to 7
  field       label: i32, 0 to 7
]], check_output "info scan.csv --size 1")
    end)

    it("summarises a file of several chunks, and an empty one", function()
      local values = cuhash.concat { { { -3, 9 } }, cuhash.zeros { 2500000, 2 }, { { 4, -1 } } }
      assert(values:save(get_path "long.npy"))
      assert_contains("i32 [2500002 x 2]\n  min         -3 -1\n  max         4 9\n",
        check_output "info long.npy")
      assert(cuhash.zeros({ 0, 3 }):save(get_path "none.npy"))
      assert.equal("none.npy\n  rows        0\n  type        i32 [0 x 3]\n", check_output "info none.npy")
    end)

    it("prints the bounds of u64 values as unsigned, over several chunks", function()
      local extremes = cuhash.buffer({ 7, -1 }, { dtype = "u64" })
      assert(extremes:gather(cuhash.concat { cuhash.zeros(1 << 21) + 1, { 2 } }):save(get_path "ids.npy"))
      assert_contains("min         7\n  max         18446744073709551615\n", check_output "info ids.npy")
    end)

    it("describes a pack and its tables, escaping control characters", function()
      local pack = cuhash.pack.new():add("w", { { 1.5, 2 } }, { id = 255 })
      pack:set("note", "a\27[2J\nb")
      assert(pack:add("grid", cuhash.build { 4, 4, 2 }):save(get_path "model.bin"))
      local text = check_output "info model.bin"
      assert_contains("table       grid: 2 keys of 3 rows, 1-D\n", text)
      assert_contains("tensor      w: f64 [1 x 2], 16 bytes, id 0xff\n", text)
      assert_contains("metadata    note: a\\x1B[2J\\x0Ab\n", text)
      support.write_file("cut.bpk", pack:bytes():sub(1, -2))
      assert_fails(1, "cut.bpk: truncated", "info cut.bpk")
    end)

    it("continues after an invalid file", function()
      local text, status, errors = command.run "info a.csv keys.csv b.csv"
      assert_contains("keys.csv\n  rows        3\n", text)
      assert.same({ 1, 2 }, { status, select(2, errors:gsub("No such file[^\n]*\n", "")) })
    end)
  end)

  describe("voxelize", function()
    it("writes centroids and averaged fields, rounds colours and keeps labels", function()
      assert.equal("2 voxels from 4 points, 1 not finite\n",
        check_output "voxelize scan.csv -s 1 -o v.csv")
      local points, fields = cuhash.load(get_path "v.csv", { fields = true })
      assert.same({ { 0.5, 0.5, 0.5 }, { -0.5, 0.5, 2.5 } }, points:totable())
      assert.same({ { 2, 7 }, { 12, 7 }, { 2, 7 } },
        { fields.intensity:totable(), fields.red:totable(), fields.label:totable() })
    end)

    it("accepts a size and an origin for each axis, and writes coordinates", function()
      check_output "voxelize scan.csv --size 0.5,1,2 --origin -1,0,0 --coords --no-fields -o v.npy"
      assert.same({ { 2, 0, 0 }, { 3, 0, 0 }, { 1, 0, 1 } }, load_rows "v.npy")
    end)
  end)

  describe("convert", function()
    it("keeps the requested fields, and warns when the format cannot store them", function()
      assert.equal("4 rows\n", check_output "convert scan.csv c.ply --fields red --dtype f32")
      local points, fields = cuhash.load(get_path "c.ply", { fields = true })
      assert.is_true(points:dtype() == "f32" and points:equals(cuhash.load(get_path "scan.csv")))
      assert.same({ { 10, 0, 13, 7 } }, { fields.red:totable(), fields.label })
      local _, status, errors = command.run "convert c.ply -o c.npy"
      assert.equal("cuhash: c.npy stores only one array; omitted fields: red\n", errors)
      assert.equal(0, status)
    end)

    it("lists a table file's keys and rows", function()
      check_output "build keys.csv -o listed.bpk"
      check_output "convert listed.bpk listed.csv"
      assert.same({ { 5, 0, 1 }, { -8, 1, 3 } }, load_rows "listed.csv")
    end)
  end)

  describe("build and query", function()
    for _, file in ipairs { "index.bpk", "index.tiles" } do
      it("number the rows of several files in " .. file, function()
        assert_contains("3 keys from 5 rows", check_output("build keys.csv more.csv -o " .. file))
        assert_contains("3 keys of 5 rows, 2-D", check_output("info " .. file))
        assert.equal("4\n3\n", check_output("query " .. file .. " more.csv"))
        assert.equal("3\n0\n", check_output("query " .. file .. " --key -8,1 --key 0,0"))
        assert.equal("3 hits of 3 queries\n", check_output("query " .. file .. " keys.csv -o rows.npy"))
        assert.same({ 1, 1, 3 }, load_rows "rows.npy")
        assert_fails(1, "scan.csv: ", "build keys.csv scan.csv --size 1 -o mixed-" .. file)
        assert_fails(1, "scan.csv: coords", "query " .. file .. " scan.csv --size 1")
      end)

      it("assign non-finite points a row but no key in " .. file, function()
        support.write_file("non_finite.xyz", "nan 0 0\ninf 0 0\n")
        support.write_file("late.xyz", "nan 0 0\n7 7 7\n")
        local files = " non_finite.xyz scan.csv non_finite.xyz late.xyz non_finite.xyz"
        assert_contains("3 keys from 12 rows", check_output("build --size 1 -o " .. file .. files))
        assert.equal("3\n0\n3\n6\n", check_output("query " .. file .. " scan.csv --size 1"))
        assert.equal("0\n10\n", check_output("query " .. file .. " late.xyz --size 1"))
        assert.equal("0\n0\n", check_output("query " .. file .. " non_finite.xyz --size 1"))
        assert_contains("0 keys from 2 rows", check_output("build --size 1 non_finite.xyz -o " .. file))
      end)
    end

    it("write what t:save writes", function()
      check_output "build keys.csv --batched -o built.bpk"
      assert(cuhash.build(cuhash.load(get_path "keys.csv"), { batched = true }):save(get_path "saved.bpk"))
      assert.equal(support.read_file(get_path "saved.bpk"), support.read_file(get_path "built.bpk"))
    end)

    it("detect a tiled table by its contents, and accept a memory budget", function()
      assert_contains("in 1 tile", check_output "build --tiled --memory 64MB keys.csv -o city")
      assert.equal("0\n3\n", check_output "query city more.csv --memory 64MB")
      assert_fails(1, "absent.csv", "build --tiled keys.csv absent.csv -o partial.tiles")
      assert.is_nil(io.open(get_path "partial.tiles"))
    end)

    it("accept a coordinate file as the table, and empty inputs", function()
      assert.equal("0\n3\n", check_output "query keys.csv more.csv")
      assert(cuhash.zeros({ 0, 2 }):save(get_path "none.npy"))
      assert.equal("0 hits of 0 queries\n", check_output "query keys.csv none.npy -o rows.npy")
      assert.same({}, load_rows "rows.npy")
      assert.equal("0\n0\n", check_output "query none.npy more.csv")
    end)

    support.it_with_data(_ENV, "agree with NumPy on a room", "points/room_coords.npy", function(room)
      assert.equal("37020 keys from 112586 rows\n", check_output("build " .. room .. " -o room.bpk"))
      check_output("query room.bpk " .. room .. " -o rows.npy")
      assert.equal(5973626322, cuhash.load(get_path "rows.npy"):sum())
    end)
  end)

  describe("view", function()
    local points, fields
    setup(function() points, fields = cuhash.load(get_path "scan.csv", { fields = true }) end)

    it("prints the same text as cuhash.sketch", function()
      local options = { color = fields.red, view = "top", columns = 80, rows = 22 }
      local sketch = cuhash.sketch(points, options)
      assert.equal(sketch:gsub("\n?$", "\n", 1), check_output "view scan.csv --color red --view top")
    end)

    it("writes the same PNG as cuhash.render", function()
      check_output "view scan.csv --size 1 --color components --pixels 64 -o view.png"
      local coords = cuhash.voxelize(points, 1).coords
      local labels = cuhash.components(coords)
      assert(cuhash.render(coords, get_path "expected.png", { color = labels, width = 64 }))
      assert.equal(support.read_file(get_path "expected.png"), support.read_file(get_path "view.png"))
    end)

    it("draws a file's own colours", function()
      support.write_file("colored.csv", "x,y,z,R,G,B\n0.5,0,0,65535,0,0\n9,9,0,0,0,65535\n")
      local options = { color = { { 1, 0, 0 }, { 0, 0, 1 } }, columns = 80, rows = 22 }
      local sketch = cuhash.sketch({ { 0.5, 0, 0 }, { 9, 9, 0 } }, options)
      assert.equal(sketch, check_output "view colored.csv --color rgb")
      assert_fails(1, "no colour fields", "view scan.csv --color rgb")
    end)

    it("draws the keys of either kind of table", function()
      check_output "voxelize scan.csv --size 1 --coords --no-fields -o cells.npy"
      for _, file in ipairs { "cells.bpk", "cells.tiles" } do
        check_output("build cells.npy -o " .. file)
        assert.equal(check_output "view cells.npy", check_output("view " .. file))
      end
      assert_fails(1, "a table has no field 'red'", "view cells.bpk --color red")
      assert_fails(1, "green", "view scan.csv --color green")
    end)
  end)

  describe("run", function()
    it("forwards the arguments after the script", function()
      support.write_file("echo.lua", "#!cuhash run\nprint(arg[0], #arg, cuhash ~= nil, ...)")
      assert.equal("echo.lua\t4\ttrue\t--help\t--x\t-1\ta b\n",
        check_output "run echo.lua --help --x -1 'a b'")
    end)

    it("reports a script's error, or returns its exit status", function()
      assert_fails(1, "stdin:2: oh no", "run -", "\nerror 'oh\\nno'")
      assert_fails(1, "stdin:1: syntax error", "run -", "x y")
      assert_fails(1, "absent.lua", "run absent.lua")
      assert.equal(7, select(2, command.run("run -", "os.exit(7)")))
      assert_contains("stack traceback", select(3, command.run("run --traceback -", "error 'x'")))
    end)
  end)

  describe("on a file of many chunks", function()
    local POINT_COUNT, points = 3000000, nil
    setup(function()
      points = cuhash.random { shape = { POINT_COUNT, 3 }, low = 0, high = 100, seed = 1, device = "cpu" }
      assert(points:save(get_path "many.npy"))
    end)
    teardown(function() points:close() end)

    -- Returns the command's output, and the peak of its native memory in bytes.
    local function measure_peak_memory(arguments)
      local text = check_output("--device cpu run - " .. arguments, [[
        local cuhash, console = require "cuhash", require "cuhash.cli.console"
        local name, args = ..., { key = {} }
        local chunks = cuhash.chunks
        function cuhash.chunks(file) return chunks(file, { rows = 50000, fields = {} }) end
        if name == "info" then args.file, args.size = { "many.npy" }, 5 end
        if name == "voxelize" then
          args = { file = { "many.npy", "many.npy" }, size = 10, merge = {}, output = arg[2] }
        end
        if name == "build" then
          args = { file = { "many.npy" }, size = 10, output = arg[2] }
          require("cuhash.cli.build").batch_row_count = 100000
        end
        if name == "merge" then args.file, args.output = { "many.npy", "many.npy" }, arg[2] end
        if name == "query" then args.table, args.queries, args.output = "few.bpk", "many.npy", arg[2] end
        local _, host = debug.getupvalue(console.set_progress, 1)
        require("cuhash.cli." .. name).run(args, host)
        print(cuhash.memory().peak)]])
      return text, tonumber(text:match "(%d+)\n$")
    end

    it("counts voxels in memory proportional to the distinct count", function()
      assert_contains(("voxels      %d\n"):format(#cuhash.distinct(points)),
        check_output "--device cpu info many.npy --size 1")
      local text, peak_bytes = measure_peak_memory "info"
      assert_contains("voxels      8000\n", text)
      assert.is_true(peak_bytes < 4 << 20, text)
    end)

    it("voxelises in memory proportional to the voxel count", function()
      local text, peak_bytes = measure_peak_memory "voxelize centroids.npy"
      assert.is_true(peak_bytes < 8 << 20, text)
      local expected = cuhash.voxelize(points, 10):reduce(points, "mean")
      assert.is_true(expected:equals(assert(cuhash.load(get_path "centroids.npy"))))
    end)

    it("builds in memory proportional to the distinct count", function()
      local text, peak_bytes = measure_peak_memory "build voxels.bpk"
      assert.is_true(peak_bytes < 8 << 20, text)
      local keys, index = cuhash.quantize(points, 10), assert(cuhash.open(get_path "voxels.bpk"))
      assert.is_true(cuhash.check(keys, keys, index:query(keys)))
    end)

    it("merges in memory proportional to one chunk", function()
      local text, peak_bytes = measure_peak_memory "merge twice.npy"
      assert.is_true(peak_bytes < 8 << 20, text)
      assert.is_true(points:equals(assert(cuhash.load(get_path "twice.npy")):slice(POINT_COUNT + 1)))
    end)

    it("saves a query's rows without holding them all", function()
      local index <close> = cuhash.build(points:slice(1, 20000))
      assert(index:save(get_path "few.bpk"))
      local expected = index:query(points)
      for _, name in ipairs { "many_rows.npy", "many_rows.bpk", "many_rows.txt" } do
        assert_contains(("%d hits of 3000000 queries"):format(expected:count()),
          check_output("--device cpu query few.bpk many.npy -o " .. name))
        assert.is_true(expected:equals(assert(cuhash.load(get_path(name))):reshape(POINT_COUNT)))
      end
      local text, peak_bytes = measure_peak_memory "query many_rows.npy"
      assert.is_true(peak_bytes < 4 * POINT_COUNT, text)
    end)
  end)

  it("describes a pack of many tables, opening it once for all of them", function()
    local pack <close> = cuhash.pack.new()
    for i = 1, 40 do pack:add("t" .. i, cuhash.build(cuhash.zeros(i, { device = "cpu" }))) end
    assert(pack:save(get_path "tables.bpk"))
    local text = check_output("--device cpu run -", [[
      local cuhash, open_count = require "cuhash", 0
      for _, namespace in ipairs { cuhash, cuhash.pack } do
        local open = namespace.open
        function namespace.open(...)
          open_count = open_count + 1
          return open(...)
        end
      end
      require("cuhash.cli.info").run { file = { "tables.bpk" } }
      print(open_count .. " opens")]])
    assert_contains("t40: 1 key of 40 rows", text)
    assert_contains("\n2 opens", text)
  end)

  it("shows a progress bar only on a terminal and after a second, and then clears it", function()
    support.write_file("screen", "")
    support.write_file("slow.lua", ([[
      local console = require "cuhash.cli.console"
      console.set_progress("working", 0.5)
      os.execute(%q)
      console.print_line "done"]]):format(command.build_wait_command "working"))
    local piped_output <close> = io.popen(command.build_shell_command "run slow.lua 2>&1")
    local screen = command.run_on_terminal "run slow.lua"
    assert.equal("done\n", piped_output:read "a")
    assert_contains("\r[============            ]  50%    1 s  working\27[K", screen)
    assert.is_nil(screen:find " 0 s ")
    assert_contains("\r\27[Kdone", screen)
  end)
end)
