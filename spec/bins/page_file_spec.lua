local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local bins, NAN = cuhash.bins, 0 / 0
local raises, fails, same = support.assert_raises, support.assert_fails, reference.assert_same

local path = support.get_path "saved.pages"

local function save_pages(pages, format)
  assert(bins.save(path, pages, { format = format }))
  return support.read_file(path)
end

local function open_bytes(bytes, options)
  os.remove(support.get_path "input.pages") -- it may still be open
  return bins.open(support.write_file("input.pages", bytes), options)
end

local function patch_bytes(bytes, offset, text)
  return bytes:sub(1, offset) .. text .. bytes:sub(offset + #text + 1)
end

local function flip_bits(bytes, offset, bits)
  return patch_bytes(bytes, offset, string.char(bytes:byte(offset + 1) ~ bits))
end

local values = { { 1, NAN }, { 2, NAN }, { NAN, 5 }, { 3, NAN } }
local coords = { { 1, 0 }, { 2, 0 }, { 0, 1 }, { 3, 0 } }

local function create_pages()
  local cuts = bins.fit(values, { max_bins = 4 })
  local options = { dense = false, sparse_threshold = 0.5 }
  return { cuts:bin(values, options), cuts:bin({}, options), cuts:bin({ { 9, 9 } }, options) }
end

local function pack_vector(code, ...)
  local bytes = string.pack("<I8" .. code:rep(select("#", ...)), select("#", ...), ...)
  return bytes .. ("\0"):rep(-#bytes % 8)
end

local function pack_scalars(...) return string.pack(("<I8"):rep(select("#", ...)), ...) end

-- The encoding of the first test page, split into the parts that XGBoost releases include or omit.
local EPSILON = string.unpack("f", string.pack("f", 1e-5))
local CUTS = pack_vector("f", 2, 3, 6 + EPSILON, 10 + EPSILON) .. pack_vector("I4", 0, 3, 4)
  .. pack_vector("f", -EPSILON, -EPSILON)
local CATEGORIES = pack_scalars(0, 0xBF800000)
local BODY = pack_vector("I8", 0, 1, 2, 3, 4) .. pack_scalars(4, 16)
  .. string.pack("<I4I4I4I4", 0, 1, 3, 2)
  .. pack_vector("I8", 1, 1, 1, 1) .. pack_scalars(4, 0, 0) .. pack_vector("B", 0, 1, 0, 2, 0)
  .. pack_vector("B", 0, 1)
  .. pack_vector("I8", 0, 0, 0, 0, 2) .. pack_vector("I8", 0, 4, 5) .. pack_vector("I4", 0x2FFFFFFF)
  .. pack_scalars(1, 1)
local RAW = CUTS .. CATEGORIES .. BODY

support.describe_each_device(_ENV, "a raw page file", function(device)
  it("is XGBoost's page, field for field", function()
    assert.equal(RAW, save_pages { create_pages()[1] })
  end)

  it("is read in each release's layout, and saved in 2.1's", function()
    local cuts = bins.cuts(create_pages()[1]:cuts():totable())
    for _, bytes in ipairs { RAW, CUTS .. BODY, BODY } do
      local page = assert(open_bytes(bytes, { cuts = cuts })):page(1)
      same(coords, page:coords())
      assert.same({ RAW, device }, { page:bytes(), page:device() })
      assert.equal(RAW, assert(bins.parse(bytes, { cuts = cuts })):bytes())
    end
    fails("XGBoost 3 holds no cuts", open_bytes(BODY))
    fails("other cuts", open_bytes(BODY, { cuts = bins.cuts { { 0, 1 } } }))
    fails("differ from the option `cuts`", open_bytes(RAW, { cuts = bins.cuts { { 0, 1 } } }))
  end)

  it("distinguishes an empty page of 2.0 from a page of 2.1 with the one category 0", function()
    local empty = create_pages()[2]:bytes()
    assert.equal(empty, assert(bins.parse(CUTS .. empty:sub(#CUTS + 17))):bytes())
    local single = bins.cuts({ { 0, 0 } }, { categorical = true }):bin { 0 }:bytes()
    assert.equal(pack_scalars(1, 0), single:sub(49, 64))
    assert.equal(single, assert(bins.parse(single)):bytes())
  end)

  it("may list a row's values in any order, but a column only once", function()
    local bytes = create_pages()[3]:bytes()
    local offset = bytes:find(pack_scalars(4, 8), 1, true) + 15
    local page = assert(bins.parse(patch_bytes(bytes, offset, string.pack("<I4I4", 3, 2))))
    same({ { { 3, 1 } }, { 3 }, { 1 } }, { page:coords(), page:column(1), (page:column(2)) })
    fails("row_index", bins.parse(patch_bytes(bytes, offset, string.pack("<I4I4", 2, 2))))
  end)

  it("is rejected when truncated", function()
    for size = 0, #RAW - 1, 3 do fails("truncated", open_bytes(RAW:sub(1, size))) end
    fails("input.pages: page 2: truncated", open_bytes(RAW .. RAW:sub(1, 100)))
    fails("8 bytes follow", bins.parse(RAW .. pack_scalars(0)))
  end)

  it("is rejected for corruption of any byte except a bound's or max_bin's", function()
    local dense = create_pages()[1]:cuts():bin { { 1, 1 }, { 3, 1 }, { 2, 1 } }:bytes()
    for bytes, max_bin in pairs { [RAW] = 200, [dense] = 184 } do
      for offset = 0, #bytes - 1 do
        if not (offset >= 8 and offset < 24 or offset >= 56 and offset < 64 or offset
          == max_bin) then
          fails("input.pages: page ", open_bytes(flip_bits(bytes, offset, 2)))
        end
      end
    end
  end)

  it("rejects pages that are inconsistent with the previous ones", function()
    fails("page 2: damaged: its rows start at 1, not at 5", open_bytes(RAW .. RAW))
    local second_page = patch_bytes(RAW, 208, pack_scalars(4))
    assert.equal(2, #assert(open_bytes(RAW .. second_page)))
    fails("page 2: damaged: cut_values", open_bytes(RAW .. patch_bytes(second_page, 8, "\1")))
    fails("page 2: damaged: is_dense", open_bytes(RAW .. patch_bytes(second_page, 216, "\1")))
  end)
end)

support.describe_each_device(_ENV, "a page file", function(device)
  local name, read_count = "coords " .. device, 0
  local hook

  -- A format that uses only the public API.
  setup(function()
    bins.register(name, {
      write = function(page)
        if hook then return hook(page) end
        return string.pack("<Bd", page:info().dense and 1 or 0, page:info().sparse_threshold)
          .. page:coords():bytes()
      end,
      read = function(bytes)
        read_count = read_count + 1
        if hook then return hook(bytes) end
        local dense, threshold, rest = string.unpack("<Bd", bytes)
        local shape = { (#bytes - 9) // 8, 2 }
        local numbers = cuhash.buffer(bytes:sub(rest), { dtype = "i32", shape = shape })
        return bins.fit(values, { max_bins = 4, device = "cpu" })
          :page(numbers, { dense = dense == 1, sparse_threshold = threshold })
      end,
    })
  end)
  before_each(function() hook, read_count = nil, 0 end)

  for _, format in ipairs { "raw", "zstd", name } do
    it("numbers rows consecutively and preserves every byte, as " .. format, function()
      local pages = create_pages()
      local file = assert(open_bytes(save_pages(pages, format)))
      assert.equal(("cuhash.pages: 5 rows in 3 pages, as %s"):format(format), tostring(file))
      for i, first_row in ipairs { 1, 5, 5 } do
        assert.same({ first_row, device }, { file:page(i):info().first_row, file:page(i):device() })
        assert.equal(1, pages[i]:info().first_row)
      end
      assert.equal(save_pages(pages), save_pages(file:pages()))
    end)

    it("returns pages that stay valid after closing and overwriting, as " .. format, function()
      save_pages(create_pages(), format)
      local file = assert(bins.open(path, { format = format, resident = 1 }))
      local first = file:page(1)
      file:page(3):close()
      assert(bins.save(path, { file:page(3) }, { format = format }))
      file:close()
      same(coords, first:coords())
      raises("closed cuhash.pages", file.page, file, 1)
      assert.equal(1, assert(bins.open(path)):page(1):info().first_row)
    end)
  end

  it("caches the most recently used pages", function()
    local file = assert(open_bytes(save_pages(create_pages(), name), { resident = 2 }))
    for _, step in ipairs { { 1, 1 }, { 2, 2 }, { 1, 2 }, { 3, 3 }, { 1, 3 }, { 2, 4 } } do
      file:page(step[1]):close()
      assert.equal(step[2], read_count)
    end
    assert.same({ format = name, pages = 3, rows = 5, page_hits = 2, page_loads = 4 }, file:stats())
    raises("page: 1 to 3 expected, got 4", file.page, file, 4)
  end)

  it("detects any damage or truncation of a framed file", function()
    local bytes = save_pages(create_pages(), "zstd")
    for offset = 0, #bytes - 1 do
      fails("input.pages: ", open_bytes(flip_bits(bytes, offset, 1)))
      fails("truncated", open_bytes(bytes:sub(1, offset)))
    end
    fails("1 bytes follow", open_bytes(bytes .. "\0"))
    fails("version 2 is not supported", open_bytes(patch_bytes(bytes, 16, "\2")))
  end)

  it("reads version 1 of the zstd format", function()
    local file = assert(bins.open "spec/fixtures/pages-v1.zst")
    assert.equal(save_pages(create_pages()), save_pages(file:pages()))
  end)

  it("reports a mismatched or unregistered format", function()
    fails("format 'raw' expected, got a file of format zstd",
      open_bytes(save_pages(create_pages(), "zstd"), { format = "raw" }))
    fails("format 'zstd' expected", open_bytes(RAW, { format = "zstd" }))
    raises("'lz4' is not registered (the formats are: raw, zstd", open_bytes, RAW,
      { format = "lz4" })
    save_pages(create_pages(), name)
    local output = support.run_lua(("print(require('cuhash').bins.open(%q))"):format(path))
    assert.is_truthy(output:find("'" .. name .. "' is not registered", 1, true), output)
  end)

  it("preserves the old file when a save fails", function()
    local pages = create_pages()
    local old = save_pages(pages)
    local cuts = pages[1]:cuts()
    local function assert_rejected(text, input) raises(text, bins.save, path, input) end
    assert_rejected("page 2 has different cuts", { pages[1], bins.fit { 1 }:bin { NAN } })
    assert_rejected("max_bins 256", { pages[1], bins.cuts(cuts:totable()):bin(values) })
    assert_rejected("page 2 is dense, unlike page 1", { pages[1], cuts:bin { { 1, 1 } } })
    assert_rejected("a page expected at 2, got 7", { pages[1], 7 })
    assert_rejected("at least one", {})
    assert_rejected("a list or an iterator expected", pages[1])
    assert_rejected("no more", function() return table.remove(pages) or error "no more" end)
    assert_rejected("unreadable", function() return nil, "unreadable" end)
    assert.equal(old, support.read_file(path))
    fails("No such file", bins.save(support.get_path "absent/pages", create_pages()))
    fails("No such file", bins.open(support.get_path "absent"))
  end)

  it("passes first_row to a format, and propagates its errors", function()
    local first_rows = {}
    hook = function(page)
      first_rows[#first_rows + 1] = page:info().first_row
      return ""
    end
    local file = assert(open_bytes(save_pages(create_pages(), name)))
    same({ 1, 5, 5 }, first_rows)
    hook = function() return nil, "invalid data" end
    fails("input.pages: page 3: invalid data", file:page(3))
    hook = function() error "broken" end
    raises("broken", file.page, file, 1)
    hook = function() return 7 end
    raises("a page expected, got 7", file.page, file, 1)
    raises("a string expected, got 7", save_pages, create_pages(), name)
    hook = function() return create_pages()[3] end
    fails("4 rows were saved, but the format read 1", file:page(1))
    assert.equal(1, #coroutine.wrap(file.page)(file, 3))
  end)

  it("tolerates a format that uses or closes the file and the page", function()
    local file = assert(open_bytes(save_pages(create_pages(), name), { resident = 1 }))
    hook = function()
      hook = nil
      local page = file:page(1)
      file:close()
      return page
    end
    same(coords, file:page(1):coords())
    local page = create_pages()[1]
    hook = function(input)
      page:close()
      input:close()
      return "x"
    end
    assert.equal("x", save_pages({ page }, name):sub(-1))
  end)

  it("registers each name once", function()
    local format = { read = print, write = print }
    assert.same({ "raw", "zstd" }, { table.unpack(bins.formats(), 1, 2) })
    assert.equal(name, table.remove(bins.formats()))
    raises("'raw' is already registered", bins.register, "raw", format)
    raises("already registered", bins.register, name, format)
    raises("1 to 31 bytes", bins.register, ("x"):rep(32), format)
    raises("write: a function expected, got nil", bins.register, "half", { read = print })
  end)
end)

support.describe_each_device(_ENV, "pages written by XGBoost", function()
  local DIRECTORY = "formats/xgboost-pages/"

  local function iterate_cases(index)
    local cases = {}
    for name, text in support.read_file(index):gmatch '"([%w_]+)": (%b{})' do
      cases[#cases + 1] = {
        name = name,
        stem = index:gsub("cases.json$", name),
        max_bins = tonumber(text:match '"max_bin": (%d+)'),
        threshold = tonumber(text:match '"sparse_threshold": ([%d.]+)'),
      }
    end
    assert.equal(15, #cases)
    return ipairs(cases)
  end

  local function load_cuts(stem, max_bins)
    local starts = cuhash.load(stem .. ".cut_indptr.npy")
    local bounds, list = cuhash.load(stem .. ".cut_values.npy"), {}
    for j = 1, #starts - 1 do list[j] = bounds:slice(starts[j] + 1, starts[j + 1]):totable() end
    return bins.cuts(list, { max_bins = max_bins })
  end

  support.it_with_data(_ENV, "are saved again byte for byte", DIRECTORY .. "cases.json",
    function(index)
    for _, case in iterate_cases(index) do
      local file = assert(bins.open(case.stem .. ".page"))
      assert.is_true(support.read_file(case.stem .. ".page") == save_pages(file:pages()), case.name)
      local reopened = assert(open_bytes(save_pages(file:pages(), "zstd")))
      assert.is_true(support.read_file(case.stem .. ".page") == save_pages(reopened:pages()), case.name)
    end
  end)

  support.it_with_data(_ENV, "are reproduced from their input values", DIRECTORY .. "cases.json",
    function(index)
    for _, case in iterate_cases(index) do
      local file = assert(bins.open(case.stem .. ".page"))
      local input = cuhash.load(case.stem .. ".input.npy")
      local cuts = case.name == "categorical" and file:page(1):cuts()
        or load_cuts(case.stem, case.max_bins)
      local options = { dense = cuts:bin(input):info().dense, sparse_threshold = case.threshold }
      local pages = {}
      for page in file:pages() do
        local first = page:info().first_row
        pages[#pages + 1] = cuts:bin(input:slice(first, first + #page - 1), options)
        assert.is_true(page:coords():equals(pages[#pages]:coords()), case.name)
      end
      local is_same = support.read_file(case.stem .. ".page") == save_pages(pages)
      assert.equal(case.name ~= "approx_no_columns", is_same, case.name)
    end
  end)

  support.it_with_data(_ENV, "open from releases 2.0 and 3", DIRECTORY, function(directory)
    for _, name in ipairs { "dense_u8", "multi_sparse", "tiny_missing" } do
      local options = { cuts = load_cuts(directory .. name) }
      for _, file in ipairs {
        (assert(bins.open(directory .. "xgboost-2.0.3/" .. name .. ".page"))),
        (assert(bins.open(directory .. "xgboost-3.0.5/" .. name .. ".page", options))),
      } do
        assert.is_true(support.read_file(directory .. name .. ".page") == save_pages(file:pages()), name)
      end
    end
  end)
end)
