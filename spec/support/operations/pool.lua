return function(cuhash)
  return {
    ["pool"] = function()
      local pool <close> = cuhash.pool { "a", "b" }
      pool:get(5)
      pool:steal(5, 9)
      return pool:get(7) .. pool:get(9)
    end,
  }
end
