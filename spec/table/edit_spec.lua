-- In-place insertion and erasure.
local cuhash = require "cuhash"
local edits = require "spec.support.edits"
local reference = require "spec.support.reference"
local support = require "spec.support"

local function list_integers(first, last, step)
  local integers = {}
  for value = first, last, step do integers[#integers + 1] = value end
  return integers
end

support.describe_each_device(_ENV, "an edited table #vectors", function()
  before_each(function() math.randomseed(18) end)

  it("keeps the rows of the remaining keys, and never holds a key twice", function()
    local all, even = list_integers(1, 64, 1), list_integers(2, 64, 2)
    local index <close> = cuhash.build {}:insert(all):erase_keys(list_integers(1, 63, 2)):insert(even)
    assert.equal(32, #index)
    assert.same(even, index:query(even):totable())
    assert.equal(index, index:erase_keys(even))
    assert.same({ 0, 0, 0 }, { #index, index:query(all):count(), index:stats().bricks })
    assert.equal(97, index:insert { 2 }:find(2))
  end)

  for _, distribution in ipairs(edits.distributions) do
    it("equals a model after random edits of " .. distribution.name, function()
      local model = edits.create_model(false)
      local index <close> = cuhash.build {}
      for round = 1, 30 do
        local key_count = math.random(round % 3 == 0 and 3 or 150)
        local keys = model:mix_keys(key_count, distribution.generate_key, round)
        local is_erasure = round % 4 == 2
        for _, key in ipairs(keys) do model[is_erasure and "erase" or "insert"](model, key) end
        index[is_erasure and "erase_keys" or "insert"](index, keys)
        model:check(index, keys)
      end
      local copy <close>, path = index:to "cpu", support.get_path "edited.bpk"
      assert(index:save(path))
      model:check(copy, {})
      model:check(assert(cuhash.open(path)), {})
      assert.equal(copy:stats().bricks, index:stats().bricks)
    end)
  end

  it("maps neighbours as a fresh table does", function()
    local keys = cuhash.random { shape = { 3000, 3 }, low = -9, high = 9, seed = 1 }
    local index <close> = cuhash.build(keys:slice(1, 1000)):erase_keys(keys:slice(1, 600))
    index:insert(keys:slice(1001)):erase_keys(keys:slice(2500))
    local coords, rows = index:keys()
    local fresh <close> = cuhash.restore(coords, rows, 3000)
    assert.is_true(index:neighbors(keys):equals((fresh:neighbors(keys))))
  end)

  it("lists keys whose rows are sparse", function()
    local index <close> = cuhash.restore({ 1, 2, 3, 900 }, { 1, 5, 1 << 20, 1 << 29 }, 1 << 30)
    local coords, rows = index:erase_keys { 2 }:insert { 4, 4, 1 }:keys()
    reference.assert_same({ { 1 }, { 3 }, { 900 }, { 4 } }, coords)
    reference.assert_same({ 1, 1 << 20, 1 << 29, (1 << 30) + 1 }, rows)
  end)

  it("erases no key that only shares the low bits of another", function()
    local index <close> = cuhash.build { { 1, 2, 3 } }:insert { { 4, 5, 6 } }
    for bit = 8, 30 do index:erase_keys { { 1 + (1 << bit), 2, 3 }, { 4, 5, 6 - (1 << bit) } } end
    assert.equal(2, #index)
  end)

  it("takes wide keys instead of refitting its box for every outlier", function()
    local index <close> = cuhash.build(cuhash.random { shape = { 2000, 3 }, low = 0, high = 99, seed = 1 })
    for round = 1, 12 do
      local outlier = { { 0, 0, 0 } }
      outlier[1][round % 3 + 1] = 1 << 30
      assert.is_number(index:insert(outlier):find(outlier[1]))
      assert.is_true(round > 3 or not index:stats().wide)
      index:erase_keys(outlier)
    end
    assert.is_true(index:stats().wide)
  end)

  it("rejects keys of another dimension, and accepts none", function()
    local index <close> = cuhash.build { { 1, 2 } }
    support.assert_raises("the table has 2 dimensions", index.erase_keys, index, { { 1, 2, 3 } })
    assert.equal(1, #index:erase_keys {})
    assert.equal(0, cuhash.build {}:erase_keys { { 1, 2 } }:dims())
  end)
end)
