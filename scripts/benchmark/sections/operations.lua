-- Every operation on buffers, tables and voxels from small to large, against the lower bound that
-- its bytes and random accesses set. On the CPU it runs on one thread.
local compare = require "benchmark.compare"
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local measure = require "benchmark.measure"

---Creates each input on first use, so that unused ones take no memory.
---@param count integer
---@return table<string, any>
local function make_lazy_inputs(count)
  local factories = {
    keys = function() return generate.surface(count) end,
    shifted = function(x) return x.keys + { 0, 0, 1 } end,
    floats = function(x) return x.keys:astype "f32" end,
    keys_i64 = function(x) return x.keys:astype "i64" end,
    doubles = function(x) return x.keys:astype "f64" end,
    jacobian_f32 = function() return generate.uniform(count, 6, -1, 2):astype "f32" end,
    jacobian_f64 = function(x) return x.jacobian_f32:astype "f64" end,
    rotation_f32 = function() return cuhash.buffer { { 0, 1, 0 }, { 0, 0, 1 }, { 1, 0, 0 } }:astype "f32" end,
    rotation_f64 = function(x) return x.rotation_f32:astype "f64" end,
    ranks_f32 = function(x) return (x.permutation / 3):astype "f32" end,
    ranks_f64 = function(x) return x.permutation / 3 end,
    permutation = function() return generate.sequence(count, 1) end,
    mask = function() return generate.uniform(count, 1, 0, 2):astype "bool" end,
    index = function(x) return cuhash.build(x.keys) end,
    groups = function(x) return cuhash.coarsen(x.keys, 2) end,
    coarse = function(x) return cuhash.build(x.groups.coords) end,
    even = function(x) return cuhash.intersection(x.keys, x.groups.coords * 2) end,
    map = function(x) return (x.index:neighbors(x.keys:slice(1, count // 27))) end,
  }
  return setmetatable({}, {
    __index = function(x, name)
      x[name] = factories[name](x)
      return x[name]
    end,
    __close = function(x) for _, handle in pairs(x) do handle:close() end end,
  })
end

local function has_same_length(result, x) return #result == #x.keys end
local function has_same_sum(result, x) return result:sum() == x.keys:sum() end
local function is_rotated(result, x) return result:equals(x.keys:columns { 3, 1, 2 }) end
local function is_sorted(rows, x) return x.permutation:gather(rows):equals(generate.sequence(#rows)) end

local function is_normal_matrix(result, x)
  local row_sums = x.jacobian_f64:sum { axis = 2 }
  return result:sum() == (row_sums * row_sums):sum()
end

local TRANSPOSED = { transpose_left = true }

-- The name; bytes read and written, and random accesses, per row; the call; its check; and
-- the max row count, if memory sets a limit.
---@type any[][]
local operations = {
  { "zeros", 12, 0, function(x) return cuhash.zeros { #x.keys, 3 } end,
    function(r) return r:count() == 0 end },
  { "random", 12, 0, function(x) return generate.uniform(#x.keys, 3, 1, 9) end,
    function(r) return r:count() == 3 * #r end },
  { "arange", 4, 0, function(x) return cuhash.arange(#x.keys) end,
    function(r) return r:equals(generate.sequence(#r)) end },
  { "astype", 24, 0, function(x) return x.floats:astype "i32" end, has_same_sum },
  { "slice", 24, 0, function(x) return x.keys:slice(1) end, has_same_sum },
  { "columns", 24, 0, function(x) return x.keys:columns { 3, 1, 2 } end, has_same_sum },
  { "concat, axis 2", 32, 0, function(x) return cuhash.concat({ x.keys, x.permutation }, { axis = 2 }) end,
    function(r, x) return r:sum() == x.keys:sum() + x.permutation:sum() end },
  { "gather", 16, 1, function(x) return x.keys:gather(x.permutation) end, has_same_sum },
  { "filter", 19, 0, function(x) return x.keys:filter(x.mask) end,
    function(r, x) return #r == x.mask:count() end },
  { "+ a row", 24, 0, function(x) return x.keys + { 1, 0, -1 } end, has_same_sum },
  { "* a column", 25, 0, function(x) return x.keys * x.mask end,
    function(r, x) return r:sum() == x.keys:filter(x.mask):sum() end },
  { "// a number", 24, 0, function(x) return x.keys // 1 end, has_same_sum },
  { "% a number", 24, 0, function(x) return x.keys % 7 end,
    function(r, x) return r:equals(x.keys - x.keys // 7 * 7) end, 1e7 },
  { "abs", 24, 0, function(x) return x.floats:abs() end,
    function(r, x) return r:equals(x.keys * (1 - 2 * x.keys:lt(0))) end, 1e7 },
  { "sqrt", 8, 0, function(x) return x.ranks_f32:sqrt() end,
    function(r, x) return (r * r / x.ranks_f32 - 1):abs():lt(1e-6):count() == #r end, 1e7 },
  { "where", 37, 0, function(x) return cuhash.where(x.mask, x.shifted, x.keys) end,
    function(r, x) return r:sum() == x.keys:sum() + x.mask:count() end, 1e7 },
  { "i64 + i64", 72, 0, function(x) return x.keys_i64 + x.keys_i64 end,
    function(r, x) return r:sum() == 2 * x.keys:sum() end, 1e7 },
  { "lt", 27, 0, function(x) return x.keys:lt(x.shifted) end, function(r) return r:count() == #r end },
  { "count", 12, 0, function(x) return x.keys:count() end,
    function(r, x) return r == x.keys:ne(0):sum() end },
  { "sum", 12, 0, function(x) return x.floats:sum() end, function(r, x) return r == x.keys:sum() end },
  { "sum, axis 1", 12, 0, function(x) return x.floats:sum { axis = 1 } end, has_same_sum },
  { "sum, axis 2", 20, 0, function(x) return x.floats:sum { axis = 2 } end, has_same_sum },
  { "matmul 3x3 f32", 24, 0, function(x) return x.floats:matmul(x.rotation_f32) end, is_rotated, 1e7 },
  { "matmul 3x3 f64", 48, 0, function(x) return x.doubles:matmul(x.rotation_f64) end, is_rotated, 1e7 },
  { "J^T J, 6 f32", 24, 0, function(x) return x.jacobian_f32:matmul(x.jacobian_f32, TRANSPOSED) end,
    is_normal_matrix, 1e7 },
  { "J^T J, 6 f64", 48, 0, function(x) return x.jacobian_f64:matmul(x.jacobian_f64, TRANSPOSED) end,
    is_normal_matrix, 1e7 },
  { "argsort f32", 72, 0, function(x) return x.ranks_f32:argsort() end, is_sorted, 1e7 },
  { "argsort f64", 148, 1, function(x) return x.ranks_f64:argsort() end, is_sorted, 1e7 },
  { "bounds", 12, 0, function(x) return x.keys:bounds()[1] end,
    function(r, x) return r == x.keys[1][1] end },
  { "equals", 24, 0, function(x) return x.keys:equals(x.floats) end, function(r) return r end },
  { "quantize", 24, 0, function(x) return cuhash.quantize(x.floats, 1) end, has_same_sum },
  { "build", 21, 0, function(x) return cuhash.build(x.keys) end, has_same_length },
  { "query", 21, 0.15, function(x) return x.index:query(x.keys) end,
    function(r, x) return r:sum() == x.permutation:sum() end },
  { "contains", 18, 0.15, function(x) return x.index:contains(x.keys) end,
    function(r) return r:count() == #r end },
  { "keys", 25, 0.15, function(x) return x.index:keys() end,
    function(r, x) return r:equals(x.keys) end },
  { "insert and read", 21, 0, function(x)
    local index = cuhash.build {}:insert(x.keys)
    return index:stats() and index
  end, has_same_length },
  { "table:to", 18, 0, function(x) return x.index:to(cuhash.device()) end, has_same_length },
  { "unique", 36, 0, function(x) return cuhash.unique(x.keys) end, has_same_length },
  { "coarsen", 22, 0.15, function(x) return cuhash.coarsen(x.keys, 2) end,
    function(r, x) return r.counts:sum() == #x.keys end },
  { "reduce", 23, 0, function(x) return x.groups:reduce(x.floats, "sum") end, has_same_sum },
  { "neighbors", 129, 0.15, function(x) return x.index:neighbors(x.keys) end,
    function(r) return r:slice(14, 14):count() == r:shape()[2] end, 1e7 },
  { "transposed map", 129, 0.15, function(x)
    return x.coarse:neighbors(x.keys, { stride = 2, transpose = true })
  end, function(r, x) return r:slice(14, 14):count() == #x.even end, 1e7 },
  { "pairlist", 7, 0, function(x) return cuhash.pairlist(x.map) end,
    function(r, x) return r:sum() == x.map:sum() end },
  { "difference", 36, 0.15, function(x) return cuhash.difference(x.shifted, x.keys) end,
    function(r, x) return #r == #x.keys - x.index:contains(x.shifted):count() end, 1e7 },
  { "union", 48, 0, function(x) return cuhash.union(x.shifted, x.keys) end,
    function(r, x) return #r == 2 * #x.keys - x.index:contains(x.shifted):count() end, 1e7 },
  { "dilate", 60, 0, function(x) return cuhash.dilate(x.keys) end,
    function(r, x) return #cuhash.difference(x.shifted, r) == 0 end, 1e7 },
  { "components", 16, 0.15, function(x) return cuhash.components(x.keys) end,
    function(r) return r:sum() == #r end, 1e7 },
}

---Seconds per byte that a large copy reads or writes, and per random 4-byte read.
---@param count integer
---@return number, number
local function measure_hardware_limits(count)
  local x <close> = make_lazy_inputs(count)
  local keys, permutation = x.keys, x.permutation
  return measure.seconds(function() return keys:to(cuhash.device()) end) / (24 * count),
    measure.seconds(function() return permutation:gather(permutation) end) / count
end

---@param counts integer[]
local function time_operations(counts)
  local per_byte, per_access = measure_hardware_limits(counts[#counts])
  local cells, efficiencies = {}, {}
  for _, count in ipairs(counts) do
    local x <close> = make_lazy_inputs(count)
    for i, operation in ipairs(operations) do
      local name, bytes, accesses, action, is_correct, max_count = table.unpack(operation)
      cells[i] = cells[i] or { name }
      if count <= (max_count or count) then
        local seconds, result = measure.seconds(function() return action(x) end, { min_seconds = 0.03 })
        assert(is_correct(result, x), name .. " returned a wrong result")
        efficiencies[i] = (bytes * per_byte + accesses * per_access) * count / seconds
        table.insert(cells[i], ("%.3g"):format(seconds / count * 1e9))
      else
        table.insert(cells[i], "-")
      end
      collectgarbage()
    end
  end
  local names = { "Operation      " }
  for i, count in ipairs(counts) do names[i + 1] = ("%-6s"):format(format.count(count)) end
  names[#names + 1] = "Bound / time"
  local print_row = format.start_table(
    ("Nanoseconds per row of three coordinates on %s"):format(cuhash.device()),
    table.unpack(names))
  for i, line in ipairs(cells) do
    line[#line + 1] = ("%.2f"):format(efficiencies[i])
    print_row(table.unpack(line))
  end
  print(("\nThe bound is for the largest size run, from %.1f GB/s and %s per random read."):format(
    1e-9 / per_byte, format.time(per_access)))
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    measure.with_threads(1, function()
      time_operations(compare.limit_sizes(settings, { 1000, 100000, 1000000, 10000000, 100000000 }))
    end)
  end
end
