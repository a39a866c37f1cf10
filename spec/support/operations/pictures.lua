return function(cuhash, directory)
  local cells = { { 0, 0, 0 }, { 1, 0, 0 }, { 0, 1, 2 } }
  return {
    ["render"] = function()
      assert(cuhash.render(cells, directory .. "/cells.png", { width = 16 }))
      local file <close> = assert(io.open(directory .. "/cells.png", "rb"))
      return file:read "a"
    end,
    ["sketch"] = function()
      return cuhash.sketch(cuhash.buffer(cells) / 2, { color = { 1, 2, 1 }, columns = 8 })
    end,
  }
end
