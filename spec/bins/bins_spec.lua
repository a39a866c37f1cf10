local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local bins, raises, same, NAN = cuhash.bins, support.assert_raises, reference.assert_same, 0 / 0

local function round_f32(value) return (string.unpack("f", string.pack("f", value))) end

local function generate_values(row_count, column_count, missing_rate)
  local values = {}
  for row = 1, row_count do
    values[row] = {}
    for j = 1, column_count do
      local value = round_f32((math.random() - 0.4) ^ 3 * 10 ^ (j % 7))
      if j % 3 == 0 then value = math.random(-3, 3) end
      values[row][j] = math.random() < missing_rate and NAN or value
    end
  end
  return values
end

-- Reference binning by linear scan; the library uses binary search.
local function bin_reference(list, values)
  return reference.map_list(values, function(row)
    return reference.map_list(row, function(value, j)
      local bin = value == value and 1 or 0
      while bin > 0 and bin < #list[j] - 1 and list[j][bin + 1] <= value do bin = bin + 1 end
      return bin
    end)
  end)
end

local function assert_page_matches(page, list, coords)
  same(coords, page:coords())
  local hits = {}
  for j, column in ipairs(list) do
    local offset, present, rows = #hits, {}, {}
    for bin = 1, #column - 1 do hits[offset + bin] = 0 end
    for row, key in ipairs(coords) do
      if key[j] > 0 then
        present[#present + 1], rows[#rows + 1] = key[j], row
        hits[offset + key[j]] = hits[offset + key[j]] + 1
      end
    end
    if j <= 3 or j == #list then same({ present, rows }, { page:column(j) }) end
  end
  same(hits, page:hits())
end

support.describe_each_device(_ENV, "fitting cuts", function()
  local function fit_inner_cuts(values, max_bins)
    local column = bins.fit(values, { max_bins = max_bins }):totable()[1]
    return { table.unpack(column, 2, #column - 1) }
  end

  it("computes the exact quantiles", function()
    math.randomseed(6)
    local values = reference.map_list(generate_values(1001, 1, 0), function(row) return row[1] end)
    local actual = fit_inner_cuts(values, 7)
    table.sort(values)
    same({ values[144], values[287], values[430], values[573], values[716], values[859] }, actual)
  end)

  it("gives bins of equal population", function()
    local values = cuhash.random { shape = { 40000, 2 }, low = -1e9, high = 1e9, seed = 1 }
    local min_hits, max_hits = bins.fit(values, { max_bins = 100 }):bin(values):hits():bounds()
    assert.is_true(min_hits[1] >= 399 and max_hits[1] <= 401)
  end)

  it("gives each distinct value a bin when there are at most max_bins", function()
    same({ 2, 3, 9 }, fit_inner_cuts({ 1, 1, 1, 1, 1, 1, 1, 1, 1, 9, 3, 2 }, 4))
    same({ 1 }, fit_inner_cuts({ 0.0, -0.0, 1, NAN }, 4))
  end)

  it("merges quantiles that are equal", function()
    same({ 3 }, fit_inner_cuts({ 1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 4, 5 }, 4))
  end)

  it("bounds a column as XGBoost does, including empty columns and extreme values", function()
    local e = round_f32(1e-5)
    same({ { -e, 3, round_f32(6 + e) }, { round_f32(-4 - e), e }, { e, round_f32(3 * e) } },
      bins.fit { { 1, -2, NAN }, { 3, NAN, NAN } }:totable())
    same({ { -math.huge, round_f32(3e38), math.huge } }, bins.fit { -3e38, 3e38 }:totable())
    same({ { e, round_f32(3 * e) } }, bins.fit(cuhash.zeros { 0, 1 }):totable())
  end)

  it("rejects invalid arguments", function()
    raises("row 2, column 1 is infinite", bins.fit, { { 1, 2 }, { 1e300, -math.huge } })
    raises("columns expected, got 0", bins.fit, {})
    raises("N x D numbers expected", bins.fit, cuhash.zeros { 2, 2, 2 })
    raises("max_bins: 2 to", bins.fit, { 1 }, { max_bins = 1 })
    raises("unknown option 'bins'", bins.fit, { 1 }, { bins = 4 })
  end)
end)

support.describe_each_device(_ENV, "a binned page #vectors", function(device)
  local list = { { 0, 2, 3, 6 }, { -1, 10 } }

  it("puts a value equal to a cut in the upper bin, and clamps out-of-range values", function()
    local page = bins.cuts { { -1, 0, 2, 6 } }:bin { -9, -0.0, 0.0, 1.99, 2, 6, 3e38, 2 - 1e-9 }
    same({ { 1 }, { 2 }, { 2 }, { 2 }, { 3 }, { 3 }, { 3 }, { 3 } }, page:coords())
  end)

  it("matches the reference, at every width and fraction of missing values", function()
    math.randomseed(2027)
    for _, case in ipairs {
      { 1, 1, 2, 1 }, { 700, 3, 256, 1 }, { 600, 2, 257, 2 }, { 70, 33, 65536, 2 },
      { 90, 7, 65537, 4 }, { 3, 1100, 5, 1 }, { 32, 4, 9, 1 },
    } do
      local row_count, column_count, max_bins, width = table.unpack(case)
      local cuts = bins.fit(generate_values(row_count, column_count, 0.1), { max_bins = max_bins })
      for _, missing_rate in ipairs { 0, 0.3, 1 } do
        local values = generate_values(row_count, column_count, missing_rate)
        local page, coords = cuts:bin(values), bin_reference(cuts:totable(), values)
        assert_page_matches(page, cuts:totable(), coords)
        assert.same({ first_row = 1, dense = cuhash.buffer(coords):count()
          == row_count * column_count,
          max_bins = max_bins, sparse_threshold = 0.2, width = width }, page:info())
        assert.equal(page:bytes(), cuts:page(coords):bytes())
        same(coords, assert(bins.parse(page:bytes())):coords())
      end
    end
  end)

  it("distinguishes the last bin of each width from a missing value", function()
    for _, count in ipairs { 256, 65536, 65537 } do
      local column = {}
      for i = 0, count do column[i + 1] = i end
      local cuts = bins.cuts { column }
      same({ { count }, { 0 }, { 1 } }, cuts:bin { count, NAN, 0 }:coords())
      same({ { count } }, cuts:bin { count }:coords())
    end
  end)

  it("is the same on any number of threads", function()
    local values = cuhash.random { shape = { 60000, 5 }, low = -1, high = 99, seed = 1 }
    local previous, results = cuhash.threads(), {}
    for i, thread_count in ipairs { 1, 3 } do
      cuhash.threads(thread_count)
      local cuts = bins.fit(values)
      results[i] = cuts:bin(values):bytes() .. cuts:page((values + 1) // 2):bytes()
    end
    cuhash.threads(previous)
    assert.is_true(results[1] == results[2])
  end)

  it("honours the option dense", function()
    local cuts = bins.cuts(list)
    local page = cuts:bin({ { 1, 1 }, { 4, 1 } }, { dense = false })
    assert.is_false(page:info().dense)
    assert_page_matches(page, list, { { 1, 1 }, { 3, 1 } })
    raises("row 2, column 1 is missing", cuts.bin, cuts, { { 1, 1 }, { NAN, 1 } }, { dense = true })
    raises("row 1, column 2 is missing", cuts.page, cuts, { { 1, 0 } }, { dense = true })
  end)

  it("honours the options base and out", function()
    local out = cuhash.zeros { 1, 2 }
    bins.cuts(list):bin { { 2, NAN } }:coords { base = 0, out = out }
    same({ { 1, -1 } }, out)
  end)

  it("may have no rows", function()
    for _, dense in ipairs { true, false } do
      local page = assert(bins.parse(bins.cuts(list):bin({}, { dense = dense }):bytes()))
      same({ 0, 2 }, page:coords():shape())
      assert_page_matches(page, list, {})
    end
  end)

  it("bins categories by their value", function()
    local cuts = bins.cuts({ { 0, 0, 1, 2 }, { -1, 0, 1, 2 } }, { categorical = true })
    same({ { 1, 2 }, { 2, 3 }, { 3, 3 } }, cuts:bin { { 0, 0 }, { 1.5, 1.5 }, { 7, 7 } }:coords())
  end)

  it("is on the device of its cuts, and outlives them", function()
    local cuts = bins.cuts(list)
    local page = cuts:bin(cuhash.buffer({ { 2, 2 } }, { device = "cpu" }))
    assert.equal("cuhash.cuts of 2 columns, 4 bins in all, on " .. device, tostring(cuts))
    assert.same({ 2, device, 1, device }, { #cuts, cuts:device(), #page, page:device() })
    cuts:close()
    page:cuts():close()
    same(list, page:cuts():totable())
    assert.equal("cuhash.page of 1 x 2 bins, dense, on " .. device, tostring(page))
    raises("closed cuhash.cuts", cuts.bin, cuts, {})
    page:close()
    raises("closed cuhash.page", page.hits, page)
  end)

  it("reports invalid input", function()
    local cuts = bins.cuts(list)
    raises("2 columns expected, as in the cuts, got 3", cuts.bin, cuts, { { 1, 2, 3 } })
    raises("row 2, column 2 is infinite", cuts.bin, cuts, { { 1, NAN }, { 1, -math.huge } })
    raises("0 to 1 expected in row 1, column 2, got 2", cuts.page, cuts, { { 3, 2 } })
    raises("0 to 3 expected in row 1, column 1, got -2147483648", cuts.page, cuts,
      { { -(1 << 31), 1 } })
    raises("not a whole number", cuts.page, cuts, { { 1.5, 1 } })
    raises("sparse_threshold: 0 to 1", cuts.bin, cuts, {}, { sparse_threshold = NAN })
    raises("column: 1 to 2 expected, got 3", cuts:bin {}.column, cuts:bin {}, 3)
  end)

  it("reports invalid cuts", function()
    raises("at least one column", bins.cuts, {})
    raises("at least one cut expected in column 2", bins.cuts, { { 0, 1 }, { 0 } })
    raises("a number expected", bins.cuts, { { 0, "1" } })
    for _, column in ipairs { { 0, 2, 1 }, { 0, 1, 1 + 1e-9 }, { 0, NAN }, { NAN, 0 }, { 2, 1 } } do
      raises("column 1 does not ascend", bins.cuts, { column })
    end
    raises("max_bins: at least 3 expected, got 2", bins.cuts, list, { max_bins = 2 })
  end)
end)

describe("the example of rows seen in training", function()
  it("finds the copied rows that stay in their bins, and no others", function()
    local output, status = support.run_shell "spec/support/lua scripts/examples/seen_rows.lua 2>&1"
    assert.equal(0, status, output)
    local actual = tonumber(output:match "^(%d+) of 5000")
    assert.is_true(actual > 90 and actual <= 100, output)
    assert.is_truthy(output:find("test row 50 is training row 350", 1, true), output)
  end)
end)
