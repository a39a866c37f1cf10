-- Slab tests of a ray against single cells, as the reference for the ray specs.
local rays = {}

-- The parameter at which `origin + t * direction` first lies in the half-open unit cell `key`, or nil.
-- The other results are whether the ray is in the cell only after that parameter, and the face's axis.
function rays.intersect_cell(origin, direction, key)
  local entry, is_entry_open, entry_axis, exit, is_exit_open = 0, false, nil, math.huge, true
  for axis, coordinate in ipairs(key) do
    local position, speed = origin[axis], direction[axis]
    if speed == 0 then
      if position // 1 ~= coordinate then return nil end
    else
      local near, far = (coordinate - position) / speed, (coordinate + 1 - position) / speed
      if speed < 0 then near, far = far, near end
      if near > entry or near == entry and speed < 0 and not is_entry_open then
        entry, is_entry_open, entry_axis = near, speed < 0, axis
      end
      if far < exit or far == exit and speed > 0 then exit, is_exit_open = far, speed > 0 end
    end
  end
  if entry < exit or entry == exit and not is_entry_open and not is_exit_open then
    return entry, is_entry_open, entry_axis
  end
end

-- The keys that the ray enters, in order, as records of `index`, `entry` and `axis`.
function rays.list_hits(origin, direction, keys)
  local hits = {}
  for index, key in ipairs(keys) do
    local entry, is_open, axis = rays.intersect_cell(origin, direction, key)
    if entry then hits[#hits + 1] = { index = index, entry = entry, is_open = is_open, axis = axis } end
  end
  table.sort(hits, function(a, b)
    return a.entry < b.entry or a.entry == b.entry and b.is_open and not a.is_open
  end)
  return hits
end

return rays
