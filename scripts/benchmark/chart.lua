-- Draws the ratios of the benchmark's `tables` section, read from standard input, as an SVG chart.
-- Usage: scripts/bench tables --device cpu | lua5.4 scripts/benchmark/chart.lua > docs/tables.svg
local LEFT, TOP, LINE_HEIGHT, PIXELS_PER_OCTAVE, MIN_LOG2, MAX_LOG2 = 210, 56, 22, 110, -1, 4
local series = { { name = "build", color = "#d9730d" }, { name = "query", color = "#1f6fd0" } }

local title, cases = "", {}
for line in io.lines() do
  title = line:match "^## (.*)" or title
  local keys, rows, build, query =
    line:match "^| (.-) *| (%d.-) *|[^|]*| ([%d.]+)x[^|]*|[^|]*|[^|]*|[^|]*| ([%d.]+)x"
  if keys then cases[#cases + 1] = { name = keys .. ", " .. rows, build = build, query = query } end
end

---@param ratio number
---@return number
local function get_x(ratio) return LEFT + (math.log(ratio, 2) - MIN_LOG2) * PIXELS_PER_OCTAVE end

---@param template string
local function print_formatted(template, ...) print(template:format(...)) end

local bottom, width = TOP + #cases * LINE_HEIGHT, get_x(2 ^ MAX_LOG2) + 30
print_formatted('<svg xmlns="http://www.w3.org/2000/svg" width="%g" height="%d" font-family="sans-serif" '
  .. 'font-size="12">', width, bottom + 30)
print_formatted '<rect width="100%%" height="100%%" fill="white"/>'
print_formatted('<text x="12" y="22" font-size="15">%s: speed over the fastest baseline</text>', title)
for i, entry in ipairs(series) do
  print_formatted('<text x="%g" y="22" fill="%s">■ %s</text>', width - 200 + 60 * i, entry.color, entry.name)
end
for power = MIN_LOG2, MAX_LOG2 do
  local x = get_x(2 ^ power)
  print_formatted('<path d="M%g %dV%d" stroke="%s"/>', x, TOP - 8, bottom, power == 0 and "black" or "#ddd")
  print_formatted('<text x="%g" y="%d" text-anchor="middle">%gx</text>', x, bottom + 18, 2 ^ power)
end
for row, case in ipairs(cases) do
  local y = TOP + (row - 1) * LINE_HEIGHT
  print_formatted('<text x="%d" y="%d" text-anchor="end">%s</text>', LEFT - 24, y + 12, case.name)
  for i, entry in ipairs(series) do
    print_formatted('<path d="M%g %dH%.1f" stroke="%s" stroke-width="8"/>', get_x(1), y - 4 + 8 * i,
      get_x(tonumber(case[entry.name]) or 1), entry.color)
  end
end
print_formatted "</svg>"
