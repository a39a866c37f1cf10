local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local MIN, MAX = -(1 << 31), (1 << 31) - 1

support.describe_each_device(_ENV, "a dilation", function()
  it("reaches the min and max of int32 and rejects overflow", function()
    local steps = { offsets = { { 0, -2 }, { 1, 0 } }, stride = 2 }
    reference.assert_same({ { MAX - 1, MIN }, { MAX, MIN + 2 } },
      cuhash.dilate({ { MAX // 2, MIN // 2 + 1 } }, steps))
    support.assert_raises("beyond int32", cuhash.dilate, { { 0, 0 }, { MAX // 2 + 1, 0 } }, steps)
    support.assert_raises("beyond int32", cuhash.dilate, { { 0, MIN // 2 }, { 0, 0 } }, steps)
    support.assert_raises("beyond int32", cuhash.dilate, { MAX }, { transpose = true })
  end)

  it("ignores an overflow on one axis of a key that another axis drops", function()
    local options = { kernel = { 3, 1 }, stride = { 1, 2 }, transpose = true }
    assert.same({ 0, 2 }, cuhash.dilate({ { MAX, 1 } }, options):shape())
    reference.assert_same({ { 6, -2 }, { 5, -2 }, { 4, -2 } },
      cuhash.dilate({ { MAX, 1 }, { 5, -4 }, { MIN, MIN + 1 } }, options))
    support.assert_raises("beyond int32", cuhash.dilate, { { MAX, 2 } }, options)
    assert.equal(0, #cuhash.dilate({ { MAX, -3 } }, { dilation = 2, stride = { 1, 2 }, transpose = true }))
  end)

  it("rejects a result with too many keys before it uses memory for them", function()
    local keys = cuhash.random { shape = { 300000, 1 }, low = -MAX, high = MAX, seed = 1 }
    local other_axes = cuhash.random { shape = { 300000, 1 }, low = -MAX, high = MAX, seed = 2 }
    keys = cuhash.concat({ keys, other_axes }, { axis = 2 }) // 2
    for _, transpose in ipairs { false, true } do
      collectgarbage()
      cuhash.trim()
      local initial_bytes = cuhash.memory().used
      support.assert_raises("more than 2147483647 keys", cuhash.dilate, keys,
        { kernel = 255, stride = { 1, transpose and 2 or 1 }, transpose = transpose })
      assert.is_true(cuhash.memory().peak - initial_bytes < 64 << 20)
    end
  end)

  it("dilates a single key in any number of axes", function()
    for dims = 1, 5 do
      local cube = cuhash.dilate(reference.generate_random_keys(1, dims, 7, 7))
      assert.same({ 3 ^ dims, 7 * dims * 3 ^ dims }, { #cube, cube:sum() })
    end
  end)
end)
