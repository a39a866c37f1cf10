-- Loads coordinates or points, builds a table, queries it and checks the results.
local cuhash = require "cuhash"

local parser = require "argparse" ("scripts/demo", "Loads, builds, queries and checks.")
parser:argument("file", "Coordinates or points. Without one, a scene is generated."):args "?"
parser:argument("size", "The voxel size for points; by default about 1/256 of their extent.")
  :args "?":convert(tonumber)
parser:option("--width", "Values in each row of a headerless .bin scan."):convert(tonumber)
local options = parser:parse()

---Runs one step, and prints its time and the description of its result.
---@generic T
---@param name string
---@param action fun(): T
---@param describe fun(result: T): string
---@return T
local function run_step(name, action, describe)
  local start = cuhash.clock()
  local result = action()
  print(("%-9s %9.3f ms  %s"):format(name, (cuhash.clock() - start) * 1e3, describe(result)))
  return result
end

---@return cuhash.Buffer
local function load_input()
  if not options.file then return require "scene" () end
  local values, message = cuhash.load(options.file, { width = options.width })
  return values or error(message, 0)
end

---The power of two nearest to 1/256 of the extent of `points`.
---@param points cuhash.Buffer
---@return number
local function choose_voxel_size(points)
  local min, max = points:bounds()
  local extent = 0
  for axis, low in ipairs(min) do extent = math.max(extent, max[axis] - low) end
  return extent > 0 and extent < math.huge and 2 ^ math.floor(math.log(extent / 256, 2) + 0.5) or 1
end

local function main()
  local device = cuhash.device()
  print(("%s on %s (%s), %d CPU threads"):format(cuhash._VERSION, device, cuhash.hardware(),
    cuhash.threads()))
  cuhash.build { { 0, 0, 0 } }:query { { 0, 0, 0 } } -- initialises the device, outside the timings

  local coords = run_step(options.file and "load" or "generate", load_input, function(values)
    return ("%d rows of %d %s"):format(#values, values:shape()[2] or 1, values:dtype())
  end)
  if options.size or coords:dtype():find "f" then
    local size = options.size or choose_voxel_size(coords)
    coords = run_step("voxelize", function() return cuhash.voxelize(coords, size) end, function(voxels)
      return ("%d voxels of size %g, %d points not finite"):format(#voxels, size, voxels.dropped)
    end).coords
  end
  local index = run_step("build", function() return cuhash.build(coords) end, function(result)
    return ("%d distinct keys in %d bytes"):format(#result, result:stats().bytes)
  end)

  local x_offset = { 1 }
  for axis = 2, index:dims() do x_offset[axis] = 0 end
  for _, shift in ipairs { 0, x_offset } do
    local queries = coords + shift
    local name = shift == 0 and "coords" or ("coords + (%s)"):format(table.concat(x_offset, ","))
    local rows = run_step("query", function() return index:query(queries) end, function(result)
      return ("%s: %d hits, rows sum to %d"):format(name, result:count(), result:sum())
    end)
    run_step("check", function() return assert(cuhash.check(coords, queries, rows)) end,
      function() return ("all %d answers are right"):format(#rows) end)
  end
  if index:dims() <= 4 then
    local keys = index:keys()
    run_step("neighbors", function() return (index:neighbors(keys)) end, function(map)
      return ("%d pairs over %d offsets"):format(map:count(), #map)
    end)
  end
end

local ok, message = pcall(main)
if not ok then
  io.stderr:write("demo: ", (tostring(message):gsub("^[^\n]-%.lua:%d+: ", "")), "\n")
  os.exit(1)
end
