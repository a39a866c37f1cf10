local support = require "spec.support"

local function run_script(arguments)
  local output, status =
    support.run_shell(("LUA_PATH_5_4=%s spec/support/lua %s 2>&1"):format(
      support.quote_argument("scripts/?.lua;" .. package.path), arguments))
  return output, status
end

describe("the demo", function()
  it("voxelises and checks a generated scene", function()
    local output, status = run_script "scripts/demo.lua"
    assert.equal(0, status, output)
    assert.matches("400000 rows of 3 f32.*voxels of size.*answers are right", output)
  end)

  it("reports a missing file in one line", function()
    local output, status = run_script "scripts/demo.lua missing.npy"
    assert.equal(1, status)
    assert.matches("demo: missing.npy: No such file[^\n]*\n", output)
  end)

  for file, expected_pattern in pairs {
    ["room_coords.npy"] = "112586 rows.*37020 distinct.*5973626322.*56630 hits.*3092240302",
    ["autzen_coords.csv"] = "1065 rows.*779 distinct.*553825.*531 hits.*284495",
    ["spconv_benchmark_f4.npy 0.5"] = "198130 rows.*20264 voxels.*203568 pairs",
  } do
    support.it_with_data(_ENV, "prints the expected counts for " .. file, "points/" .. file, function(path)
      assert.matches(expected_pattern, (run_script("scripts/demo.lua " .. path)))
    end)
  end
end)

describe("the example", function()
  it("of changes finds the crate and drops the birds", function()
    local output = run_script "scripts/examples/changes.lua"
    assert.matches("1 of them large\n64 voxels around %(19.0, 31.0, 4.0%)", output)
  end)

  it("of a U-Net pairs each fine voxel once going down and once going up", function()
    local output = run_script "scripts/examples/unet.lua"
    local fine, coarse = output:match "(%d+) fine voxels with features, (%d+) coarse"
    assert.matches(("down +8 offsets, %d pairs, %d outputs"):format(fine, coarse), output)
    assert.matches(("up +8 offsets, %d pairs, %d outputs"):format(fine, fine), output)
  end)
end)
