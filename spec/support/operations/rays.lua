return function(cuhash)
  local origin, targets = cuhash.buffer { 0.5, 0.5, 0.5 }, cuhash.buffer { { 90, 0, 0 }, { 0, 300, 0 } }

  return {
    cast_rays = function()
      local index <close> = cuhash.build { { 90, 0, 0 }, { 5, 5, 5 } }
      local first_sum = index:cast_rays(origin, targets):sum()
      index:insert { { 0, 300, 0 } }
      return first_sum + index:cast_rays(origin, targets):sum()
    end,
    traverse_rays = function() return cuhash.traverse_rays(origin, targets, 1):sum() end,
  }
end
