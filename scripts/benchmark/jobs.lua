-- The cuhash calls that the benchmark compares with baselines, by name, so that another process can
-- time the same call with another instruction set.
local cuhash = require "cuhash"
local generate = require "benchmark.generate"

local jobs = {}

---@class benchmark.Case
---@field input benchmark.Input
---@field count integer
---@field kernel_size? integer

---Each function of `jobs` returns the action to time, and then the action's operands.
---@param case benchmark.Case
function jobs.build(case)
  local keys = case.input.make_keys(case.count)
  return function() return cuhash.build(keys, { batched = case.input.is_batched }) end, keys
end

---@param case benchmark.Case
function jobs.query(case)
  local build, keys = jobs.build(case)
  local index, queries = build(), generate.queries(case.input, keys)
  return function() return index:query(queries) end, keys, index, queries
end

---@param case benchmark.Case
function jobs.map(case)
  local build, keys = jobs.build(case)
  local index = build()
  return function() return (index:neighbors(keys, { kernel = case.kernel_size })) end, keys, index
end

---@param case benchmark.Case
function jobs.build_and_map(case)
  local build, keys = jobs.build(case)
  return function()
    local index = build()
    return (index:neighbors(keys, { kernel = case.kernel_size })), index
  end, keys
end

---@param case benchmark.Case
function jobs.voxelize(case)
  local points = case.input.make_points(case.count)
  return function() return cuhash.voxelize(points, case.input.voxel_size) end, points
end

return jobs
