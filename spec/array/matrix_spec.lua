-- Sums along an axis, and matrix products.
local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local buffer, assert_raises, assert_same = cuhash.buffer, support.assert_raises, reference.assert_same
local MAX = math.maxinteger

-- Small integers, whose float sums are exact in any order.
local function generate_matrix(dtype, row_count, column_count, seed)
  local low = dtype:find "^u" and 0 or -50
  local shape = { row_count, column_count }
  return cuhash.random { shape = shape, low = low, high = 50, seed = seed }:astype(dtype)
end

local function transpose_matrix(rows)
  return reference.map_list(rows[1], function(_, column)
    return reference.map_list(rows, function(row) return row[column] end)
  end)
end

local function sum_rows(rows)
  return reference.map_list(rows, function(row)
    local sum = 0
    for _, value in ipairs(row) do sum = sum + value end
    return sum
  end)
end

local function multiply_matrices(left, right)
  return reference.map_list(left, function(row)
    return reference.map_list(right[1], function(_, column)
      local sum = 0.0
      for i, value in ipairs(row) do sum = sum + value * right[i][column] end
      return sum
    end)
  end)
end

-- Asserts that `action` gives the same bytes with 3 threads on the default device as with 1 on the CPU.
local function assert_reproducible(shape, action)
  local thread_count = cuhash.threads()
  local _ <close> = setmetatable({}, { __close = function() cuhash.threads(thread_count) end })
  local values = cuhash.random { shape = shape, low = -1, high = 1, seed = 1, dtype = "f64", device = "cpu" }
  cuhash.threads(1)
  local expected = action(values):bytes()
  cuhash.threads(3)
  assert.is_true(expected == action(values:to(cuhash.device())):bytes())
end

support.describe_each_device(_ENV, "sum along an axis #vectors", function()
  local function assert_matches_reference(dtype, row_count, column_count)
    local matrix = generate_matrix(dtype, row_count, column_count, 1)
    local rows, sum_dtype = matrix:totable(), dtype:find "f" and "f64" or "i64"
    for axis, expected in ipairs { sum_rows(transpose_matrix(rows)), sum_rows(rows) } do
      local sums = matrix:sum { axis = axis }
      assert.equal(sum_dtype, sums:dtype())
      assert_same(expected, sums, ("%s, axis %d"):format(matrix, axis))
    end
  end

  it("matches the reference in every type", function()
    for dtype in ("i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64"):gmatch "%S+" do
      assert_matches_reference(dtype, 300, 3)
      assert_matches_reference(dtype, 5, 130)
    end
    assert_same({ 2, 0 }, buffer { { true, true }, { false, false } }:sum { axis = 2 })
  end)

  it("matches the reference for long columns and long rows", function()
    for _, shape in ipairs { { 1, 1 }, { 7000, 3 }, { 1100, 6 }, { 70, 64 }, { 70, 257 }, { 3, 4100 } } do
      assert_matches_reference("f32", table.unpack(shape))
      assert_matches_reference("i32", table.unpack(shape))
    end
  end)

  it("reads rank 1 as one column, and gives zeros for an empty axis", function()
    assert_same({ 6 }, buffer { 1, 2, 3 }:sum { axis = 1 })
    assert_same({ 1, 2, 3 }, buffer { 1, 2, 3 }:sum { axis = 2 })
    assert_same({ 0, 0 }, cuhash.zeros { 0, 2 }:sum { axis = 1 })
    assert_same({}, cuhash.zeros { 0, 2 }:sum { axis = 2 })
    assert_same({ 0, 0 }, cuhash.zeros({ 2, 0 }, { dtype = "f32" }):sum { axis = 2 })
    assert.equal(6, buffer { 1, 2, 3 }:sum {})
  end)

  it("raises only if a total overflows", function()
    local row = { MAX, MAX }
    for i = 3, 200 do row[i] = i == 200 and -MAX or 0 end
    assert_same({ MAX }, buffer { row }:sum { axis = 2 })
    assert_same({ MAX }, buffer(row):sum { axis = 1 })
    local matrix = buffer { { 0, 1 }, { 1, MAX } }
    assert_raises("i64 overflow in the sum of column 2", matrix.sum, matrix, { axis = 1 })
    assert_raises("i64 overflow in the sum of row 2", matrix.sum, matrix, { axis = 2 })
    assert_raises("overflow", matrix.sum, buffer({ -1 }, { dtype = "u64" }), { axis = 2 })
  end)

  it("has the same bits on every device and thread count", function()
    assert_reproducible({ 70000, 3 }, function(values) return values:sum { axis = 1 } end)
    assert_reproducible({ 3, 5000 }, function(values) return values:sum { axis = 2 } end)
  end)

  it("rejects another axis or rank", function()
    local cube = cuhash.zeros { 2, 2, 2 }
    assert_raises("axis: 1 to 2 expected, got 3", cube.sum, cube, { axis = 3 })
    assert_raises("rank 1 or 2 expected, got i32 [2 x 2 x 2]", cube.sum, cube, { axis = 1 })
  end)
end)

