-- `cuhash build --mpi`: each rank reads its own files, and rank 0 writes one tiled table.
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"

local ranks = {}

local PROGRESS_INTERVAL_SECONDS = 1
local FAILURE, USAGE_ERROR = 1, 2

---The steps of an ordinary build.
---@class cli.BuildSteps
---@field inspect_inputs fun(args: table): cli.Segment[], cuhash.BuildOptions
---@field read_segments fun(segments: cli.Segment[], args: table, options: table, add_keys: cli.AddKeys,
---skip_rows: fun(count: integer))

---@return cuhash.Mpi
local function load_mpi()
  local ok, mpi = pcall(require, "cuhash.mpi")
  if ok then return mpi end
  if not tostring(mpi):find "not found:" then error(mpi, 0) end
  error("--mpi needs the module cuhash.mpi; install MPI and rebuild cuhash", 0)
end

---Under mpiexec, standard error is a pipe, so progress is a line at a time instead of a bar.
---@param host cli.Host
---@param is_shown boolean
local function redirect_progress(host, is_shown)
  local last_time = cuhash.clock()
  local function set_progress(label, fraction)
    if not (is_shown and label) or cuhash.clock() - last_time < PROGRESS_INTERVAL_SECONDS then return end
    last_time = cuhash.clock()
    io.stderr:write(label, fraction and (" %.0f%%"):format(100 * fraction) or "", "\n")
  end
  console.set_host(setmetatable({ set_progress = set_progress }, { __index = host }))
end

---Divides the files into consecutive ranges of about equal size, and returns this rank's.
---@param segments cli.Segment[]
---@param mpi cuhash.Mpi
---@param host cli.Host
---@return cli.Segment[]
local function select_segments(segments, mpi, host)
  local sizes, total_bytes = {}, 0
  for _, segment in ipairs(segments) do
    for _, path in ipairs(segment.paths) do
      sizes[path] = math.max(host.get_file_size(path), 1)
      total_bytes = total_bytes + sizes[path]
    end
  end
  local selected, earlier_bytes = {}, 0
  for _, segment in ipairs(segments) do
    local paths = {}
    for _, path in ipairs(segment.paths) do
      -- Rank 0 shows the progress, so it always has a file.
      local fraction = earlier_bytes == 0 and 0 or (earlier_bytes + sizes[path] / 2) / total_bytes
      if math.floor(fraction * mpi.get_rank_count()) == mpi.get_rank() then paths[#paths + 1] = path end
      earlier_bytes = earlier_bytes + sizes[path]
    end
    if paths[1] then selected[#selected + 1] = { paths = paths, is_table = segment.is_table } end
  end
  return selected
end

---Returns an iterator over the chunks of this rank's files, for mpi.build_table.
---@param segments cli.Segment[]
---@param args table
---@param options cuhash.BuildOptions
---@param steps cli.BuildSteps
---@return cuhash.ChunkIterator
local function iterate_chunks(segments, args, options, steps)
  local function add_keys(keys, rows)
    coroutine.yield(keys, { rows = rows })
    keys:close()
  end
  local function skip_rows(row_count) coroutine.yield({}, { row_count = row_count }) end
  return coroutine.wrap(function()
    local ok, err = pcall(steps.read_segments, segments, args, options, add_keys, skip_rows)
    if not ok then return nil, console.format_error(err) end
    console.set_progress "building the table"
  end)
end

---Returns the results of `action`, or raises on all ranks if it has raised on any.
---@param mpi cuhash.Mpi
---@param action fun(): any, any
---@return any, any
local function call_and_agree(mpi, action)
  local ok, result, second_result = pcall(action)
  -- All ranks have the same arguments, and so the same usage error.
  if not ok and console.is_usage_error(result) then error(result) end
  mpi.agree(ok, not ok and console.format_error(result) or nil)
  return result, second_result
end

---@param args table
---@param host cli.Host
---@param steps cli.BuildSteps
---@param mpi cuhash.Mpi
local function write_table(args, host, steps, mpi)
  call_and_agree(mpi, function()
    -- An output that cannot be created fails before any file is read.
    if mpi.get_rank() == 0 then assert(cuhash.tiled.create(args.output, { memory = args.memory })):close() end
  end)
  local segments, options = call_and_agree(mpi, function()
    if args.device == "cuda" then cuhash.device(mpi.get_device()) end
    local all_segments, table_options = steps.inspect_inputs(args)
    return select_segments(all_segments, mpi, host), table_options
  end)
  local sharded <close> = mpi.build_table(iterate_chunks(segments, args, options, steps), options)
  console.set_progress("writing " .. args.output)
  assert(sharded:save(args.output, { memory = args.memory }))
end

---@param args table
---@param host cli.Host
---@param steps cli.BuildSteps
---@return table? stats of the file, on rank 0
function ranks.run(args, host, steps)
  local mpi = load_mpi()
  local is_root = mpi.get_rank() == 0
  redirect_progress(host, is_root)
  local ok, err = pcall(write_table, args, host, steps, mpi)
  -- All ranks have the same error, and rank 0 prints it.
  if not (ok or is_root) then os.exit(console.is_usage_error(err) and USAGE_ERROR or FAILURE) end
  if not ok then error(err, 0) end
  local tiled <close> = is_root and assert(cuhash.tiled.open(args.output)) or nil
  return tiled and tiled:stats()
end

return ranks
