-- Reading files that are in the page cache: binary formats against memcpy of as many bytes, and text
-- against numpy.loadtxt. Writing LAS against a plain synced write, and LAZ against LASzip alone.
local cuhash = require "cuhash"
local file_io = require "peers_file_io"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local memcpy = require "peers_memcpy"
local survey = require "benchmark.survey"
local util = require "benchmark.util"

local MB = 1 << 20

---@class benchmark.File
---@field name string
---@field extension string
---@field write fun(path: string): cuhash.Buffer returns the expected result of a load
---@field options? cuhash.LoadOptions

---Saves positions and fields as records, and replaces the PLY header with `header`.
---@param path string
---@param header string
---@param points cuhash.Buffer
---@param fields table<string, cuhash.Buffer>
local function write_records(path, header, points, fields)
  assert(points:save(path .. ".ply", { fields = fields }))
  local source <close>, destination = assert(io.open(path .. ".ply", "rb")), assert(io.open(path, "wb"))
  os.remove(path .. ".ply")
  repeat until source:read() == "end_header"
  destination:write(header)
  for block in source:lines(MB) do assert(destination:write(block)) end
  assert(destination:close())
end

---The header of a LAS 1.2 file of point format 1, in millimetres from (500000, 4000000, 0).
---@param row_count integer
---@return string
local function make_las_header(row_count)
  return string.pack("<c24BBc68I2I4I4BI2I4c20ddddddc48", "LASF", 1, 2, "", 227, 227, 0, 1, 28, row_count,
    "", 0.001, 0.001, 0.001, 5e5, 4e6, 0, "")
end

---@param row_count integer
---@return benchmark.File[] binary
---@return benchmark.File[] text
local function make_cases(row_count)
  local function generate_values(shape, dtype, high)
    return cuhash.random { shape = shape, low = 0, high = high or 200, seed = 1, dtype = dtype }
  end
  local function generate_floats() return generate_values({ row_count, 3 }, "f32") end
  local function generate_millimetres() return generate_values({ row_count, 3 }, "i32", 2000000) end
  local function make_case(name, extension, generate_points, fields)
    return { name = name, extension = extension, write = function(path)
      local points = generate_points()
      assert(points:save(path, { fields = fields and fields() }))
      return points
    end }
  end
  local function generate_intensity() return { intensity = generate_values(row_count, "f32") } end
  local function generate_color() return { color = generate_values({ row_count, 3 }, "u8") } end
  local scan = { name = "KITTI scan", extension = "bin", options = { width = 4 } }
  function scan.write(path)
    write_records(path, "", generate_floats(), generate_intensity())
    return generate_floats()
  end
  local las = { name = "point format 1", extension = "las" }
  function las.write(path)
    local fields = { other_fields = generate_values({ row_count, 2 }, "f64") }
    write_records(path, make_las_header(row_count), generate_millimetres(), fields)
    return generate_millimetres() * 0.001 + { 5e5, 4e6, 0 }
  end
  return {
    make_case("f32", "npy", generate_floats), make_case("f32", "bpk", generate_floats),
    make_case("f32", "ply", generate_floats),
    make_case("f32 and colour", "ply", generate_floats, generate_color),
    make_case("f32 and intensity", "pcd", generate_floats, generate_intensity), scan, las,
  }, {
    make_case("integers", "csv", generate_millimetres),
    make_case("map coordinates", "csv", function()
      return (generate_millimetres() + { 5e8, 4e9, 0 }) / 1000
    end),
    make_case("17 digits", "xyz", function() return generate_values({ row_count, 3 }, "f64") end),
  }
end

