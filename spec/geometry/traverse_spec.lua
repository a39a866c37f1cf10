local cuhash = require "cuhash"
local rays = require "spec.support.rays"
local support = require "spec.support"

local function generate_points(count, dims, extent, seed, dtype)
  return cuhash.random { shape = { count, dims }, low = -extent, high = extent, seed = seed,
    dtype = dtype or "f64" }
end

-- Appends a segment's cells, each found by slab tests of the previous one's neighbours.
local function append_cells(cells, origin, target)
  local cell, direction, dims = {}, {}, #origin
  for axis = 1, dims do
    cell[axis], direction[axis] = math.floor(origin[axis]), target[axis] - origin[axis]
  end
  while true do
    local neighbors = {}
    for axes = 1, (1 << dims) - 1 do
      local neighbor, is_valid = table.move(cell, 1, dims, 1, {}), true
      for axis = 1, dims do
        if axes >> axis - 1 & 1 == 1 then
          is_valid = is_valid and cell[axis] ~= target[axis] // 1
          neighbor[axis] = cell[axis] + (direction[axis] < 0 and -1 or 1)
        end
      end
      if is_valid then neighbors[#neighbors + 1] = neighbor end
    end
    if #neighbors == 0 then return end
    cells[#cells + 1] = cell
    cell = neighbors[rays.list_hits(origin, direction, neighbors)[1].index]
  end
end

local function check_segments(origins, ends, size, grid_origin)
  local cells, targets = {}, ((ends - grid_origin) / size):totable()
  for segment, origin in ipairs(((origins - grid_origin) / size):totable()) do
    append_cells(cells, origin, targets[segment])
  end
  assert.is_true(
    cuhash.traverse_rays(origins, ends, size, { origin = grid_origin }):equals(cuhash.distinct(cells)))
end

describe("traverse_rays", function()
  it("holds far fewer cells than its segments have", function()
    local length, ends = 600000, cuhash.zeros({ 24, 2 }, { device = "cpu" })
    ends = ends + { length, 0 }
    collectgarbage()
    cuhash.trim()
    local cells = cuhash.traverse_rays({ 0, 0 }, ends, 1)
    local memory = cuhash.memory "cpu"
    assert.is_true(memory.peak - memory.used < #ends * length * 8)
    assert.is_true(
      (cells:columns { 1 } + 1):reshape(length):equals(cuhash.arange(length, { device = "cpu" })))
  end)
end)

support.describe_each_device(_ENV, "traverse_rays", function()
  it("lists cells by segment, without each segment's end cell", function()
    assert.same({ { 0, 0, 0 }, { 1, 0, 0 }, { 0, -1, 0 }, { 2, 0, 0 } },
      cuhash.traverse_rays({ 0.5, 0.5, 0.5 },
        { { 2.5, 0.5, 0.5 }, { 0.5, -1.5, 0.5 }, { 0.6, 0.6, 0.6 }, { 3, 0.5, 0.5 } }, 1):totable())
  end)

  for dims = 2, 3 do
    it(("matches slab tests in %d dimensions #vectors"):format(dims), function()
      check_segments(generate_points(300, dims, 3, 1), generate_points(300, dims, 3, 2), 0.4, 0.1)
      check_segments(generate_points(6, dims, 400, 3), generate_points(6, dims, 400, 4), 1, 0)
    end)

    it(("matches slab tests through corners and along faces in %d dimensions"):format(dims), function()
      for seed = 1, 40 do
        local origins = generate_points(2, dims, 8, seed, "i32") / 2
        check_segments(origins,
          origins + generate_points(2, dims, 4, seed + 100, "i32") * (seed % 8 == 0 and 90 or 2), 1, 0)
      end
    end)
  end

  it("does not drift at map coordinates", function()
    local center = { 480000, 5200000, 300 }
    check_segments(generate_points(4, 3, 30, 5) + center, generate_points(4, 3, 30, 6) + center,
      { 0.05, 0.05, 0.2 }, { 0.013, -7, 100 })
  end)

  it("keeps first-seen order across chunks", function()
    local origins = generate_points(70000, 3, 20, 7, "f32")
    local ends, parts = origins + generate_points(70000, 3, 2, 8, "f32"), {}
    for first = 1, #origins, 7000 do
      parts[#parts + 1] =
        cuhash.traverse_rays(origins:slice(first, first + 6999), ends:slice(first, first + 6999), 1,
          { device = "cpu" })
    end
    assert.is_true(cuhash.traverse_rays(origins, ends, 1):equals(cuhash.distinct(cuhash.concat(parts))))
  end)

  it("reaches the limits of int32", function()
    local max = (1 << 31) - 1
    assert.same({ { max, -max - 1 }, { max - 1, -max - 1 } },
      cuhash.traverse_rays({ max + 0.5, -max - 1 }, { max - 1.5, -max - 1 }, 1):totable())
  end)

  it("skips segments that are not finite, and accepts none", function()
    assert.same({ { 0, 0 } },
      cuhash.traverse_rays({ 0, 0 }, { { 0 / 0, 5 }, { math.huge, 0 }, { 1, 0 } }, 1):totable())
    assert.same({ 0, 3 }, cuhash.traverse_rays({ 0, 0, 0 }, {}, 1):shape())
    assert.same({ 0, 3 }, cuhash.traverse_rays({ 0, 0, 0 }, { 0.5, 0, 0 }, 1):shape())
  end)

  it("rejects invalid arguments, and a result that is too large", function()
    local traverse = cuhash.traverse_rays
    support.assert_raises("segment 2 has an endpoint in a cell beyond int32", traverse, { 0, 0 },
      { { 1, 1 }, { 3e9, 0 } }, 1)
    support.assert_raises("more than 2147483647 keys", traverse, { -2e9, 0 }, { 2e9, 0 }, 1)
    support.assert_raises("size", traverse, { 0, 0 }, { 1, 1 }, 0)
    support.assert_raises("N x 2 or N x 3", traverse, { 0, 0, 0, 0 }, { 1, 1, 1, 1 }, 1)
  end)
end)
