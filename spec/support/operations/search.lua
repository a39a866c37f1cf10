-- One small call of each operation of point search.
return function(cuhash)
  local points = cuhash.random { shape = { 70, 3 }, low = 0, high = 1, seed = 1, dtype = "f32" }
  points = cuhash.concat { points, cuhash.buffer({ { 1e6, 0, 0 } }, { dtype = "f32" }) }
  local batch = cuhash.random { shape = #points, low = 0, high = 2, seed = 2 }
  local tree = cuhash.build_tree(points)

  return {
    build_tree = function() return cuhash.build_tree(points, { batch = batch }):stats().bytes end,
    find_nearest = function() return tree:find_nearest(points, { k = 2 }):sum() end,
    find_within = function() return tree:find_within({ { 0, 0, 0 } }, 0.5):sum() end,
    count_within = function() return tree:count_within(nil, 0.3):sum() end,
    estimate_normals = function() return cuhash.estimate_normals(points:slice(1, 9)):sum() end,
    cluster_points = function()
      return cuhash.cluster_points(points:slice(1, 20), 0.3, { min_points = 2 }):sum()
    end,
  }
end
