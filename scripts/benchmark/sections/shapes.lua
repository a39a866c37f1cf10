-- Builds and queries on shapes that the code was not tuned on.
local compare = require "benchmark.compare"
local inputs = require "benchmark.inputs"

---@param settings benchmark.Settings
return function(settings)
  compare.print_tables(settings, "Other shapes", inputs.untuned, function(device, input)
    local large = device == "cpu" and 4000000 or 16000000
    return { 1000, 100000, input.is_wide and 1000000 or large }
  end)
end
