-- arange, abs, sqrt, % and where.
local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local buffer, assert_raises, assert_same = cuhash.buffer, support.assert_raises, reference.assert_same
local map_list = reference.map_list
local NAN, INF = 0 / 0, math.huge

-- The result type of `b + b`, by the type of `b`.
local PROMOTED_DTYPES = { i8 = "i32", i16 = "i32", i32 = "i32", i64 = "i64", u8 = "i32", u16 = "i32",
  u32 = "i64", u64 = "i64", f16 = "f64", bf16 = "f64", f32 = "f32", f64 = "f64" }

local function make_buffer(dtype, values) return buffer(values, { dtype = dtype }) end

local function generate_values(dtype, shape, seed)
  local low = dtype:find "^u" and 0 or -100
  return cuhash.random { shape = shape, low = low, high = 100, seed = seed, dtype = dtype }
end

support.describe_each_device(_ENV, "arange #vectors", function(device)
  it("counts from 1, or from 0, in every type", function()
    local expected = {}
    for i = 1, 2500 do expected[i] = i end
    local values = cuhash.arange(2500)
    assert.same({ "i32", device }, { values:dtype(), values:device() })
    assert_same(expected, values)
    assert.is_true(cuhash.arange(2500, { base = 0 }):equals(values - 1))
    for dtype in pairs(PROMOTED_DTYPES) do
      local count = dtype:find "8" and 127 or 2500
      local expected_bytes = values:slice(1, count):astype(dtype):bytes()
      assert.equal(expected_bytes, cuhash.arange(count, { dtype = dtype }):bytes())
    end
    assert.same({ 0 }, cuhash.arange(0):shape())
    assert.equal("cpu", cuhash.arange(1, { device = "cpu" }):device())
  end)

  it("rejects a count that is invalid or out of range for the type", function()
    assert.equal(255, cuhash.arange(256, { dtype = "u8", base = 0 })[256])
    assert_raises("the last value, 256, is out of range for u8", cuhash.arange, 256, { dtype = "u8" })
    assert_raises("out of range for bool", cuhash.arange, 2, { dtype = "bool" })
    assert_raises("count: 0 to", cuhash.arange, -1)
    assert_raises("count: an integer expected", cuhash.arange, { 2, 2 })
  end)
end)

support.describe_each_device(_ENV, "abs and sqrt #vectors", function()
  it("match Lua's in every type", function()
    for dtype, promoted_dtype in pairs(PROMOTED_DTYPES) do
      local values = generate_values(dtype, 1300, 1)
      local magnitudes, roots = values:abs(), values:sqrt()
      local root_dtype = dtype == "f32" and "f32" or "f64"
      assert.same({ promoted_dtype, root_dtype }, { magnitudes:dtype(), roots:dtype() })
      assert_same(map_list(values:totable(), math.abs), magnitudes, dtype)
      assert_same(make_buffer(root_dtype, map_list(values:totable(), math.sqrt)):totable(), roots, dtype)
    end
  end)

  it("keep the shape, and handle special values", function()
    assert_same({ { 128 }, { 0 } }, make_buffer("i8", { { -128 }, { 0 } }):abs())
    assert_same({ 1, 0 }, buffer { true, false }:abs())
    assert_same({ INF, NAN, INF }, 1 / buffer { -0.0, NAN, 0.0 }:abs())
    assert_same({ INF, NAN, NAN }, buffer { INF, -INF, NAN }:sqrt())
    assert_same({ math.maxinteger }, buffer { -math.maxinteger }:abs())
    assert.same({ 0, 3 }, cuhash.zeros { 0, 3 }:abs():shape())
  end)

  it("raise when an absolute value overflows", function()
    assert_raises("i32 overflow in row 2", function() return buffer { { 1, 2 }, { 3, -(1 << 31) } }:abs() end)
    assert_raises("i64 overflow in row 2", function() return buffer { 1, math.mininteger }:abs() end)
    assert_raises("i64 overflow in row 1", function() return make_buffer("u64", { -1 }):abs() end)
  end)
end)

