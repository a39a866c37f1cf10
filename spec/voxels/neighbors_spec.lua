local cuhash = require "cuhash"
local reference = require "spec.support.reference"
local support = require "spec.support"

local assert_raises, assert_same, map_list = support.assert_raises, reference.assert_same, reference.map_list
local MIN, MAX = -(1 << 31), (1 << 31) - 1

local function get_axis_value(value, axis, default)
  return type(value) == "table" and value[axis] or value or default
end

local function list_offsets(options, axes)
  local offsets = { {} }
  for axis = 1, options.offsets and 0 or axes do
    local extended, size = {}, get_axis_value(options.kernel, axis, 3)
    for _, offset in ipairs(offsets) do
      for i = 0, size - 1 do
        extended[#extended + 1] = { table.unpack(offset) }
        extended[#extended][axis] = (i - size % 2 * (size // 2)) * get_axis_value(options.dilation, axis, 1)
      end
    end
    offsets = extended
  end
  return options.offsets or offsets
end

-- The key that an offset leads to, or nil if a transposed one falls between cells.
local function apply_offset(key, offset, options)
  local target, batch_axis_count = { key[1] }, #key - #offset
  for axis, step in ipairs(offset) do
    local value, stride = key[axis + batch_axis_count], get_axis_value(options.stride, axis, 1)
    if options.transpose and (value - step) % stride ~= 0 then return nil end
    target[axis + batch_axis_count] = options.transpose and (value - step) // stride or value * stride + step
  end
  return target
end

local function assert_neighbor_map(keys, queries, options, batched)
  local find, offsets = reference.build_map(keys), list_offsets(options, #keys[1] - (batched and 1 or 0))
  local map, actual_offsets = cuhash.build(keys, { batched = batched }):neighbors(queries, options)
  assert_same(offsets, actual_offsets)
  assert_same(map_list(offsets, function(offset)
    return map_list(queries, function(query)
      local target = apply_offset(query, offset, options)
      return target and find(target) or 0
    end)
  end), map)
  return map
end

local function label_components(keys, max_steps, batched)
  local find, labels, count = reference.build_map(keys), {}, 0
  local offsets = list_offsets({}, #keys[1] - (batched and 1 or 0))
  for row, key in ipairs(keys) do
    local stack = {}
    if not labels[find(key)] then count, labels[row], stack[1] = count + 1, count + 1, key end
    while #stack > 0 do
      local from = table.remove(stack)
      for _, offset in ipairs(offsets) do
        local steps, other = 0, find(apply_offset(from, offset, {}))
        for _, step in ipairs(offset) do steps = steps + math.abs(step) end
        if steps <= max_steps and other > 0 and not labels[other] then
          labels[other], stack[#stack + 1] = count, keys[other]
        end
      end
    end
    labels[row] = labels[find(key)]
  end
  return { labels, count }
end

local kernels = {
  {}, { kernel = 1 }, { kernel = 2 }, { kernel = 4, dilation = 2 }, { kernel = 5 },
  { dilation = 5 }, { stride = 2 }, { kernel = 2, stride = 2, transpose = true },
  { stride = 3, dilation = 2, transpose = true }, { kernel = 5, transpose = true },
}

support.describe_each_device(_ENV, "neighbourhoods #vectors", function()
  before_each(function() math.randomseed(4) end)

  it("do not cross batches", function()
    local keys = { { 0, 5 }, { 1, 5 }, { 1, 6 } }
    assert_same({ { 0, 3, 0 } },
      (cuhash.build(keys, { batched = true }):neighbors(keys, { offsets = { 1 } })))
  end)

  it("do not wrap around int32", function()
    assert_same({ { 0, 0 } }, (cuhash.build { MAX, MIN }:neighbors({ MAX, MIN }, { offsets = { 1 } })))
    for dims = 1, 5 do
      local keys = reference.generate_random_keys(60, dims, 0, 3)
      for _, key in ipairs(keys) do
        for axis, choice in ipairs(key) do key[axis] = ({ MIN, MIN + 1, MAX - 1, MAX })[choice + 1] end
      end
      for _, options in ipairs { {}, { stride = 2 }, { transpose = true }, { dilation = MAX } } do
        assert_neighbor_map(keys, keys, options)
      end
    end
  end)

  it("group many offsets into windows, in any order and with duplicates", function()
    local keys = reference.generate_random_keys(12, 4, -2, 2)
    local offsets = reference.generate_random_keys(700, 4, { -1, -9, -2, -2 }, { 1, 9, 2, 2 })
    for i = 1, 400 do table.insert(offsets, math.random(#offsets), offsets[i % 2 + 1]) end
    assert_neighbor_map(keys, keys, { offsets = offsets })
    assert_neighbor_map(keys, keys, { offsets = offsets, stride = 2, transpose = true })
  end)

  it("find components in 255 axes without a pass for each axis on which all keys agree", function()
    local keys = reference.generate_random_keys(4, 255, 0, 0)
    keys[2][1], keys[2][255] = 1, -1
    keys[3][1], keys[3][100], keys[3][255] = -1, 1, 1
    keys[4][100] = 1
    collectgarbage()
    cuhash.trim()
    local initial_bytes = cuhash.memory().used
    assert_same({ 1 }, (cuhash.components({ keys[1] }, { connectivity = "edge" })))
    assert_same({ 1, 1, 2 }, (cuhash.components({ keys[1], keys[2], keys[3] }, { connectivity = "edge" })))
    assert_same({ 1, 1, 1, 1 }, (cuhash.components(keys, { connectivity = "edge" })))
    assert.is_true(cuhash.memory().peak - initial_bytes < 4 << 20)
  end)

  it("test each brick against the box", function()
    local keys = {}
    for z = 0, 7 do keys[z + 1] = { 0, 0, z } end
    local queries = { { 0, 0, 7 }, { 0, 0, -1 }, { 0, 0, (1 << 21) - 1 }, { 1 << 22, 0, 0 } }
    local index = cuhash.build(keys)
    assert_same({ { 0, 1, 0, 0 } }, (index:neighbors(queries, { offsets = { { 0, 0, 1 } } })))
    assert_neighbor_map(keys, queries, {})
  end)

  for dims, high in ipairs { 150, 12, 5, 3, 2 } do
    it(("agree with brute force in %d dimensions, narrow and wide"):format(dims), function()
      local keys = reference.generate_random_keys(400, dims, -high, high)
      local queries = reference.generate_random_keys(dims > 3 and 12 or 270, dims, -high, high)
      for pass = 1, 2 do
        for _, options in ipairs(kernels) do
          assert.is_true(assert_neighbor_map(keys, queries, options, dims > 3):count() > 0
            or dims > 3)
        end
        assert_neighbor_map(keys, queries, { offsets = reference.generate_random_keys(30, dims, -9, 9) })
        keys[pass] = reference.generate_random_keys(1, dims, MIN, MAX)[1]
      end
    end)
  end

  it("agree with brute force for large, uneven and many-axis kernels", function()
    local keys = reference.generate_random_keys(900, 3, -7, 7)
    local queries = table.move(keys, 1, 40, 1, {})
    for _, options in ipairs { { kernel = 7 }, { kernel = 9 }, { kernel = { 1, 20, 3 } },
      { kernel = { 3, 2, 5 }, stride = { 1, 2, 3 }, dilation = { 3, 1, 2 } },
      { offsets = reference.generate_random_keys(400, 3, 0, 1) } } do
      assert_neighbor_map(keys, queries, options)
    end
    local line, plane = reference.generate_random_keys(90, 1, -99, 99),
      reference.generate_random_keys(90, 2, -9, 9)
    assert_neighbor_map(line, line, { kernel = 141 })
    assert_neighbor_map(plane, plane, { kernel = { 9, 19 } })
    assert_neighbor_map(plane, plane, {}, true)
    for _, dims in ipairs { 4, 6 } do
      local many = reference.generate_random_keys(80, dims, 0, 2)
      assert_neighbor_map(many, many, {})
    end
    local long = reference.generate_random_keys(30, 256, 0, 1)
    assert_neighbor_map(long, long,
      { offsets = { reference.generate_random_keys(1, 256, 0, 0)[1], long[2] } })
  end)

  it("give every miss of a transposed kernel, whichever queries it can reach", function()
    local keys, queries = reference.generate_random_keys(300, 3, -4, 4), {}
    -- Long segments in which a window reaches some queries, all of them, and none.
    for _, factor in ipairs { 1, 2 } do
      for _, key in ipairs(reference.generate_random_keys(2600, 3, -4, 4)) do
        queries[#queries + 1] = map_list(key, function(value) return value * factor end)
      end
    end
    for pass = 1, 2 do
      local options = { kernel = { 3, 2, 1 }, stride = 2, transpose = true }
      local map = assert_neighbor_map(keys, queries, options)
      options.base, options.out = 0, cuhash.zeros(map:shape()) + 777
      assert.is_true(cuhash.build(keys):neighbors(queries, options):equals(map - 1))
      keys[pass] = { MIN, MIN, MAX }
    end
  end)

  it("see inserted keys, write into out and count from 0", function()
    local out = cuhash.zeros { 3, 1 }
    local index = cuhash.build { 4, 4 }:insert { 5 }
    assert.equal(out, (index:neighbors({ 4 }, { out = out, base = 0 })))
    assert_same({ { -1 }, { 0 }, { 2 } }, out)
    assert_same({ { 0 }, { 0 }, { 0 } }, (cuhash.build {}:neighbors { 4 }))
    assert.same({ 3, 0 }, index:neighbors {}:shape())
  end)

  it("reject invalid kernels and results that exceed memory", function()
    local index, one = cuhash.build { { 1, 2, 3 } }, { { 1, 2, 3 } }
    for text, options in pairs {
      ["kernel: 1 to"] = { kernel = 0 },
      ["each of 3 spatial axes"] = { stride = { 1, 2 } },
      ["more than 65536 offsets"] = { kernel = 41 },
      ["beyond int32"] = { kernel = 5, dilation = MAX },
      ["3 spatial columns expected, got 2"] = { offsets = { { 1, 2 } } },
      ["one or the other"] = { offsets = one, kernel = 3 },
    } do
      assert_raises(text, index.neighbors, index, one, options)
    end
    local scattered = cuhash.random { shape = { 400000, 3 }, low = 0, high = 1 << 20, seed = 1 }
    assert_raises("out of memory", index.neighbors, index, cuhash.zeros { 5000000, 3 }, { kernel = 39 })
    assert_raises("out of memory", cuhash.dilate, scattered, { kernel = 39 })
  end)

  it("list pairs by offset and then by query", function()
    for _, width in ipairs { 1, 5, 700 } do
      local map, rows, queries, counts = reference.generate_random_keys(27, width, 0, 3), {}, {}, {}
      for k, line in ipairs(map) do
        local before = #rows
        for query, row in ipairs(line) do
          if row > 0 then rows[#rows + 1], queries[#rows + 1] = row, query end
        end
        counts[k] = #rows - before
      end
      assert_same({ rows, queries, counts }, { cuhash.pairlist(map) })
      assert_same({ rows, queries, counts }, { cuhash.pairlist(cuhash.buffer(map, { dtype = "i64" })) })
    end
    assert_same({ { 0, 4 }, { 1, 0 }, { 1, 1 } }, { cuhash.pairlist({ { -1, 0 }, { 4, -1 } }, { base = 0 }) })
    assert_same({ {}, {}, { 0, 0 } }, { cuhash.pairlist(cuhash.zeros { 2, 0 }) })
  end)

  it("dilate to the keys that would be looked up, in order", function()
    assert.equal(9, #cuhash.dilate { 0, 10, 20 })
    assert.equal(0, #cuhash.dilate {})
    assert_raises("beyond int32", cuhash.dilate, { MAX })
    local keys = reference.generate_random_keys(60, 3, -6, 6)
    for i,
      kernel in ipairs { { offsets = reference.generate_random_keys(9, 2, -2, 2) }, table.unpack(kernels) } do
      local options, targets = { batched = i % 2 == 1 }, {}
      for name, value in pairs(kernel) do options[name] = value end
      for _, key in ipairs(keys) do
        for _, offset in ipairs(list_offsets(options, options.batched and 2 or 3)) do
          targets[#targets + 1] = apply_offset(key, offset, options)
        end
      end
      assert_same(select(2, reference.build_map(targets)), cuhash.dilate(keys, options))
    end
  end)

  it("dilate in memory proportional to the result", function()
    local keys = cuhash.random { shape = { 1000, 64 }, low = 0, high = 1, seed = 1 }
    local offsets = reference.generate_random_keys(2000, 64, 0, 0)
    offsets[2000][1] = 1
    collectgarbage()
    cuhash.trim()
    assert.equal(2, #cuhash.dilate(keys, { offsets = offsets }))
    assert.is_true(cuhash.memory().peak - cuhash.memory().used < 1000 * 2000 * 64 * 4 / 8)
  end)

  it("label components as a flood fill does", function()
    for dims, high in ipairs { 300, 16, 6, 3 } do
      local keys = reference.generate_random_keys(400, dims, -high, high)
      for connectivity, steps in pairs { face = 1, edge = 2, corner = 9 } do
        local options = { connectivity = connectivity, batched = dims == 4 }
        assert_same(label_components(keys, steps, dims == 4), { cuhash.components(keys, options) })
      end
    end
    assert_same({ {}, 0 }, { cuhash.components {} })
    assert_same({ { 1, 2 }, 2 }, { cuhash.components { MIN, MAX } })
    assert_raises("use \"face\"", cuhash.components, cuhash.zeros { 1, 30 })
  end)

  it("label a long chain as one component, in any order", function()
    local cells = {}
    for i = 1, 200000 do cells[i] = -i end
    local shuffled = cuhash.random { shape = 400000, low = 1, high = 200001, seed = 1 }
    local chain = cuhash.buffer(cells)
    for _, keys in ipairs { chain, -chain, cuhash.concat { chain:gather(shuffled), chain } } do
      local labels, count = cuhash.components(keys)
      assert.same({ 1, #keys }, { count, labels:sum() })
    end
  end)
end)