support.describe_each_device(_ENV, "matmul #vectors", function()
  local TRANSPOSED = { transpose_left = true }
  local WIDTHS = { { 3, 3 }, { 6, 6 }, { 6, 1 }, { 1, 1 }, { 2, 9 }, { 7, 2 }, { 7, 5 }, { 4, 4 } }
  local DTYPES = { { "f32", "f32", "f32" }, { "f64", "f64", "f64" }, { "f32", "f64", "f64" },
    { "i32", "u8", "f64" } }

  it("matches the reference bit for bit", function()
    for _, widths in ipairs(WIDTHS) do
      for _, dtypes in ipairs(DTYPES) do
        local shape = { 270, widths[1] }
        local left = cuhash.random { shape = shape, low = -9, high = 9, seed = 1, dtype = dtypes[1] }
        local right = cuhash.random { shape = widths, low = 0, high = 9, seed = 2, dtype = dtypes[2] }
        local product = left:matmul(right)
        assert.equal(dtypes[3], product:dtype())
        local expected = multiply_matrices(left:totable(), right:totable())
        assert_same(buffer(expected):astype(dtypes[3]):totable(), product)
      end
    end
  end)

  it("matches the reference with transpose_left", function()
    for _, widths in ipairs(WIDTHS) do
      for _, dtypes in ipairs(DTYPES) do
        local left = generate_matrix(dtypes[1], 270, widths[1], 1)
        local right = generate_matrix(dtypes[2], 270, widths[2], 2)
        local product = left:matmul(right, TRANSPOSED)
        assert.equal(dtypes[3], product:dtype())
        assert_same(multiply_matrices(transpose_matrix(left:totable()), right:totable()), product)
      end
    end
  end)

  it("handles 64 columns, and many rows", function()
    local left, right = generate_matrix("f64", 530, 64, 1), generate_matrix("f64", 530, 63, 2)
    local transposed = transpose_matrix(left:totable())
    local product = left:matmul(right, TRANSPOSED)
    assert_same(multiply_matrices(transposed, right:totable()), product)
    local first_rows = left:slice(1, 5)
    assert_same(multiply_matrices(first_rows:totable(), product:totable()), first_rows:matmul(product))
    local tall = generate_matrix("f64", 40000, 6, 3)
    assert_same((tall * tall:columns { 6 }):sum { axis = 1 }:totable(), tall:matmul(tall, TRANSPOSED)[6])
  end)

  it("sums f32 in float64", function()
    local values = buffer({ 1 << 24, 1, -(1 << 24) }, { dtype = "f32" })
    local ones = buffer({ 1, 1, 1 }, { dtype = "f32" })
    assert_same({ 1 }, values:reshape { 1, 3 }:matmul(ones))
    assert_same({ 1 }, values:matmul(ones, TRANSPOSED))
  end)

  it("accepts lists, rank 1 and empty operands", function()
    local matrix = buffer { { 1, 2 }, { 3, 4 }, { 5, 6 } }
    assert_same({ { 2, -1 }, { 4, -3 }, { 6, -5 } }, matrix:matmul { { 0, -1 }, { 1, 0 } })
    assert_same({ 21, 43, 65 }, matrix:matmul { 1, 10 })
    assert_same({ 531, 642 }, matrix:matmul({ 1, 10, 100 }, TRANSPOSED))
    assert.same({ 0, 2 }, cuhash.zeros { 0, 3 }:matmul(matrix):shape())
    assert_same({ { 0 }, { 0 } }, cuhash.zeros { 0, 2 }:matmul(cuhash.zeros { 0, 1 }, TRANSPOSED))
    assert_same({ { 0 }, { 0 } }, cuhash.zeros { 2, 0 }:matmul(cuhash.zeros { 0, 1 }))
  end)

  it("has the same bits on every device and thread count", function()
    assert_reproducible({ 100000, 6 }, function(values) return values:matmul(values, TRANSPOSED) end)
    assert_reproducible({ 50000, 3 }, function(values) return values:matmul(values:slice(1, 3)) end)
  end)

  it("rejects mismatched shapes, and more than 64 columns", function()
    local matrix = cuhash.zeros { 5, 3 }
    assert_raises("right: 3 rows expected, one per column of i32 [5 x 3]", matrix.matmul, matrix, matrix)
    assert_raises("right: 5 rows expected, one per row", matrix.matmul, matrix, { 1, 2, 3 }, TRANSPOSED)
    assert_raises("at most 64 columns", matrix.matmul, matrix, cuhash.zeros { 3, 65 })
    assert_raises("at most 64 columns", matrix.matmul, cuhash.zeros { 5, 65 }, matrix, TRANSPOSED)
    assert_raises("right: rank 1 or 2 expected", matrix.matmul, matrix, 2)
  end)
end)
