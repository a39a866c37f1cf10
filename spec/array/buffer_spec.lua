local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local buffer, raises, same = cuhash.buffer, support.assert_raises, reference.assert_same
local NAN, INF = 0 / 0, math.huge

local function make_buffer(dtype, values) return buffer(values, { dtype = dtype }) end

support.describe_each_device(_ENV, "a buffer #vectors", function(device)
  it("takes its type and shape from its list", function()
    local cases = { i32 = { 1, 2 }, i64 = { 1, 1 << 31 }, f64 = { 1, 2.0 }, bool = { true, false } }
    for dtype, values in pairs(cases) do
      assert.equal(dtype, buffer(values):dtype())
      same(values, buffer(values))
    end
    local cube = buffer({ 1, 2, 3, 4 }, { shape = { 2, 1, 2 } })
    assert.same({ { { 1, 2 } }, { { 3, 4 } } }, cube:totable())
    assert.same({ 2, device, { { 3, 4 } } }, { #cube, cube:device(), cube[2] })
    assert.same({ {}, 5 }, { buffer(5):shape(), buffer(5):totable() })
    assert.matches("i32 %[2 x 1 x 2%] on " .. device, tostring(cube))
  end)

  it("rejects input that is not a rectangular list of numbers", function()
    local loop = {}
    loop[1] = loop
    raises("a list of 2 expected in row 2, got a list of 1", buffer, { { 1, 2 }, { 3 } })
    raises("a number expected in row 2, got string '2'", buffer, { 1, "2" })
    raises("at most 8 deep", buffer, loop)
    raises("a table with the key string 'x'", buffer, { x = 1 })
    raises("does not have the 2 elements", buffer, { 1, 2 }, { shape = 3 })
    raises("dtype: i8, ", buffer, { 1 }, { dtype = "int" })
    raises("out of memory", cuhash.zeros, { 1 << 40, 1 << 40 })
    raises("out of memory", cuhash.zeros, 1 << 42)
    raises("shape: 0 to", cuhash.zeros, { -1 })
  end)

  it("holds each integer type's min and max, and rejects values outside them", function()
    for _, bits in ipairs { 8, 16, 32 } do
      local limits = { i = { -(1 << bits - 1), (1 << bits - 1) - 1 }, u = { 0, (1 << bits) - 1 } }
      for sign, bounds in pairs(limits) do
        same(bounds, make_buffer(sign .. bits, bounds):astype "f64":astype(sign .. bits))
        for _, out_of_range in ipairs { bounds[1] - 1, bounds[2] + 1, bounds[2] + 1.0, 0.5, NAN } do
          local values = buffer { 0, out_of_range }
          raises("row 2", values.astype, values, sign .. bits)
        end
      end
    end
    same({ -1 }, make_buffer("u64", { -1 }))
    same({ 2.0 ^ 64 }, make_buffer("u64", { -1 }):astype "f64")
    same({ (1 << 53) + 1, 2 }, make_buffer("i64", { (1 << 53) + 1, 2.0 }))
    raises("18446744073709551615", function() return make_buffer("u64", { -1 }):astype "i64" end)
    raises("row 1", function() return buffer { 2.0 ^ 63 }:astype "i64" end)
    raises("row 1", function() return buffer { -1 }:astype "u64" end)
  end)

  it("converts between any two integer types, and names the first row that does not fit", function()
    local bounds = { i64 = { math.mininteger, math.maxinteger }, u64 = { 0, math.maxinteger } }
    for _, bits in ipairs { 8, 16, 32 } do
      bounds["i" .. bits] = { -(1 << bits - 1), (1 << bits - 1) - 1 }
      bounds["u" .. bits] = { 0, (1 << bits) - 1 }
    end
    local function pad_with_zeros(dtype, value)
      local zeros = cuhash.zeros(300, { dtype = dtype })
      return cuhash.concat { zeros, make_buffer(dtype, { value, value }), zeros }
    end
    for from, source_bounds in pairs(bounds) do
      for to, target_bounds in pairs(bounds) do
        for side, step in ipairs { -1, 1 } do
          local last = (side == 1 and math.max or math.min)(source_bounds[side], target_bounds[side])
          assert.equal(last, pad_with_zeros(from, last):astype(to)[301])
          if last ~= source_bounds[side] or from == "u64" and to == "i64" and side == 2 then
            local out_of_range = pad_with_zeros(from, last + step)
            raises("row 301", out_of_range.astype, out_of_range, to)
          end
        end
      end
    end
  end)

  it("rounds once to the 16-bit floats, and widens all of them exactly", function()
    same({ 65504, INF, 2.0 ^ -24, 0, 2048, 2052, 1 + 2.0 ^ -10, NAN },
      make_buffer("f16", { 65519, 65520, 2.0 ^ -24, 2.0 ^ -25, 2049, 2051, 1 + 2 ^ -11 + 2 ^ -40, NAN }))
    same({ 256, 260, -INF }, make_buffer("bf16", { 257, 259, -1e39 }))
    same({ 2.0 ^ 60 + 2.0 ^ 37 }, buffer { (1 << 60) + (1 << 36) + 1 }:astype "f32")
    local patterns = {}
    for i = 1, 65536 do patterns[i] = i - 1 end
    for dtype, bits in pairs { f16 = 10, bf16 = 7 } do
      local all, max_exponent = make_buffer(dtype, make_buffer("u16", patterns):bytes()), 0x7fff >> bits
      same(reference.map_list(patterns, function(pattern)
        local exponent, fraction = pattern >> bits & max_exponent, pattern % (1 << bits) / (1 << bits)
        local value = (math.min(exponent, 1) + fraction) * 2.0 ^ (math.max(exponent, 1) - max_exponent // 2)
        if exponent == max_exponent then value = fraction == 0 and INF or NAN end
        return pattern < 0x8000 and value or -value
      end), all:astype "f64")
      local numbers = all:filter(all:eq(all))
      assert.equal(dtype == "f16" and 63490 or 65282, #numbers)
      assert.is_true(numbers:bytes() == numbers:astype "f32":astype(dtype):bytes())
    end
  end)

  it("converts to and from raw bytes", function()
    local bytes = string.pack("<i2i2", 1, -2)
    same({ { 1, -2 } }, buffer(bytes, { dtype = "i16", shape = { 1, 2 } }))
    assert.equal(bytes, make_buffer("i16", { 1, -2 }):bytes())
    raises("has 3 bytes", make_buffer, "i16", "abc")
    raises("dtype", buffer, bytes)
  end)

  it("reads rows one at a time across blocks", function()
    local values = cuhash.random { shape = { 20000, 2 }, low = 0, high = 99, seed = 1 }
    same(reference.map_list(values, function(row) return row end), values)
    assert.same({}, { values[0], values[20001], values.missing })
    raises("cannot be assigned", function() values[1] = 2 end)
  end)

  it("slices as string.sub does", function()
    local letters = make_buffer("u8", "abcde")
    for _, i in ipairs { math.mininteger, -6, -5, -1, 0, 1, 3, 5, 6, math.maxinteger } do
      assert.equal(("abcde"):sub(i), letters:slice(i):bytes())
      for j = -7, 7 do assert.equal(("abcde"):sub(i, j), letters:slice(i, j):bytes()) end
    end
  end)

  it("selects and concatenates columns and rows", function()
    local grid = buffer { { 1, 2, 3 }, { 4, 5, 6 } }
    same({ { 3, 1, 3 }, { 6, 4, 6 } }, grid:columns { 3, 1, 3 })
    same({ { 0.5, 1, 2, 3 }, { 1, 4, 5, 6 } }, cuhash.concat({ { 0.5, 1 }, grid }, { axis = 2 }))
    same({ { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } }, cuhash.concat { {}, grid, { { 7, 8, 9 } } })
    assert.equal("u8", cuhash.concat { make_buffer("u8", { 1 }), make_buffer("u8", { 2 }) }:dtype())
    raises("columns: 1 to 3 expected, got 4", grid.columns, grid, { 4 })
    raises("entry 2 is i32 [1 x 2]", cuhash.concat, { grid, { { 1, 2 } } })
  end)

  it("selects and concatenates any number of columns of every size", function()
    math.randomseed(4)
    for _, dtype in ipairs { "u8", "i16", "f32", "f64" } do
      local rows = reference.generate_random_keys(300, 11, 0, 99)
      local function select_columns(column_indices)
        return reference.map_list(rows, function(row)
          return reference.map_list(column_indices, function(column) return row[column] end)
        end)
      end
      local grid, parts, all = make_buffer(dtype, rows), {}, {}
      for _, count in ipairs { 1, 2, 4, 3, 9, 5, 8, 7, 1, 6, 270 } do
        local column_indices = reference.generate_random_keys(1, count, 1, 11)[1]
        parts[#parts + 1] = grid:columns(column_indices)
        same(select_columns(column_indices), parts[#parts])
        table.move(column_indices, 1, count, #all + 1, all)
      end
      table.insert(parts, 2, cuhash.zeros({ 300, 0 }, { dtype = dtype }))
      same(select_columns(all), cuhash.concat(parts, { axis = 2 }))
    end
  end)

  it("gathers and filters rows of every width", function()
    math.randomseed(5)
    for _, dtype in ipairs { "u8", "i16", "f32", "f64" } do
      for _, width in ipairs { 1, 2, 3, 5, 6, 9, 11, 32, 300, 1543 } do
        local rows, mask, expected_rows = reference.generate_random_keys(70, width, 0, 99), {}, {}
        local numbers = reference.generate_random_keys(1, 90, 0, 70)[1]
        local sevens = reference.generate_random_keys(1, width, 7, 7)[1]
        same(reference.map_list(numbers, function(row) return rows[row] or sevens end),
          make_buffer(dtype, rows):gather(numbers, { fill = 7 }))
        for i, row in ipairs(rows) do
          mask[i] = math.random(0, 2)
          expected_rows[#expected_rows + 1] = mask[i] > 0 and row or nil
        end
        same(expected_rows, make_buffer(dtype, rows):filter(mask))
        same(expected_rows, make_buffer(dtype, rows):filter((buffer(mask) * 64):astype "u8"))
        numbers[80], numbers[85] = 71, -1
        raises("entry 80 is 71", function() return make_buffer(dtype, rows):gather(numbers) end)
      end
    end
    assert.same({ 2, 0 }, cuhash.zeros { 3, 0 }:gather({ 0, 3 }, { fill = 1 }):shape())
    local pair = buffer { 5, 6 }
    same({ { 6, 0 }, { 5, 5 } }, pair:gather { { 2, 0 }, { 1, 1 } })
    raises("entry 2 is 3, but there are 2 rows", pair.gather, pair, { 1, 3 })
    raises("entry 1 is -1", pair.gather, pair, { -1 })
    raises("fill", pair.gather, pair, { 0 }, { fill = 0.5 })
    raises("mask: one value for each row", pair.filter, pair, { 1 })
  end)

  it("gathers rows at scattered indices", function()
    local numbers = cuhash.random { shape = 5000, low = -300000, high = 600001, seed = 1 }
    numbers = numbers * numbers:gt(0)
    local values = cuhash.random { shape = 600000, low = 1, high = 1 << 30, seed = 2 }
    local bytes = values:bytes()
    same(reference.map_list(numbers, function(row)
      return row == 0 and 0 or string.unpack("<i4", bytes, 4 * row - 3)
    end), values:gather(numbers))
  end)

  it("does arithmetic as Lua does, for every broadcast mode", function()
    math.randomseed(6)
    for _, operator in ipairs { "+", "-", "*", "/", "//" } do
      local apply = load("local a, b = ... return a " .. operator .. " b")
      for _, dtype in ipairs { "i32", "i64", "f64" } do
        local a, b = reference.generate_random_keys(700, 3, -999, 999),
          reference.generate_random_keys(700, 3, -9, -1)
        local function expected(get_operand)
          return reference.map_list(a, function(row, r)
            return reference.map_list(row, function(value, c) return apply(value, get_operand(r, c)) end)
          end)
        end
        local left, right = make_buffer(dtype, a), buffer(b)
        same(expected(function(r, c) return b[r][c] end), apply(left, right))
        same(expected(function(_, c) return b[1][c] end), apply(left, b[1]))
        same(expected(function(r) return b[r][2] end), apply(left, right:columns { 2 }))
        same(expected(function() return 7 end), apply(left, 7))
      end
    end
    same({ 9, 8 }, 10 - buffer { 1, 2 })
    same({ -1, 2 }, -buffer { 1, -2 })
    raises("got i32 [3]", function() return buffer { { 1, 2 } } + { 1, 2, 3 } end)
  end)

  it("broadcasts a row or a column over rows of every width", function()
    math.randomseed(7)
    for _, dtype in ipairs { "i16", "i64", "f32" } do
      for _, width in ipairs { 1, 2, 3, 4, 5, 16, 37, 64, 65, 1100 } do
        local count = 2 + 1100 // width
        local row = reference.generate_random_keys(1, width, -99, 99)[1]
        local column = reference.generate_random_keys(count, 1, -99, 99)
        local ones = (cuhash.zeros { count, width } + 1):astype(dtype)
        same(reference.map_list(column, function(first)
          return reference.map_list(row, function(value) return value - first[1] end)
        end), ones * make_buffer(dtype, row) - make_buffer(dtype, column))
      end
    end
  end)

  it("computes up to the min and max of i32, and raises beyond them", function()
    local min, max = -(1 << 31), (1 << 31) - 1
    same({ max, min }, buffer { max - 1, min + 1 } + { 1, -1 })
    same({ min }, buffer { -65536 } * 32768)
    same({ min, -max }, buffer { min, max } // { 1, -1 })
    raises("overflow", function() return buffer { min } // -1 end)
    raises("overflow", function() return buffer { -65536 } * -32768 end)
    raises("overflow", function() return buffer { max // 2 + 1 } - min // 2 end)
    raises("overflow", function() return make_buffer("u16", { 65535 }) * make_buffer("u16", { 65535 }) end)
  end)

  it("divides 64-bit integers exactly, below and above the precision of a double", function()
    math.randomseed(8)
    for bits = 49, 55 do
      local a, b, quotients = {}, {}, {}
      for i = 1, 600 do
        b[i] = math.random(1 << math.random(0, bits - 2)) * (i % 2 * 2 - 1)
        a[i] = math.random(4 - (1 << bits), (1 << bits) - 4) // b[i] * b[i] + math.random(-1, 1)
        if math.abs(a[i]) >= 1 << bits then a[i] = (1 << bits) - 1 end
        quotients[i] = a[i] // b[i]
      end
      same(quotients, make_buffer("i64", a) // make_buffer("i64", b))
    end
  end)

  it("chooses the result's type, and raises on overflow", function()
    local single = make_buffer("f32", { 1 })
    assert.same({ "f32", "f64", "f64", "i32", "i64" }, {
      (single / single):dtype(), (single * 2):dtype(), (buffer { 1 } / 1):dtype(),
      (make_buffer("u8", { 1 }) + 1):dtype(), (make_buffer("u32", { 1 }) + 1):dtype() })
    same({ 1 }, make_buffer("u64", { -1 }) - make_buffer("u64", { -2 }))
    raises("i32 overflow in row 2", function() return buffer { 1, (1 << 31) - 1 } + 1 end)
    raises("i64 overflow", function() return buffer { math.mininteger } // -1 end)
    raises("i64 overflow", function() return make_buffer("u64", { -1 }) * make_buffer("u64", { -1 }) end)
    raises("division by zero in row 1", function() return buffer { 0 } // 0 end)
    raises("division by zero", function() return make_buffer("i64", { 1 }) // 0 end)
  end)

  it("compares without narrowing", function()
    local large = buffer { 1 << 53, (1 << 53) + 1, math.maxinteger }
    same({ true, false, false }, large:eq(2.0 ^ 53))
    same({ true, true, true }, large:lt(2.0 ^ 63))
    same({ false, true, true }, large:gt(1 << 53))
    local unsigned = make_buffer("u64", { -1, 5 })
    same({ true, true }, unsigned:gt(buffer(-1)))
    same({ true, false }, unsigned:eq(unsigned[1]))
    same({ false, false }, unsigned:ne(unsigned:totable()))
    same({ true, false }, unsigned:gt(5))
    same({ true, true }, unsigned:gt(-0.5))
    raises("-1 is ambiguous beside u64", unsigned.le, unsigned, unsigned[1])
    same({ false, true }, make_buffer("u8", { 44, 255 }):ge(44.5))
    same({ true, false }, buffer { NAN, 1 }:ne { NAN, 1 })
    same({ false, true, false }, ~(large:le(1 << 53) | large:gt(2.0 ^ 60)) & true)
  end)

  it("compares and combines small integers and masks as Lua does", function()
    math.randomseed(9)
    local tests = { eq = "a == b", ne = "a ~= b", lt = "a < b", le = "a <= b", gt = "a > b",
      ge = "a >= b", ["&"] = "a ~= 0 and b ~= 0", ["|"] = "a ~= 0 or b ~= 0" }
    for dtype, candidates in pairs { bool = { 0, 1 }, i8 = { -128, 0, 1 }, u16 = { 0, 1, 65535 },
      i32 = { -(1 << 31), 0, 1 }, u32 = { 0, 1, (1 << 32) - 1 } } do
      local left, right = {}, reference.generate_random_keys(1, 700, -1, 1)[1]
      for i = 1, #right do left[i] = candidates[math.random(#candidates)] end
      for name, test in pairs(tests) do
        local expected = load("local a, b = ... return " .. test)
        local actual = load("local a, b = ... return a" .. (#name == 1 and "%sb" or ":%s(b)"):format(name))
        same(reference.map_list(left, function(a, i) return expected(a, right[i]) end),
          actual(buffer(left):astype(dtype), make_buffer("i16", right)), dtype .. name)
      end
    end
  end)

  it("computes counts, sums and bounds", function()
    local values = cuhash.random { shape = { 70001, 3 }, low = -5, high = 1000, seed = 2 }
    local count, sum = 0, 0
    for _, row in ipairs(values:totable()) do
      for _, value in ipairs(row) do count, sum = count + (value == 0 and 0 or 1), sum + value end
    end
    assert.same({ count, sum, sum / 2 }, { values:count(), values:sum(), (values / 2):sum() })
    assert.same({ { -5, -4, -3 }, { 999, 1000, 1001 } }, { (values + { 0, 1, 2 }):bounds() })
    same({ { -1, NAN }, { 2.5, NAN } }, { buffer { { NAN, NAN }, { 2.5, NAN }, { -1, NAN } }:bounds() })
    assert.same({ { 1 }, { -1 } }, { make_buffer("u64", { -1, 1 }):bounds() })
    assert.same({ 0, 0, {} }, { buffer {}:sum(), buffer {}:count(), (buffer {}:bounds()) })
    assert.equal(math.maxinteger, buffer { math.maxinteger, 1, -1 }:sum())
    raises("overflow", function() return buffer { math.maxinteger, 1 }:sum() end)
  end)

  it("reduces every type, at any number of columns", function()
    local dtypes = { "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64" }
    for i, columns in ipairs { 1, 2, 3, 5, 7, 16, 31, 32, 33, 256, 257, 1500 } do
      for _, rows in ipairs { 1, 20000 // columns } do
        local options = { shape = { rows, columns }, low = 0, high = 120, seed = i }
        local values, min, max, count, sum = cuhash.random(options), {}, {}, 0, 0
        for _, row in ipairs(values:totable()) do
          for c, value in ipairs(row) do
            min[c] = math.min(min[c] or value, value)
            max[c] = math.max(max[c] or value, value)
            count, sum = count + (value == 0 and 0 or 1), sum + value
          end
        end
        for _, typed_values in ipairs { values, values:astype(dtypes[i]) } do
          assert.same({ count, sum, min, max },
            { typed_values:count(), typed_values:sum(), typed_values:bounds() })
        end
        assert.same({ count, count }, { values:ne(0):count(), values:ne(0):sum() })
      end
    end
  end)

  it("reduces the min and max of one- and two-byte types, in any row", function()
    math.randomseed(10)
    local candidates = {
      i8 = { -128, -1, 0, 127 }, u8 = { 0, 127, 128, 255 }, i16 = { -32768, -1, 0, 32767 },
      u16 = { 0, 32767, 32768, 65535 }, f16 = { NAN, -NAN, -INF, -2.5, -0.0, 2.0 ^ -24, 65504, INF },
      bf16 = { NAN, -NAN, -INF, -2.0 ^ 127, -0.0, 2.0 ^ -133, 3, INF },
    }
    for dtype, values in pairs(candidates) do
      for _, columns in ipairs { 1, 3, 300 } do
        -- Each column is constant except in one row.
        local rows, common, outlier, outlier_row = 70000 // columns, {}, {}, {}
        local min, max, count, sum = {}, {}, 0, 0
        for c = 1, columns do
          local a, b = values[math.random(#values)], values[math.random(#values)]
          common[c], outlier[c], outlier_row[c] = a, b, math.random(rows)
          count = count + (a ~= 0 and rows - 1 or 0) + (b ~= 0 and 1 or 0)
          sum = sum + a * (rows - 1) + b
          a, b = a == a and a or b, b == b and b or a
          min[c], max[c] = math.min(a, b), math.max(a, b)
        end
        local flat = {}
        for i = 0, rows * columns - 1 do
          local c = i % columns + 1
          flat[i + 1] = (i // columns + 1 == outlier_row[c] and outlier or common)[c]
        end
        local all = buffer(flat, { dtype = dtype, shape = { rows, columns } })
        same({ min, max }, { all:bounds() }, dtype)
        assert.equal(count, all:count())
        if not dtype:find "f" then assert.equal(sum, all:sum()) end
      end
    end
    local marks = buffer(("\0\2\255"):rep(1000), { dtype = "bool" })
    assert.same({ 2000, 2000 }, { marks:count(), marks:sum() })
  end)

  it("finds a single difference at any index, and none between encodings of one value", function()
    for _, dtype in ipairs { "bool", "u8", "f16", "f32", "i64" } do
      local zeros = cuhash.zeros(700, { dtype = dtype })
      assert.is_true(zeros:equals(zeros:slice(1)))
      for _, outlier_row in ipairs { 1, 256, 257, 700 } do
        local list = reference.generate_random_keys(1, 700, 0, 0)[1]
        list[outlier_row] = 1
        assert.is_false(zeros:equals(buffer(list):astype(dtype)))
      end
    end
    assert.is_true(make_buffer("f32", { 0.0, NAN }):equals(make_buffer("f32", { -0.0, -NAN })))
    assert.is_true(make_buffer("bool", "\1\0"):equals(make_buffer("bool", "\2\0")))
    assert.is_false(make_buffer("i8", "\255"):equals(make_buffer("u8", "\255")))
  end)

  it("equals the same shape and values", function()
    assert.is_true(make_buffer("f32", { 1, NAN }):equals { 1, NAN })
    assert.is_true(cuhash.zeros { 0, 3 }:equals {})
    assert.is_false(buffer { 1, 2 }:equals { { 1, 2 } })
    assert.is_false(buffer { 1, 2 }:equals { 1, 3 })
    assert.is_false(buffer { 1, 1 << 60 }:equals { 1, (1 << 60) + 1 })
  end)

  it("generates the same random values as the CPU, inside the range", function()
    for _, dtype in ipairs { "i8", "i32", "i64", "f16", "f32", "f64" } do
      local options = { shape = 30000, low = -3, high = 4, seed = 9, dtype = dtype }
      local values = cuhash.random(options)
      options.device = "cpu"
      assert.is_true(values:equals(cuhash.random(options)))
      local min, max = values:bounds()
      assert.is_true(min[1] >= -3 and min[1] < -2.9 and max[1] >= 3 and max[1] < 4)
    end
    for _, high in ipairs { 7, (1 << 31) - 1, 1 << 31 } do
      local options = { shape = 2000, low = -(1 << 31), high = high, seed = 3 }
      local i32_values = cuhash.random(options)
      options.dtype = "i64"
      assert.is_true(i32_values:equals(cuhash.random(options)))
    end
    raises("range of u8", cuhash.random, { shape = 1, low = 0, high = 257, seed = 1, dtype = "u8" })
    raises("range of i32", cuhash.random, { shape = 1, low = 2, high = 2, seed = 1 })
    raises("'seed' is required", cuhash.random, { shape = 1, low = 0, high = 2 })
  end)

  it("wraps memory, retains its owner and reflects changes to it", function()
    local owner = buffer { 0, 0 }
    local weak = setmetatable({ owner }, { __mode = "v" })
    local view = cuhash.wrap(owner:pointer(),
      { dtype = "i32", shape = 2, device = device, owner = owner })
    assert.equal(0, view[1])
    owner = nil -- luacheck: ignore 311
    collectgarbage()
    cuhash.build { 7, 9 }:query({ 9, 7 }, { out = weak[1] })
    assert.equal(2, view[1])
    raises("out must not overlap an input", function() cuhash.build { 1 }:query(view, { out = weak[1] }) end)
  end)

  it("frees its memory when closed, and leaves its slices valid", function()
    collectgarbage()
    local before = cuhash.memory().used
    local first = cuhash.zeros(100000)
    local part = first:slice(1, 2)
    assert.equal(before + 400008, cuhash.memory().used)
    first:close()
    first:close()
    raises("closed cuhash.buffer", first.sum, first)
    same({ 0, 0 }, part)
    cuhash.trim()
    assert.equal(cuhash.memory().used, cuhash.memory().peak)
    assert.is_true(cuhash.memory().used < before + 1000)
  end)
end)