---Times a file on one thread and on all, against `baseline`, and prints its row.
---@param print_row fun(...: string)
---@param case benchmark.File
---@param path string
---@param baseline fun(path: string, expected: cuhash.Buffer): number?
local function run_case(print_row, case, path, baseline)
  local _ <close> = util.defer(function() os.remove(path) end)
  local expected <close> = case.write(path)
  local function load_file() return (assert(cuhash.load(path, case.options))) end
  local function time_load()
    local seconds, loaded = measure.seconds(load_file)
    assert(loaded:dtype() == expected:dtype() and loaded:equals(expected), "loaded values differ")
    loaded:close()
    return seconds
  end
  local serial, threaded, peer = measure.with_threads(1, time_load), time_load(), baseline(path, expected)
  local result_bytes = #expected * 3 * tonumber(expected:dtype():sub(2)) // 8
  local extra_bytes = measure.memory_growth(function() load_file():close() end) - result_bytes
  local chunk_bytes = measure.memory_growth(function()
    for chunk in cuhash.chunks(path, case.options --[[@as any]]) do chunk:close() end
  end)
  print_row(("%s, %s"):format(case.extension, case.name), util.get_file_size(path) // MB .. " MB",
    peer and format.time(peer) or "", format.time(serial), peer and format.ratio(peer / serial) or "",
    format.time(threaded), peer and format.ratio(peer / threaded) or "", extra_bytes // MB .. " MB",
    chunk_bytes // MB .. " MB")
end

---@param path string
---@return number seconds to copy as many bytes as the file has, between pages that are in memory
local function time_memcpy(path)
  local size = util.get_file_size(path)
  local source <close> = cuhash.zeros(size, { dtype = "u8" })
  local destination <close> = cuhash.zeros(size, { dtype = "u8" })
  return (measure.seconds(function() memcpy(destination:pointer(), source:pointer(), size) end))
end

local python = os.getenv "CUHASH_PYTHON" or "python3"
local loadtxt_script = [[
import sys, time, numpy
path, dtype = sys.argv[1:]
start = time.perf_counter()
values = numpy.loadtxt(path, dtype, delimiter="," if path.endswith("csv") else None)
print(time.perf_counter() - start)
numpy.save(path + ".npy", values)
]]

---@param path string
---@param expected cuhash.Buffer
---@return number seconds
local function time_loadtxt(path, expected)
  local dtype = expected:dtype() == "i32" and "int32" or "float64"
  local command = ("%s -c %s %s %s"):format(util.quote_argument(python),
    util.quote_argument(loadtxt_script), util.quote_argument(path), dtype)
  local output <close> = assert(io.popen(command))
  local seconds = assert(tonumber(output:read "a"))
  local values <close> = assert(cuhash.load(path .. ".npy"))
  os.remove(path .. ".npy")
  assert(values:equals(expected), "NumPy read different values")
  return seconds
end

---@param row_count integer
---@param stem string a path without an extension
local function run_writing(row_count, stem)
  local print_row = format.start_table(("Writing point format 1, %s points"):format(format.count(row_count)),
    "file, and its baseline", "size  ", "baseline", "1 thread", "speed", cuhash.threads() .. " threads",
    "speed")
  local points, options = survey.generate(row_count)
  local function run_format(name, path, write_baseline)
    local _ <close> = util.defer(function() os.remove(path) end)
    local timing = { setup = function() os.remove(path) end }
    local function check_file()
      local loaded, fields = assert(cuhash.load(path, { fields = { "gps_time" } }))
      assert(loaded:equals(points) and fields.gps_time:equals(options.fields.gps_time), "saved values differ")
    end
    local function time_save()
      return (measure.seconds(function() assert(points:save(path, options)) end, timing))
    end
    local peer = measure.seconds(function() assert(write_baseline(path)) end, timing)
    check_file()
    local serial, threaded = measure.with_threads(1, time_save), time_save()
    check_file()
    print_row(name, util.get_file_size(path) // MB .. " MB", format.time(peer), format.time(serial),
      format.ratio(peer / serial), format.time(threaded), format.ratio(peer / threaded))
  end
  assert(points:save(stem .. ".las", options))
  local size = util.get_file_size(stem .. ".las")
  local bytes <close> = cuhash.zeros(size, { dtype = "u8" })
  assert(file_io.read(stem .. ".las", size, bytes:pointer()))
  run_format("las, synced write", stem .. ".las", function(path)
    return file_io.write(path, size, bytes:pointer())
  end)
  local has_laszip, compress = pcall(require, "peers_laszip")
  if not has_laszip then return print "LAZ is skipped: the build has no LASzip" end
  run_format("laz, LASzip alone", stem .. ".laz", function(path) return compress(path, bytes:pointer()) end)
end

---@param settings benchmark.Settings
return function(settings)
  local row_count = math.min(10000000, settings.max_row_count)
  cuhash.device "cpu"
  local function run_all(title, peer, files, baseline)
    local print_row = format.start_table(("%s, %s points"):format(title, format.count(row_count)),
      "file                  ", "size  ", peer, "1 thread", "speed", cuhash.threads() .. " threads",
      "speed", "peak beyond result", "peak of chunks")
    for _, case in ipairs(files) do
      run_case(print_row, case, settings.build_directory .. "/benchmark-points." .. case.extension, baseline)
    end
  end
  local binary, text = make_cases(row_count)
  run_all("Loading binary files", "memcpy ", binary, time_memcpy)
  local has_numpy = os.execute(util.quote_argument(python) .. " -c 'import numpy' 2>/dev/null")
  if not has_numpy then print("\nloadtxt is skipped: no NumPy in " .. python) end
  run_all("Loading text", "loadtxt", text, has_numpy and time_loadtxt or function() end)
  run_writing(row_count, settings.build_directory .. "/benchmark-points")
end
