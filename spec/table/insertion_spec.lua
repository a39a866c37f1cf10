-- Keys in the orders and shapes that exercise the SIMD insertion: runs, slot conflicts, many axes.
local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local function check_first_rows(keys)
  local find, distinct = reference.build_map(keys)
  local index <close> = cuhash.build(keys)
  local queries = reference.generate_queries(keys, 200)
  assert.equal(#distinct, #index)
  reference.assert_same(reference.map_list(keys, find), index:query(keys))
  reference.assert_same(reference.map_list(queries, find), index:query(queries))
end

support.describe_each_device(_ENV, "a build #vectors", function()
  before_each(function() math.randomseed(8) end)

  it("keeps first rows when a few bricks alternate within a vector", function()
    for count = 1, 150 do
      local bricks, keys = reference.generate_random_keys(1, count // 3 + 1, -9999, 9999)[1], {}
      for i = 1, count do keys[i] = { bricks[math.random(#bricks)] * 32 + math.random(0, 2) } end
      check_first_rows(keys)
    end
  end)

  it("keeps first rows in runs of one brick of any length", function()
    local keys = {}
    while #keys < 6000 do
      local brick, cells = math.random(400) * 32, math.random(0, 31)
      for _ = 1, math.random(40) do keys[#keys + 1] = { brick + math.random(0, cells) } end
    end
    check_first_rows(keys)
  end)

  it("keeps first rows when long runs all collide with other bricks", function()
    local keys = reference.generate_random_keys(3000, 1, -(1 << 30), 1 << 30)
    for _, brick in ipairs(reference.generate_random_keys(1, 25, -(1 << 20), 1 << 20)[1]) do
      for _ = 1, 700 do keys[#keys + 1] = { brick * 32 + math.random(0, 31) } end
    end
    check_first_rows(keys)
  end)

  it("computes the bounds of any key count, with the min and max in any row", function()
    for count = 1, 40 do
      for row = 1, count do
        local keys = reference.generate_random_keys(count, 5, -9, 9)
        keys[row] = { -10, 10, -10, 10, -10 }
        local min, max = cuhash.buffer(keys):bounds()
        assert.same({ -10, 10, -10 }, { min[1], max[4], min[5] })
      end
    end
    local coords = cuhash.random { shape = { 120001, 5 }, low = -(1 << 31), high = 1 << 31, seed = 1 }
    assert.same({ coords:astype "i64":bounds() }, { coords:bounds() })
  end)

  it("distinguishes keys by each of many axes", function()
    for dims = 5, 13 do
      for _, magnitude in ipairs { 5, 1 << 30 } do
        local keys = {}
        for axis = 1, dims do
          for _, value in ipairs { 1, magnitude, -magnitude } do
            keys[#keys + 1] = reference.generate_random_keys(1, dims, 0, 0)[1]
            keys[#keys][axis] = value
          end
        end
        check_first_rows(keys)
      end
    end
  end)
end)
