-- Packs against plain reads and writes, and table files against a read and a build.
local cuhash = require "cuhash"
local file_io = require "peers_file_io"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local util = require "benchmark.util"

local HOST_BYTES = { dtype = "u8", device = "cpu" }

---Times a read of the file from the page cache into memory that is already in use.
---@param path string
---@return number seconds
---@return cuhash.Buffer bytes
local function time_raw_read(path)
  local size = util.get_file_size(path)
  local bytes = cuhash.zeros(size, HOST_BYTES)
  return measure.seconds(function() assert(file_io.read(path, size, bytes:pointer())) end), bytes
end

---@param path string
---@param tensors cuhash.Buffer[]
local function save_pack(path, tensors)
  local pack <close> = cuhash.pack.new()
  for i, tensor in ipairs(tensors) do pack:add("t" .. i, tensor) end
  assert(pack:save(path))
end

---@param path string
---@param count integer
---@return table tensors a list that can be closed
local function load_pack(path, count)
  local pack <close> = assert(cuhash.pack.open(path))
  local tensors = {}
  for i = 1, count do tensors[i] = assert(pack:get("t" .. i, { device = "cpu" })) end
  function tensors.close()
    for _, tensor in ipairs(tensors) do tensor:close() end
  end
  return tensors
end

---@param path string
---@param print_row fun(...)
---@param count integer
---@param element_count integer in each tensor
---@param dtype cuhash.Dtype
local function time_pack(path, print_row, count, element_count, dtype)
  local tensors = {}
  for i = 1, count do
    tensors[i] = cuhash.random { shape = element_count, low = 0, high = 1000, seed = i, dtype = dtype,
      device = "cpu" }
  end
  local write_options = { setup = function() os.remove(path) end, min_seconds = 1 }
  local save_time = measure.seconds(function() save_pack(path, tensors) end, write_options)
  local open_time = measure.seconds(function() return cuhash.pack.open(path) end)
  local load_time, loaded = measure.seconds(function() return load_pack(path, count) end)
  for i, tensor in ipairs(tensors) do assert(tensor:equals(loaded[i])) end
  loaded.close()
  local read_time, bytes = time_raw_read(path)
  local malloc_read_time = measure.seconds(function() assert(file_io.read(path, #bytes)) end)
  local write_time = measure.seconds(function()
    assert(file_io.write(path, #bytes, bytes:pointer()))
  end, write_options)
  print_row(("%d x %s %s"):format(count, format.count(element_count), dtype), format.time(save_time),
    format.time(write_time), format.ratio(save_time / write_time), format.time(open_time),
    format.time(load_time), format.time(read_time), format.ratio(load_time / read_time),
    format.time(malloc_read_time), format.ratio(load_time / malloc_read_time))
end

---@param path string
---@param print_row fun(...)
---@param count integer
---@param name string
---@param extent integer
local function time_table(path, print_row, count, name, extent)
  local coords <close> = cuhash.random { shape = { count, 3 }, low = 0, high = extent, seed = 1 }
  local index <close> = cuhash.build(coords)
  local keys <close> = index:keys()
  local save_time = measure.seconds(function() assert(index:save(path)) end)
  local build_time = measure.seconds(function() return cuhash.build(keys) end)
  local open_time, opened = measure.seconds(function() return assert(cuhash.open(path)) end)
  assert(#opened == #index and opened:query(coords):equals(index:query(coords)))
  local read_time = time_raw_read(path)
  print_row(("%s, %s"):format(format.count(count), name), ("%.1f"):format(util.get_file_size(path) / #index),
    format.time(save_time), format.time(open_time), format.time(read_time), format.time(build_time),
    ("%.2f"):format((open_time - read_time) / build_time))
end

---@param settings benchmark.Settings
return function(settings)
  local path = settings.build_directory .. "/benchmark.bpk"
  local _ <close> = util.defer(function() os.remove(path) end)
  local print_row = format.start_table(
    "Packs on the CPU, against plain calls. Writes are synced; reads cached",
    "tensors        ", "save    ", "write   ", "ratio", "open    ", "load all", "read    ", "ratio",
    "malloc, read", "ratio")
  for _, case in ipairs { { 1, 2500, "f32" }, { 1, 1e6, "f32" }, { 1, 6e7, "f32" },
    { 1, 6e7, "i32" }, { 500, 1e5, "f32" } } do
    time_pack(path, print_row, case[1], math.floor(math.min(case[2], settings.max_row_count)), case[3])
  end
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    print_row = format.start_table(("Table files on %s. Opening is a read and some builds"):format(device),
      "rows            ", "bytes per key", "save    ", "open    ", "read    ", "build   ", "builds")
    for _, requested_count in ipairs { 100000, 10000000 } do
      local count = math.min(requested_count, settings.max_row_count)
      time_table(path, print_row, count, "dense", math.ceil((2 * count) ^ (1 / 3)))
      time_table(path, print_row, count, "scattered", 50000)
    end
  end
end
