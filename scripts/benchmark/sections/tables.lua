-- Builds and queries on the inputs that the code was tuned on, and on real scans.
local compare = require "benchmark.compare"
local inputs = require "benchmark.inputs"
local util = require "benchmark.util"

---@param settings benchmark.Settings
return function(settings)
  local selected = util.concatenate_lists(inputs.tuned, inputs.scans)
  compare.print_tables(settings, "Tables", selected, function(device)
    return { 100000, 1000000, 16000000, device ~= "cpu" and 64000000 or nil }
  end)
end
