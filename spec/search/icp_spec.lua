-- The example scripts/examples/icp.lua.
local cuhash = require "cuhash"
local support = require "spec.support"

local function run_example(device, arguments)
  return support.run_shell(
    ("CUHASH_DEVICE=%s LUA_PATH_5_4=%s spec/support/lua scripts/examples/icp.lua %s 2>&1")
    :format(device, support.quote_argument("scripts/?.lua;" .. package.path), arguments))
end

-- `expected` is the first three rows of the pose.
local function assert_pose(expected, tolerance, output, status)
  assert.equal(0, status, output)
  local read_word = output:gmatch "%S+"
  for _, row in ipairs(expected) do
    for _, value in ipairs(row) do assert.near(value, tonumber(read_word()), tolerance, output) end
  end
end

-- Returns the example's arguments.
local function save_scans(source, target)
  local source_path, target_path = support.get_path "source.npy", support.get_path "target.npy"
  assert(source:save(source_path))
  assert(target:save(target_path))
  return source_path .. " " .. target_path
end

-- Saves a plane with the normal (-0.6, 0, 0.8) and a copy moved by `distance` along it.
local function save_planes(origin, distance)
  local plane = cuhash.random { shape = { 200, 2 }, low = 0, high = 4, seed = 1, dtype = "f64" }
    :matmul { { 0.8, 0, 0.6 }, { 0, 1, 0 } } + origin
  return save_scans(plane, plane + { -0.6 * distance, 0, 0.8 * distance })
end

describe("the ICP example", function()
  it("recovers the pose between two samples of a scene", function()
    local cos, sin = math.cos(0.05), math.sin(0.05)
    assert_pose({ { cos, -sin, 0, 0.6 }, { sin, cos, 0, -0.4 }, { 0, 0, 1, 0.2 } }, 1e-3,
      run_example("cpu", ""))
  end)

  support.it_with_data(_ENV, "recovers the pose between random halves of a LiDAR scan",
    "points/small_gicp_source.ply", function(path)
      local points = assert(cuhash.load(path, { device = "cpu" }))
      local is_source = cuhash.random { shape = { #points }, low = 0, high = 2, seed = 1 }
      local cos, sin = math.cos(0.03), math.sin(0.03)
      local target = points:filter(~is_source):matmul { { cos, sin, 0 }, { -sin, cos, 0 }, { 0, 0, 1 } }
      assert_pose({ { cos, -sin, 0, 0.3 }, { sin, cos, 0, 0.1 }, { 0, 0, 1, -0.05 } }, 1e-3,
        run_example("cpu", save_scans(points:filter(is_source), target + { 0.3, 0.1, -0.05 })))
    end)
end)

support.describe_each_device(_ENV, "the ICP example", function(device)
  it("gives a plane's translation along its normal, and no rotation", function()
    assert_pose({ { 1, 0, 0, -0.15 }, { 0, 1, 0, 0 }, { 0, 0, 1, 0.2 } }, 1e-6,
      run_example(device, save_planes({ 0, 0, 0 }, 0.25)))
  end)

  it("gives the identity for equal scans in map coordinates", function()
    assert_pose({ { 1, 0, 0, 0 }, { 0, 1, 0, 0 }, { 0, 0, 1, 0 } }, 1e-9,
      run_example(device, save_planes({ 500000, 5000000, 100 }, 0)))
  end)

  it("fails if the scans are further apart than the max distance", function()
    local output, status = run_example(device, save_planes({ 0, 0, 0 }, 0.25) .. " 0.1")
    assert.equal(1, status)
    assert.matches("no source point is within MAX_DISTANCE", output)
  end)
end)
