-- A generated LiDAR-like scene, 40 m a side: rolling ground, houses, a tower and trees.
local cuhash = require "cuhash"

local random, sin, cos, pi = math.random, math.sin, math.cos, math.pi

---@alias scene.Surface fun(): number, number, number samples a random point

---@return number
local function get_ground_height(x, y) return 0.9 * sin(x / 6) * cos(y / 7) + 0.04 * x end

---@return number, number, number
local function sample_ground()
  local x, y = 40 * random(), 40 * random()
  return x, y, get_ground_height(x, y)
end

---@return scene.Surface
local function make_house(x, y, length, width, height)
  local base_z = get_ground_height(x + length / 2, y + width / 2) - 0.5
  return function()
    local face, u, v = random(6), random(), random()
    if face <= 2 then return x + length * u, y + width * (face - 1), base_z + height * v end
    local roof = height + width * (0.5 - math.abs(u - 0.5)) * 0.9
    if face <= 4 then return x + length * v, y + width * u, base_z + roof end
    return x + length * (face - 5), y + width * u, base_z + roof * v
  end
end

---@return scene.Surface
local function make_tower(x, y, radius, height)
  return function()
    local angle, z = 2 * pi * random(), (height + 2 * radius) * random()
    local distance = z < height and radius or 1.25 * (radius - (z - height) / 2)
    return x + distance * cos(angle), y + distance * sin(angle), get_ground_height(x, y) - 0.5 + z
  end
end

---@return scene.Surface
local function make_tree(x, y, radius)
  return function()
    local angle, up, base_z = 2 * pi * random(), 2 * random() - 1, get_ground_height(x, y)
    if random(10) == 1 then
      return x + 0.2 * cos(angle), y + 0.2 * sin(angle), base_z + radius * (up + 1) / 1.8
    end
    local distance = radius * math.sqrt(1 - up * up) * (1 + 0.08 * sin(5 * angle + 4 * up))
    return x + distance * cos(angle), y + distance * sin(angle), base_z + radius * (2 + up)
  end
end

-- Each surface with its fraction of the points.
---@type {[1]: scene.Surface, [2]: number}[]
local surfaces = {
  { sample_ground, 0.55 },
  { make_house(5, 6, 11, 6, 4), 0.1 },
  { make_house(24, 25, 10, 7, 5), 0.11 },
  { make_tower(11, 28, 2.2, 10), 0.08 },
  { make_tree(24, 7, 2.4), 0.04 },
  { make_tree(33, 6, 1.8), 0.03 },
  { make_tree(31, 15, 2.1), 0.035 },
  { make_tree(19, 19, 1.6), 0.025 },
  { make_tree(4, 19, 1.9), 0.03 },
}

---About `count` points in metres, as N x 3 f32. The same seed gives the same scan.
---@param count? integer
---@param seed? integer
---@return cuhash.Buffer
return function(count, seed)
  math.randomseed(seed or 1)
  local values = {}
  for _, surface in ipairs(surfaces) do
    for _ = 1, math.floor(surface[2] * (count or 400000) + 0.5) do
      local last = #values
      values[last + 1], values[last + 2], values[last + 3] = surface[1]()
    end
  end
  return cuhash.buffer(values, { dtype = "f32", shape = { #values // 3, 3 } })
end
