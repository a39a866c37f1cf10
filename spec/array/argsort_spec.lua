local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local buffer, assert_raises, assert_same = cuhash.buffer, support.assert_raises, reference.assert_same
local NAN, INF = 0 / 0, math.huge

-- Every bit pattern of `dtype` is equally likely, and most values repeat.
local function generate_values(dtype, count)
  local byte_count = #cuhash.zeros(1, { dtype = dtype }):bytes() * (count // 3)
  local bytes = cuhash.random { shape = byte_count, low = 0, high = 256, seed = 1, dtype = "u8" }:bytes()
  local rows = cuhash.random { shape = count, low = 1, high = count // 3 + 1, seed = 2 }
  return buffer(bytes, { dtype = dtype }):gather(rows)
end

local function sort_rows(values, is_unsigned)
  local rows = reference.map_list(values, function(_, row) return row end)
  table.sort(rows, function(left_row, right_row)
    local a, b = values[left_row], values[right_row]
    if a == b or (a ~= a and b ~= b) then return left_row < right_row end
    if is_unsigned then return math.ult(a, b) end
    return a < b or b ~= b
  end)
  return rows
end

support.describe_each_device(_ENV, "argsort #vectors", function()
  it("matches a stable sort in every type", function()
    for dtype in ("i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64"):gmatch "%S+" do
      local values = generate_values(dtype, 1500)
      assert_same(sort_rows(values:totable(), dtype == "u64"), values:argsort(), dtype)
    end
    assert_same({ 2, 4, 1, 3 }, buffer("\2\0\1\0", { dtype = "bool" }):argsort())
  end)

  it("puts NaN of either sign last, and takes -0 as equal to 0", function()
    for _, dtype in ipairs { "f16", "bf16", "f32", "f64" } do
      local values = buffer({ NAN, 0.0, INF, -NAN, -0.0, -INF, 0.0, NAN, -1 }, { dtype = dtype })
      assert_same({ 6, 9, 2, 5, 7, 3, 1, 4, 8 }, values:argsort(), dtype)
    end
  end)

  it("orders 64-bit values that differ in only one half", function()
    assert_same({ 5, 4, 3, 2, 1 }, buffer { math.maxinteger, math.maxinteger - 1, 1 << 32, 1, -1 }:argsort())
    assert_same({ 4, 3, 2, 1 }, buffer { 1 + 2 ^ -52, 1, -1, -1 - 2 ^ -52 }:argsort())
  end)

  it("sorts on several threads", function()
    local thread_count, count = cuhash.threads(), 200003 -- at least 65,536 pairs for each thread
    finally(function() cuhash.threads(thread_count) end)
    cuhash.threads(3)
    local small_values = cuhash.random { shape = count, low = 0, high = 1000, seed = 1 } -- skips two digits
    for _, values in ipairs { generate_values("i32", count), generate_values("i64", count), small_values } do
      local rows = values:argsort()
      local sorted = values:gather(rows)
      local previous, following = sorted:slice(1, -2), sorted:slice(2)
      local is_ordered = previous:lt(following) | previous:eq(following) & rows:slice(1, -2):lt(rows:slice(2))
      assert.same({ count - 1, count }, { is_ordered:count(), rows:count() })
    end
  end)

  it("takes a base, one column and no rows", function()
    assert_same({ 1, 2, 0 }, buffer { 3, 1, 2 }:argsort { base = 0 })
    assert_same({ 1, 2, 0 }, buffer { { 3.5 }, { 1.5 }, { 2.5 } }:argsort { base = 0 })
    local rows = cuhash.zeros(0, { dtype = "f64" }):argsort()
    assert.same({ "i32", { 0 } }, { rows:dtype(), rows:shape() })
  end)

  it("rejects several columns", function()
    local matrix = cuhash.zeros { 4, 2 }
    assert_raises("one value per row expected, got i32 [4 x 2]", matrix.argsort, matrix)
  end)
end)
