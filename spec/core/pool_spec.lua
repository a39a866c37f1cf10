local cuhash = require "cuhash"
local support = require "spec.support"

-- A reference implementation, with a list of { index, object } from least to most recently used.
local function create_model(size)
  local used = {}
  local function remove_entry(index)
    for i, entry in ipairs(used) do
      if entry[1] == index then return table.remove(used, i)[2] end
    end
  end
  local function find_first_unused()
    local is_used = {}
    for _, entry in ipairs(used) do is_used[entry[2]] = true end
    for object = 1, size do
      if not is_used[object] then return object end
    end
  end
  return {
    get = function(_, index)
      local resident = remove_entry(index)
      local object = resident or find_first_unused() or table.remove(used, 1)[2]
      used[#used + 1] = { index, object }
      return object, resident ~= nil
    end,
    steal = function(_, from, to)
      local object = remove_entry(from)
      if not object then return end
      remove_entry(to)
      used[#used + 1] = { to, object }
    end,
    reset = function() used = {} end,
  }
end

local function make_sequence(size)
  local list = {}
  for i = 1, size do list[i] = i end
  return list
end

describe("a pool", function()
  it("returns unused objects in order, then the least recently used", function()
    local pool = cuhash.pool { "a", "b" }
    assert.same({ "a", false }, { pool:get(10) })
    assert.same({ "b", false }, { pool:get(math.maxinteger) })
    assert.same({ "a", true }, { pool:get(10) })
    assert.same({ "b", false }, { pool:get(3) })
    pool:reset()
    assert.same({ "a", false }, { pool:get(3) })
  end)

  it("steals onto a resident index, onto itself and from an absent index", function()
    local pool = cuhash.pool { "a", "b", "c" }
    for index = 1, 3 do pool:get(index) end
    pool:steal(3, 2)
    pool:steal(1, 1)
    pool:steal(7, 1)
    assert.same({ "b", false }, { pool:get(3) })
    assert.same({ "c", false }, { pool:get(4) })
    assert.same({ "a", true }, { pool:get(1) })
  end)

  it("agrees with a simple model on random operations", function()
    for _, size in ipairs { 1, 2, 5, 64, 65, 150 } do
      math.randomseed(size)
      local pool, expected = cuhash.pool(make_sequence(size)), create_model(size)
      local function choose_index() return math.random(2 * size + 1) << size % 50 end
      for step = 1, 6000 do
        local choice = math.random(2000)
        local name = choice == 1 and "reset" or choice < 800 and "steal" or "get"
        local first = name ~= "reset" and choose_index() or nil
        local second = name == "steal" and choose_index() or nil
        local object, hit = pool[name](pool, first, second)
        local expected_object, expected_hit = expected[name](expected, first, second)
        if object ~= expected_object or hit ~= expected_hit then
          assert.same({ size, step, expected_object, expected_hit }, { size, step, object, hit })
        end
      end
    end
  end)

  it("reuses freed objects in list order when there are many", function()
    local pool = cuhash.pool(make_sequence(10000))
    for index = 1, 10000 do pool:get(index) end
    for _, freed in ipairs { 9000, 70, 4097 } do pool:steal(freed + 1, freed) end
    assert.same({ 70, 4097, 9000, 1 }, {
      pool:get(20001), pool:get(20002), pool:get(20003), (pool:get(20004)),
    })
  end)

  it("copies its list, and uses no more memory for a large index", function()
    local objects = { false, {} }
    local pool, second = cuhash.pool(objects), objects[2]
    objects[1], objects[2] = nil, nil
    collectgarbage()
    local before = cuhash.memory("cpu").used
    assert.is_false((pool:get(1 << 60)))
    assert.equal(second, (pool:get(1 << 61)))
    assert.equal(before, cuhash.memory("cpu").used)
    assert.equal("cuhash.pool of 2 objects", tostring(pool))
  end)

  it("rejects invalid arguments", function()
    support.assert_raises("objects: a list expected, got 3", cuhash.pool, 3)
    support.assert_raises("objects: 1 to 1073741824 expected, got 0", cuhash.pool, {})
    support.assert_raises("objects: entry 2 is nil", cuhash.pool, { 1, nil, 3 })
    local pool = cuhash.pool { 1 }
    support.assert_raises("index: 1 to", pool.get, pool, 0)
    support.assert_raises("to: an integer expected, got 1.5", pool.steal, pool, 1, 1.5)
    pool:close()
    support.assert_raises("closed cuhash.pool", pool.get, pool, 1)
  end)
end)
