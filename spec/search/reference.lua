-- Point search by brute force, and seeded clouds to compare it on.
local cuhash = require "cuhash"

local reference = {}

local function round_f32(value) return (string.unpack("f", string.pack("f", value))) end

local function measure_distance(a, b, is_f32)
  local sum = 0
  for axis = 1, #a do
    local offset = a[axis] - b[axis]
    if is_f32 then
      offset = round_f32(offset)
      sum = round_f32(sum + round_f32(offset * offset))
    else
      sum = sum + offset * offset
    end
  end
  return is_f32 and round_f32(math.sqrt(sum)) or math.sqrt(sum)
end

local function is_finite(point)
  for _, value in ipairs(point) do
    if value - value ~= 0 then return false end
  end
  return true
end

local function precedes(a, b)
  return a.distance < b.distance or a.distance == b.distance and a.row < b.row
end

-- For each query, every point that it can find, as {row, distance} by distance and then row.
function reference.sort_neighbors(points, queries, point_batch, query_batch)
  local is_f32 = points:dtype() == "f32" and queries:dtype() == "f32"
  local point_list, lists = points:astype "f64":totable(), {}
  point_batch, query_batch = point_batch and point_batch:totable(), query_batch and query_batch:totable()
  for index, query in ipairs(queries:astype "f64":totable()) do
    local list = {}
    for row, point in ipairs(is_finite(query) and point_list or {}) do
      if is_finite(point) and (not point_batch or point_batch[row] == query_batch[index]) then
        list[#list + 1] = { row = row, distance = measure_distance(point, query, is_f32) }
      end
    end
    table.sort(list, precedes)
    lists[index] = list
  end
  return lists
end

function reference.find_nearest(lists, k, radius)
  local rows, distances = {}, {}
  for index, list in ipairs(lists) do
    rows[index], distances[index] = {}, {}
    for i = 1, k do
      local neighbor = list[i] and list[i].distance <= (radius or math.huge) and list[i]
      rows[index][i] = neighbor and neighbor.row or 0
      distances[index][i] = neighbor and neighbor.distance or math.huge
    end
  end
  return rows, distances
end

-- Each query's rows, by distance.
function reference.find_within(lists, radius)
  local groups = {}
  for index, list in ipairs(lists) do
    local rows = {}
    for i, neighbor in ipairs(list) do
      if neighbor.distance > radius then break end
      rows[i] = neighbor.row
    end
    groups[index] = rows
  end
  return groups
end

function reference.cluster_points(lists, radius, min_points)
  local groups, seeds = reference.find_within(lists, radius), {}
  local function is_core(row) return #groups[row] >= min_points end
  for seed = 1, #groups do
    local stack = { is_core(seed) and not seeds[seed] and seed or nil }
    while #stack > 0 do
      for _, row in ipairs(groups[table.remove(stack)]) do
        if is_core(row) and not seeds[row] then seeds[row], stack[#stack + 1] = seed, row end
      end
    end
  end
  local labels, seed_labels, count = {}, {}, 0
  for row, neighbors in ipairs(groups) do
    labels[row] = 0
    for _, neighbor in ipairs(neighbors) do
      local seed = seeds[neighbor]
      if seed then
        if not seed_labels[seed] then count, seed_labels[seed] = count + 1, count + 1 end
        labels[row] = seed_labels[seed]
        break
      end
    end
  end
  return labels, count
end

local function generate_uniform(count, dims, seed)
  return cuhash.random { shape = { count, dims }, low = 0, high = 1, seed = seed, dtype = "f64" }
end

-- Each `generate(count, seed)` gives f64 points, mostly within a unit cube.
reference.clouds = {
  { name = "uniform points", generate = function(count, seed) return generate_uniform(count, 3, seed) end },
  { name = "2-D points", generate = function(count, seed) return generate_uniform(count, 2, seed) end },
  {
    name = "a lattice with ties and repeats",
    generate = function(count, seed)
      return cuhash.random { shape = { count, 3 }, low = 0, high = 8, seed = seed } * 0.1
    end,
  },
  {
    name = "dense clusters, outliers and points that are not finite",
    generate = function(count, seed)
      local part = count // 4
      return cuhash.concat {
        { { 0 / 0, 0, 0 }, { 1e15, 0, 0 }, { 0, -1 / 0, 0 } },
        generate_uniform(part, 3, seed) * 1e-5,
        generate_uniform(part, 3, seed) * 0 + 0.5,
        generate_uniform(count - 2 * part - 3, 3, seed + 1),
      }
    end,
  },
  {
    name = "map coordinates",
    generate = function(count, seed) return generate_uniform(count, 3, seed) + { 500000, 5000000, 100 } end,
  },
}

return reference
