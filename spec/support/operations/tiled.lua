return function(cuhash, directory)
  local path = directory .. "/operations.tiles"
  local function generate_keys()
    return cuhash.random { shape = { 260, 3 }, low = 0, high = 12, seed = 1 }
  end
  local function write_table()
    local writer <close> = assert(cuhash.tiled.create(path, { memory = "64KB", size = { 1, 2, 3 } }))
    writer:append(generate_keys())
    writer:append({ { -2, -2, -2 } }, { rows = { 300 } })
    writer:skip(1 << 40)
    local last_row = writer:append { { -1, -1, -1 } }
    assert(writer:finish())
    return last_row
  end
  local function with_open_table(action)
    return function()
      local tiled <close> = assert(cuhash.tiled.open(path, { memory = "16KB" }))
      return action(tiled)
    end
  end
  write_table()
  return {
    ["tiled write"] = function() return write_table() + with_open_table(function(t) return #t end)() end,
    ["tiled query"] = with_open_table(function(t) return t:query(generate_keys()):sum() end),
    ["tiled contains"] = with_open_table(function(t) return t:contains(generate_keys() + 1):count() end),
    ["tiled find"] = with_open_table(function(t) return t:find(-1, -1, -1) end),
    ["tiled neighbors"] = with_open_table(function(t) return t:neighbors(generate_keys()):sum() end),
    ["tiled chunks"] = with_open_table(function(t)
      local sum = 0
      for coords, rows in t:chunks() do sum = sum + coords:sum() + rows:sum() end
      return sum .. tostring(t) .. t:stats().tiles
    end),
  }
end