support.describe_each_device(_ENV, "% #vectors", function()
  -- Compares bytes, so that the sign of a zero matters.
  local function assert_matches_lua(dtype, dividends, divisor)
    local expected = make_buffer(dtype, map_list(dividends, function(dividend) return dividend % divisor end))
    local actual = make_buffer(dtype, dividends) % make_buffer(dtype, divisor)
    assert_same(expected:totable(), actual, "% " .. divisor)
    assert.equal(expected:filter(expected:eq(expected)):bytes(), actual:filter(actual:eq(actual)):bytes())
  end

  it("matches Lua's in every type", function()
    for dtype, promoted_dtype in pairs(PROMOTED_DTYPES) do
      local dividends, divisors = generate_values(dtype, 1300, 1), generate_values(dtype, 1300, 2)
      divisors = cuhash.where(divisors, divisors, make_buffer(dtype, 7))
      local expected = map_list(dividends:totable(), function(dividend, i) return dividend % divisors[i] end)
      local remainders = dividends % divisors
      assert.equal(promoted_dtype, remainders:dtype())
      assert_same(make_buffer(promoted_dtype, expected):totable(), remainders, dtype)
    end
  end)

  it("is exact at the limits of the integer types", function()
    for dtype, max in pairs { i32 = (1 << 31) - 1, i64 = math.maxinteger } do
      local values = { -max - 1, -max, -7, -1, 1, 3, max - 1, max }
      for _, divisor in ipairs(values) do assert_matches_lua(dtype, values, divisor) end
    end
    assert_same({ 5, -5 }, make_buffer("u64", { -1, -1 }) % { 10, -10 })
  end)

  it("is exact for floats near multiples of the divisor, and for special values", function()
    for _, divisor in ipairs { 0.1, -0.1, 2 * math.pi, 1e-310, -3e290 } do
      local dividends = { 0.0, -0.0, 5e-324, -5e-324 }
      for i = -300, 300 do
        table.insert(dividends, i * divisor)
        table.insert(dividends, i * 7000000000001 * divisor)
      end
      assert_matches_lua("f64", dividends, divisor)
    end
    local values = { -INF, -1e300, -2.5, -0.0, 0.0, 1e-300, 2.5, 1e17, INF, NAN }
    for _, divisor in ipairs(values) do
      for _, dividend in ipairs(values) do assert_matches_lua("f64", { dividend }, divisor) end
    end
  end)

  it("broadcasts on either side", function()
    local values = buffer { { 7, -7 }, { 9, -9 } }
    assert_same({ { 1, -3 }, { 0, -1 } }, values % { 3, -4 })
    assert_same({ { 1, 1 }, { 4, 1 } }, values % { { 2 }, { 5 } })
    assert_same({ { 3, -4 }, { 1, -8 } }, 10 % values)
    assert_same({ { 2, 0.5 }, { 1.5, 1 } }, values % 2.5)
  end)

  it("raises for an integer division by zero, and for a result beyond i64", function()
    assert_raises("i32 overflow or division by zero in row 2",
      function() return buffer { 1, 2 } % { 1, 0 } end)
    assert_raises("i64 overflow or division by zero in row 1", function() return buffer { 1 << 40 } % 0 end)
    assert_raises("i64 overflow",
      function() return make_buffer("u64", { -2 }) % make_buffer("u64", { -1 }) end)
  end)
end)

support.describe_each_device(_ENV, "where #vectors", function(device)
  it("selects elements of every type, and keeps that type", function()
    for dtype in pairs(PROMOTED_DTYPES) do
      local mask = cuhash.random { shape = 1300, low = 0, high = 2, seed = 3 }
      local if_true, if_false = generate_values(dtype, 1300, 1), generate_values(dtype, 1300, 2)
      local expected = map_list(mask:totable(), function(flag, i)
        return flag ~= 0 and if_true[i] or if_false[i]
      end)
      local result = cuhash.where(mask:astype(dtype), if_true, if_false)
      assert.equal(dtype, result:dtype())
      assert_same(expected, result, dtype)
    end
    assert_same({ true, false }, cuhash.where({ 1, 0 }, true, false))
  end)

  it("broadcasts a number, a row or a column in each position", function()
    for _, width in ipairs { 3, 70 } do
      local zeros = cuhash.zeros { 400, width }
      local shapes = { zeros:shape(), {}, { width }, { 400, 1 } }
      for full_index = 1, 3 do
        for first_shape = 1, #shapes do
          local operands = {}
          for i = 1, 3 do
            local shape = shapes[i == full_index and 1 or (first_shape + i) % #shapes + 1]
            local high = i == 1 and 2 or 99
            operands[i] = cuhash.random { shape = shape, low = 0, high = high, seed = i + first_shape }
          end
          local mask, if_true, if_false = table.unpack(operands)
          local expected = (zeros + mask) * if_true + (zeros + 1 - mask) * if_false
          assert.is_true(cuhash.where(mask, if_true, if_false):equals(expected))
          assert.is_true(cuhash.where(mask, if_true, if_false / 1):equals(expected))
        end
      end
    end
  end)

  it("promotes mixed types, and takes any nonzero mask value as true", function()
    local result = cuhash.where({ 0.5, NAN, -0.0 }, make_buffer("f32", { 1, NAN, INF }), 0)
    assert.equal("f64", result:dtype())
    assert_same({ 1, NAN, 0 }, result)
    assert_same({ math.maxinteger, 2 }, cuhash.where({ 1 << 32, 0 }, math.maxinteger, { 1, 2 }))
  end)

  it("runs on the device of its first buffer", function()
    local host_values = buffer({ 1, 2 }, { device = "cpu" })
    assert.equal(device, cuhash.where({ 1, 0 }, 1, 2):device())
    assert.equal(device, cuhash.where(buffer { 1, 0 }, host_values, 2):device())
    assert.equal("cpu", cuhash.where({ 1, 0 }, 1, host_values):device())
  end)

  it("rejects shapes that do not broadcast, and a missing operand", function()
    assert_raises("got i32 [2], i32 [2 x 3] and i32 []", cuhash.where, { 1, 0 }, cuhash.zeros { 2, 3 }, 0)
    assert_raises("if_false: a buffer or a list expected, got nil", cuhash.where, { 1, 0 }, 1)
  end)
end)
