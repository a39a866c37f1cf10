-- Each subcommand in a new process, against the same work done by Lua in this one, and thinning
-- LAZ against PDAL.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local survey = require "benchmark.survey"
local util = require "benchmark.util"

local VOXEL_SIZE = 0.5

---@param path string
---@return string
local function read_file(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

---@class benchmark.Job
---@field arguments string the command line, which ends before the name of its output if it has one
---@field output? string
---@field run_in_lua fun(get_path: (fun(name: string): string), output: string): string? expected stdout

---@param get_path fun(name: string): string
---@return cuhash.Buffer
local function load_points(get_path) return (assert(cuhash.load(get_path "points.ply"))) end

---@type benchmark.Job[]
local JOBS = {
  { arguments = "--version", run_in_lua = function() return cuhash._VERSION end },
  { arguments = "info points.ply", run_in_lua = function(get_path)
    local min = load_points(get_path):bounds()
    return ("%.7g %.7g %.7g"):format(table.unpack(min))
  end },
  { arguments = "convert points.ply -o", output = "copy.pcd", run_in_lua = function(get_path, output)
    assert(load_points(get_path):save(output))
  end },
  { arguments = "voxelize points.ply -s " .. VOXEL_SIZE .. " -o", output = "voxels.ply",
    run_in_lua = function(get_path, output)
      local points = load_points(get_path)
      assert(cuhash.voxelize(points, VOXEL_SIZE):reduce(points, "mean"):astype("f32"):save(output))
    end },
  { arguments = "build points.ply -s " .. VOXEL_SIZE .. " -o", output = "index.bpk",
    run_in_lua = function(get_path, output)
      local keys = cuhash.quantize(load_points(get_path), VOXEL_SIZE)
      assert(cuhash.build(keys, { size = VOXEL_SIZE }):save(output))
    end },
  { arguments = "query index.bpk points.ply -s " .. VOXEL_SIZE .. " -o", output = "rows.npy",
    run_in_lua = function(get_path, output)
      local index = assert(cuhash.open(get_path "index.bpk"))
      assert(index:query(cuhash.quantize(load_points(get_path), VOXEL_SIZE)):save(output))
    end },
  { arguments = "build points.ply -s " .. VOXEL_SIZE .. " -o", output = "index.tiles",
    run_in_lua = function(get_path, output)
      local writer <close> = assert(cuhash.tiled.create(output, { size = VOXEL_SIZE }))
      writer:append(cuhash.quantize(load_points(get_path), VOXEL_SIZE))
      assert(writer:finish())
    end },
  { arguments = "query index.tiles points.ply -s " .. VOXEL_SIZE .. " -o", output = "tiled_rows.npy",
    run_in_lua = function(get_path, output)
      local index = assert(cuhash.tiled.open(get_path "index.tiles"))
      assert(index:query(cuhash.quantize(load_points(get_path), VOXEL_SIZE)):save(output))
    end },
  { arguments = "view points.ply -o", output = "view.png", run_in_lua = function(get_path, output)
    assert(cuhash.render(load_points(get_path), output))
  end },
}

---@param settings benchmark.Settings
---@param directory string
---@param job benchmark.Job
---@return number command seconds
---@return number lua seconds
local function time_job(settings, directory, job)
  local function get_path(name) return directory .. "/" .. name end
  local command_line = ("cd %s && exec %s --device %s %s %s >stdout"):format(util.quote_argument(directory),
    util.quote_argument(settings.build_directory .. "/bin/cuhash"), cuhash.device(),
    job.arguments, job.output or "")
  local command = measure.seconds(function() assert(os.execute(command_line)) end)
  local lua_output = get_path("lua-" .. (job.output or ""))
  local lua, text = measure.seconds(function() return job.run_in_lua(get_path, lua_output) end,
    { setup = collectgarbage })
  assert(not text or read_file(get_path "stdout"):find(text, 1, true), job.arguments)
  assert(not job.output or read_file(get_path(job.output)) == read_file(lua_output), job.arguments)
  return command, lua
end

---@param settings benchmark.Settings
---@param directory string
local function time_jobs(settings, directory)
  local print_row = format.start_table(("The command on %s, against a running Lua"):format(cuhash.device()),
    "cuhash" .. (" "):rep(42), "points", "command ", "Lua     ", "extra   ")
  for _, requested_count in ipairs { 10000, 10000000 } do
    local count = math.min(requested_count, settings.max_row_count)
    local high = VOXEL_SIZE * (count / 4) ^ (1 / 3)
    assert(cuhash.random({ shape = { count, 3 }, low = 0, high = high, seed = 1, dtype = "f32" })
      :save(directory .. "/points.ply"))
    for _, job in ipairs(JOBS) do
      local command, lua = time_job(settings, directory, job)
      print_row(job.arguments .. " " .. (job.output or ""), format.count(count), format.time(command),
        format.time(lua), ("%+.1f ms"):format(1e3 * (command - lua)))
    end
  end
end

---Runs a shell command once, and samples its peak resident memory until it exits.
---@param directory string
---@param command_line string
---@return number seconds
---@return integer peak_bytes
local function measure_process(directory, command_line)
  local script = [[cd %s && { %s >stdout & pid=$!
    while grep -s VmHWM /proc/$pid/status; do sleep 0.01; done & wait $pid; }]]
  local start = cuhash.clock()
  local process = assert(io.popen(script:format(util.quote_argument(directory), command_line)))
  local samples = process:read "a"
  assert(process:close(), command_line)
  return cuhash.clock() - start, 1024 * tonumber(samples:match "(%d+) kB%s*$" or "0")
end

---Thins LAZ to LAZ, keeping each voxel's first point. PDAL is $CUHASH_PDAL, or else `pdal` if installed.
---@param settings benchmark.Settings
---@param directory string
local function time_thinning(settings, directory)
  local CELL_SIZE, row_count = 1, math.min(10000000, settings.max_row_count)
  cuhash.device "cpu"
  local points, options = survey.generate(row_count)
  local ok, is_saved, message = pcall(points.save, points, directory .. "/survey.laz", options)
  if not (ok and is_saved) then return print("\nThinning is skipped: " .. (message or is_saved)) end
  local print_row = format.start_table(("Thinning LAZ to LAZ, %s points"):format(format.count(row_count)),
    "program", "points kept", "time    ", "peak memory", "time / cuhash's")
  local cuhash_seconds
  local function run_program(name, command_line)
    local seconds, peak_bytes = measure_process(directory, command_line)
    local thinned = assert(cuhash.load(("%s/%s.laz"):format(directory, name)))
    cuhash_seconds = cuhash_seconds or seconds
    print_row(name, tostring(#thinned), format.time(seconds), (peak_bytes >> 20) .. " MB",
      format.ratio(seconds / cuhash_seconds))
    return thinned
  end
  -- PDAL centres a voxel on the first point.
  local origin = { points[1][1] - CELL_SIZE / 2, points[1][2] - CELL_SIZE / 2, points[1][3] - CELL_SIZE / 2 }
  local expected = points:gather(cuhash.voxelize(points, CELL_SIZE, { origin = origin }).first)
  local program = util.quote_argument(settings.build_directory .. "/bin/cuhash")
  local thinned = run_program("cuhash",
    ("%s --device cpu voxelize survey.laz -s %g --origin %.17g,%.17g,%.17g --keep first -o cuhash.laz")
      :format(program, CELL_SIZE, table.unpack(origin)))
  assert(thinned:equals(expected), "cuhash kept different points")
  local pdal = util.quote_argument(os.getenv "CUHASH_PDAL" or "pdal")
  if not os.execute("command -v " .. pdal .. " >/dev/null") then
    return print "PDAL is skipped: not installed"
  end
  thinned = run_program("PDAL", ("%s translate survey.laz PDAL.laz voxeldownsize --writers.las.forward=all "
    .. "--filters.voxeldownsize.cell=%g --filters.voxeldownsize.mode=first"):format(pdal, CELL_SIZE))
  -- Points on a voxel's boundary may be rounded to either side.
  assert(math.abs(#thinned / #expected - 1) < 0.02, "PDAL kept a different point count")
end

---@param settings benchmark.Settings
return function(settings)
  local directory = settings.build_directory .. "/benchmark.command"
  assert(os.execute("mkdir -p " .. util.quote_argument(directory)))
  local _ <close> = util.defer(function() os.execute("rm -r " .. util.quote_argument(directory)) end)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    time_jobs(settings, directory)
  end
  time_thinning(settings, directory)
end
