local cuhash = require "cuhash"
local read_png = require "spec.support.png"
local support = require "spec.support"

local raises, NAN, BACKGROUND = support.assert_raises, 0 / 0, "22 26 34"
local RED, GREEN, BLUE = { 1, 0, 0 }, { 0, 1, 0 }, { 0, 0, 1 }
local path = support.get_path "picture.png"

local function render_bytes(points, options)
  options = options or {}
  options.width = options.width or 48
  assert.is_true(cuhash.render(points, path, options))
  return support.read_file(path)
end

local function render_pixels(points, options)
  render_bytes(points, options)
  return read_png(path)
end

-- Returns the dominant channel at the fractional position (x, y), or nil for the background.
local function get_dominant(lines, x, y)
  local pixel = lines[math.ceil(y * #lines)][math.ceil(x * #lines[1])]
  if table.concat(pixel, " ") == BACKGROUND then return nil end
  local max_value = math.max(table.unpack(pixel))
  return pixel[1] == max_value and "red" or pixel[2] == max_value and "green" or "blue"
end

local function get_coverage(lines)
  local covered_count = 0
  for _, line in ipairs(lines) do
    for _, pixel in ipairs(line) do
      if table.concat(pixel, " ") ~= BACKGROUND then covered_count = covered_count + 1 end
    end
  end
  return covered_count / #lines / #lines[1]
end

-- The cells of a 20 x 20 x 12 box for which `keep` is true.
local function select_cells(predicate)
  local list = {}
  for i = 0, 20 * 20 * 12 - 1 do
    local x, y, z = i % 20, i // 20 % 20, i // 400
    if predicate(x, y, z) then list[#list + 1] = { x, y, z } end
  end
  return cuhash.buffer(list)
end

local function generate_cloud(count, dims)
  return cuhash.random { shape = { count, dims }, low = 0, high = 64, seed = 4 } / 8
end

support.describe_each_device(_ENV, "a picture", function()
  it("orients the axes correctly in each view", function()
    local corner = { { 0, 0, 0 }, { 2, 0, 0 }, { 0, 2, 0 }, { 0, 0, 2 } }
    local color = { { 0.5, 0.5, 0.5 }, RED, GREEN, BLUE }
    for view, expected in pairs {
      top = { "green", "red", "blue" },
      front = { "blue", "red" },
      side = { "blue", "green", "red" },
    } do
      local lines = render_pixels(corner, { view = view, color = color })
      assert.equal(expected[1], get_dominant(lines, 0.2, 0.2), view)
      assert.equal(expected[2], get_dominant(lines, 0.8, 0.8), view)
      if expected[3] then assert.equal(expected[3], get_dominant(lines, 0.2, 0.8), view) end
      assert.is_nil(get_dominant(lines, 0.8, 0.2), view)
    end
  end)

  it("shows the nearest row, and the first of equals", function()
    for _, dtype in ipairs { "i16", "f32" } do
      local points = cuhash.buffer({ { 0, 1, 0 }, { 0, 0, 0 }, { 0, 0, 0 } }, { dtype = dtype })
      local lines = render_pixels(points,
        { view = "front", color = { RED, GREEN, BLUE }, width = 49 })
      assert.equal("green", get_dominant(lines, 0.5, 0.5))
    end
  end)

  it("lights a cube's three faces differently", function()
    local lines = render_pixels({ { 5, 5, 5 } }, { color = { { 200, 200, 200 } } })
    local top, left, right = lines[13][24][1], lines[30][14][1], lines[30][36][1]
    assert.is_true(top > left + 20 and left > right + 20, table.concat({ top, left, right }, " "))
  end)

  it("is darker further away, and at the foot of a wall", function()
    local step = select_cells(function(x, _, z) return z == (x < 10 and 11 or 0) end)
    local line = render_pixels(step, { view = "top", color = cuhash.zeros { #step, 3 } + 200 })[24]
    assert.is_true(line[12][1] > line[38][1] + 15 and line[38][1] > line[25][1] + 15)
  end)

  it("colours by height, by value and by label", function()
    local column = { { 0, 0, 0 }, { 0, 0, 1 }, { 0, 0, 2 } }
    local function get_colors(color, palette)
      local lines = render_pixels(column, { view = "front", color = color, palette = palette })
      local actual = {}
      for i, y in ipairs { 0.8, 0.5, 0.2 } do actual[i] = get_dominant(lines, 0.5, y) end
      return table.concat(actual, " ")
    end
    assert.equal("blue green red", get_colors())
    assert.equal("red green blue", get_colors { 1e9, 0.5, -1e9 })
    assert.equal("green blue red", get_colors { 20, 10, 30 })
    assert.equal("blue red green", get_colors { 1, 2, 3 })
    assert.equal("blue green red", get_colors({ 1, 2, 3 }, "values"))
    assert.equal("green red blue", get_colors({ 3, 2, 1 }, "labels"))
    assert.equal(render_bytes(column, { color = { 0, 0, 0 } }),
      render_bytes(column, { color = { NAN, NAN, NAN } }))
  end)

  it("accepts channels up to 1, 255 or 65,535", function()
    local expected = render_bytes({ 1, 2 }, { color = { RED, BLUE } })
    for _, max_value in ipairs { 255, 65535 } do
      assert.equal(expected,
        render_bytes({ 1, 2 }, { color = cuhash.buffer { RED, BLUE } * max_value }))
    end
  end)

  it("accepts float channels that slightly exceed 1, or are not finite", function()
    local expected = render_bytes({ 1, 2 }, { color = { RED, BLUE } })
    assert.equal(expected, render_bytes({ 1, 2 }, { color = { { 1.01, 0, 0 }, { 0, 0, math.huge } } }))
  end)

  it("has a legend below the points if it is coloured by value", function()
    local plain = render_pixels({ 1, 99 }, { width = 300, legend = false })
    local lines = render_pixels({ 1, 99 }, { width = 300 })
    assert.same(plain, { table.unpack(lines, 1, #lines - 15) })
    local y = (#plain + 5) / #lines
    assert.same({ "blue", "red" }, { get_dominant(lines, 0.25, y), get_dominant(lines, 0.74, y) })
    assert.are_not.same(lines, render_pixels({ 1, 99 }, { width = 300, color = { 2.0, 98 } }))
    assert.equal(#plain, #render_pixels({ 1, 99 }, { width = 300, color = { RED, BLUE } }))
    assert.equal(#plain, #render_pixels({ 1, 99 }, { width = 300, color = { 1, 2 } }))
    assert.equal(100, #render_pixels({ { 0, 0 } }, { width = 200, height = 100 }))
  end)

  it("is the same with points that are not finite, or far from the rest", function()
    local points = generate_cloud(2000, 3)
    local outliers = { { NAN, 1, 1 }, { 1, math.huge, 1 }, { 1, 1, -1e308 }, { 5000, 1, 1 } }
    local color = cuhash.concat { points:columns { 1 }:ge(4), cuhash.zeros { 4, 1 } }
    assert.equal(render_bytes(points, { color = color:slice(1, 2000) }),
      render_bytes(cuhash.concat { points, outliers }, { color = color }))
  end)

  it("keeps a cell within the outlier margin", function()
    local slab = select_cells(function(_, _, z) return z == 0 end)
    assert.are_not.equal(render_bytes(slab), render_bytes(cuhash.concat { slab, { { 0, 0, 25 } } }))
  end)

  it("is the same at large offsets, and at the limits of int32", function()
    local points = generate_cloud(2000, 3)
    assert.equal(render_bytes(points), render_bytes(points + { 6e5, 6e9, 0 }))
    local keys = (points * 8):astype "i32"
    assert.equal(render_bytes(keys), render_bytes(keys + { (1 << 31) - 64, -(1 << 31), 0 }))
    assert.is_true(get_coverage(render_pixels { { -(1 << 31), 0, 0 },
      { (1 << 31) - 1, 0, 0 } }) > 0)
  end)

  it("draws one or two columns from above", function()
    assert.is_true(get_coverage(render_pixels((generate_cloud(9000,
      2) * 2 // 1):astype "u8")) > 0.85)
    assert.is_true(get_coverage(render_pixels(generate_cloud(9000, 2))) > 0.85)
    assert.is_nil(get_dominant(render_pixels { 0, 1, 3, 4 }, 0.5, 0.5))
    assert.equal("red", get_dominant(render_pixels { 0, 1, 3, 4 }, 0.9, 0.5))
  end)

  it("is blank for an empty cloud, and shows a cloud of zero extent", function()
    for _, empty in ipairs { {}, cuhash.zeros { 0, 3 }, { { NAN, 0, 0 } } } do
      assert.equal(0, get_coverage(render_pixels(empty)))
    end
    for _, tiny in ipairs { { { 0.5, 1, 1 } }, { 5e-324, 0 }, { { 0, 0, 0.5 }, { 0, 0, 1e90 } } } do
      assert.is_true(get_coverage(render_pixels(tiny, { view = "top" })) > 0)
    end
  end)

  it("removes the ceiling of a room, but not of a solid block or two planes", function()
    local function has_cutaway(points)
      return render_bytes(points) ~= render_bytes(points, { cutaway = false })
    end
    local room = select_cells(function(x, y, z) return x % 19 == 0 or y % 19 == 0 or z % 11
      == 0 end)
    assert.is_true(has_cutaway(room))
    assert.equal("blue", get_dominant(render_pixels(room, { view = "top" }), 0.5, 0.5))
    assert.equal("red",
      get_dominant(render_pixels(room, { view = "top", cutaway = false }), 0.5, 0.5))
    assert.is_false(has_cutaway(select_cells(function() return true end)))
    assert.is_false(has_cutaway(select_cells(function(_, _, z) return z % 11 == 0 end)))
  end)

  support.it_with_data(_ENV, "removes a scanned ceiling", "points/room_scan1.pcd", function(scan)
    local points = cuhash.load(scan)
    assert.are_not.equal(render_bytes(points), render_bytes(points, { cutaway = false }))
  end)

  it("has the requested width, and the height that the cloud needs", function()
    local function get_size(points, options)
      local lines = render_pixels(points, options)
      return { #lines[1], #lines }
    end
    assert.same({ 1, 1 }, get_size({ 1 }, { width = 1 }))
    assert.same({ 100, 53 }, get_size({ 1, 2 }, { width = 100 }))
    assert.same({ 100, 20 }, get_size({ 1, 2 }, { width = 100, height = 20 }))
    assert(cuhash.render({ 1, 99 }, path, { legend = false }))
    assert.same({ 1200, 300, 25 }, { string.unpack(">I4I4", support.read_file(path), 17) })
  end)

  it("is the same on any number of threads", function()
    local points, previous, results = generate_cloud(140000, 3), cuhash.threads(), {}
    for i, thread_count in ipairs { 1, 3 } do
      cuhash.threads(thread_count)
      results[i] = render_bytes(points, { width = 300 })
    end
    cuhash.threads(previous)
    assert.is_true(results[1] == results[2])
  end)

  it("reports invalid arguments, and preserves the old file", function()
    local old = render_bytes { 1 }
    raises("1 to 3 columns expected, got 4", cuhash.render, { { 1, 2, 3, 4 } }, path)
    raises("N x D numbers expected", cuhash.render, { true }, path)
    raises("for each of 2 rows expected, got i32 [1]", cuhash.render, { 1, 2 }, path,
      { color = { 1 } })
    raises("iso, top, front or side expected", cuhash.render, { 1 }, path, { view = "back" })
    raises("width: 1 to 4096 expected", cuhash.render, { 1 }, path, { width = 1e6 })
    raises("unknown option 'width'", cuhash.sketch, { 1 }, { width = 5 })
    support.assert_fails("No such file", cuhash.render({ 1 }, support.get_path "absent/a.png", { width = 9 }))
    assert.equal(old, support.read_file(path))
  end)
end)

support.describe_each_device(_ENV, "a sketch", function()
  local function strip_escapes(text) return (text:gsub("\27%[[%d;]*m", "")) end

  it("has the picture's pixels, two to a character", function()
    local keys = { { 0, 0 }, { 1, 0 }, { 0, 1 }, { 1, 1 } }
    local lines, text = render_pixels(keys, { width = 8 }), cuhash.sketch(keys,
      { columns = 8, rows = 4 })
    assert.equal(("▀▀▀▀▀▀▀▀\n"):rep(4), strip_escapes(text))
    assert.is_truthy(text:find("38;2;" .. table.concat(lines[3][3], ";") .. "m", 1, true))
    assert.is_truthy(text:find("48;2;" .. table.concat(lines[6][6], ";") .. "m", 1, true))
  end)

  it("keeps the terminal's background for empty pixels, and resets the colours", function()
    local text = cuhash.sketch({ { 0, 0.0 }, { 3, 3 } }, { columns = 4, rows = 2 })
    assert.equal("   ▀\n▄\n", strip_escapes(text))
    assert.is_nil(text:find "48;2")
    assert.equal(2, select(2, text:gsub("\27%[0m\n", "")))
    assert.is_nil(cuhash.sketch {}:find "[^\n]")
  end)

  it("ends with the range of its colour ramp", function()
    local function get_legend(color)
      local text = strip_escapes(cuhash.sketch(cuhash.zeros { #color, 3 }, { color = color }))
      return (text:match " *([^\n]*)\n$":gsub("▄", ""))
    end
    assert.equal("-2.5  1200", get_legend { -2.5, NAN, 1200 })
    assert.equal("5000100.25  5000103.75", get_legend { 5000100.251, 5000103.749 })
    assert.equal("-1e+308  1e+308", get_legend { -1e308, 1e308 })
    assert.equal("0.125  0.125", get_legend { 0.125 })
    local sequence = {}
    for i = 1, 1000 do sequence[i] = i - 1.0 end
    assert.equal("≤10  ≥990", get_legend(sequence))
    assert.is_nil(strip_escapes(cuhash.sketch({ 1, 9 }, { legend = false })):find "%d")
  end)

  it("fits its columns and rows", function()
    for _, size in ipairs { {}, { columns = 30, rows = 100 }, { columns = 200, rows = 3 } } do
      local line_count, max_length = 0, 0
      for line in strip_escapes(cuhash.sketch(generate_cloud(5000, 3), size)):gmatch "(.-)\n" do
        line_count, max_length = line_count + 1, math.max(max_length, utf8.len(line))
      end
      local columns, rows = size.columns or 80, size.rows or 24
      assert.is_true(max_length <= columns and line_count <= rows)
      assert.is_true(max_length >= 0.9 * columns or line_count == rows)
    end
  end)
end)
