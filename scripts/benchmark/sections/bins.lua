-- Binning against a binary search for each value, and the cost of fitting and of page files.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local peers = require "peers_bins"
local util = require "benchmark.util"

local VALUE_COUNT = 4000000
local cases = { { 3, 256 }, { 32, 16 }, { 32, 256 }, { 32, 4096 }, { 500, 256 } }

---Values with a long tail, as amounts and counts have.
---@return cuhash.Buffer
local function generate_skewed_values(row_count, column_count)
  local uniform <close> = cuhash.random {
    shape = { row_count, column_count }, low = 1e-3, high = 1, seed = column_count,
    dtype = "f32", device = "cpu",
  }
  return (1 / uniform):astype "f32"
end

---Times one of the peer's searches, which writes into preallocated memory and counts no hits.
---@param name string
---@param values cuhash.Buffer
---@param page cuhash.Page the expected result
---@return number seconds
local function time_search(name, values, page)
  local uppers, starts = {}, { 0 }
  for j, column in ipairs(page:cuts():totable()) do
    table.move(column, 2, #column, #uppers + 1, uppers)
    starts[j + 1] = #uppers
  end
  local dtype = "u" .. 8 * page:info().width
  local cuts <close> = cuhash.buffer(uppers, { dtype = "f32", device = "cpu" })
  local offsets <close> = cuhash.buffer(starts, { device = "cpu" })
  local bins <close> = cuhash.zeros(values:shape(), { dtype = dtype, device = "cpu" })
  local seconds = measure.seconds(function()
    peers[name .. "_" .. dtype](values:pointer(), #values, #starts - 1, cuts:pointer(),
      offsets:pointer(), bins:pointer())
  end)
  assert(page:coords { base = 0 }:equals(bins), "the bins differ from the peer's")
  return seconds
end

---@param settings benchmark.Settings
local function time_binning(settings)
  local print_row = format.start_table("Binning, per value",
    "Columns x bins", "std::upper_bound", "Branchless", "1 thread", "Speed-ups     ",
    "Each device, all threads   ", "Fit, 1 thread")
  for _, case in ipairs(cases) do
    local column_count, options = case[1], { max_bins = case[2] }
    local row_count = math.min(VALUE_COUNT // column_count, settings.max_row_count)
    local values <close> = generate_skewed_values(row_count, column_count)
    local function format_per_value(seconds) return format.time(seconds / #values / column_count) end
    local fit, cuts = measure.with_threads(1, function()
      return measure.seconds(function() return cuhash.bins.fit(values, options) end)
    end)
    local cuhash_seconds, page = measure.with_threads(1, function()
      return measure.seconds(function() return cuts:bin(values) end)
    end)
    local standard = time_search("standard", values, page)
    local branchless = time_search("branchless", values, page)
    local devices = {}
    for i, device in ipairs(settings.devices) do
      local device_values <close> = values:to(device)
      local device_cuts <close> = cuhash.bins.cuts(cuts:totable(), { max_bins = case[2], device = device })
      local seconds, device_page = measure.seconds(function() return device_cuts:bin(device_values) end)
      assert(device_page:coords():equals(page:coords()) and device_page:hits():equals(page:hits()))
      devices[i] = device .. " " .. format_per_value(seconds)
    end
    print_row(column_count .. " x " .. case[2], format_per_value(standard), format_per_value(branchless),
      format_per_value(cuhash_seconds),
      format.ratio(standard / cuhash_seconds) .. ", " .. format.ratio(branchless / cuhash_seconds),
      table.concat(devices, ", "), format_per_value(fit))
  end
end

---@param settings benchmark.Settings
local function time_page_files(settings)
  local print_row = format.start_table("A page of 32 columns in a file, per value", "Format", "Dense",
    "Bytes", "Save and sync", "Open and load")
  local values <close> = generate_skewed_values(math.min(VALUE_COUNT // 32, settings.max_row_count), 32)
  local cuts <close> = cuhash.bins.fit(values)
  local path, count = os.tmpname(), #values * 32
  for _, format_name in ipairs { "raw", "zstd" } do
    for _, dense in ipairs { true, false } do
      local page <close> = cuts:bin(values, { dense = dense })
      local save = measure.seconds(function()
        assert(cuhash.bins.save(path, { page }, { format = format_name }))
      end)
      local load, loaded = measure.seconds(function()
        local file <close> = assert(cuhash.bins.open(path, { device = "cpu" }))
        return file:page(1)
      end)
      assert(loaded:coords():equals(page:coords()))
      print_row(format_name, tostring(dense), ("%.2f"):format(util.get_file_size(path) / count),
        format.time(save / count), format.time(load / count))
    end
  end
  os.remove(path)
end

---@param settings benchmark.Settings
return function(settings)
  time_binning(settings)
  time_page_files(settings)
end
