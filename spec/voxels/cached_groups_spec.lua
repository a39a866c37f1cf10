-- The CPU groups keys of 3 or 4 axes in one pass, and other keys through a table.
local cuhash = require "cuhash"

-- Two constant columns send the same keys through a table.
local function assert_same_groups_as_table(keys)
  local padding = cuhash.zeros({ #keys, 2 }, { device = "cpu" })
  local groups, expected = cuhash.unique(keys), cuhash.unique(cuhash.concat({ keys, padding }, { axis = 2 }))
  for _, name in ipairs { "inverse", "counts", "first" } do
    assert.is_true(groups[name]:equals(expected[name]), name)
  end
  assert.is_true(groups.coords:equals(keys:gather(expected.first)))
end

describe("grouping in one pass #vectors", function()
  it("gives a table's groups as its own table grows", function()
    for dims = 3, 4 do
      for _, case in ipairs { { 1, 2 }, { 257, 2 }, { 5000, 12 }, { 140000, 40 }, { 70000, 1 << 30 } } do
        local row_count, limit = table.unpack(case)
        assert_same_groups_as_table(cuhash.random {
          shape = { row_count, dims }, low = -limit, high = limit, seed = row_count, device = "cpu",
        })
      end
    end
  end)

  it("gives a table's groups when all keys have one hash", function()
    local function to_int32(value) return (value + (1 << 31)) % (1 << 32) - (1 << 31) end
    local keys = {}
    for i = 1, 50000 do
      keys[i] = { to_int32(i % 40000 * 0x85EBCA6B), to_int32(-(i % 40000) * 0x9E3779B1), 0 }
    end
    assert_same_groups_as_table(cuhash.coords(keys, { device = "cpu" }))
  end)
end)
