-- Edits of tables and maps. Each one that fails must leave its table or map unchanged.
return function(cuhash, directory)
  local MAX = (1 << 31) - 1
  local keys = cuhash.random { shape = { 120, 3 }, low = 0, high = 12, seed = 1 }
  local old_keys, outlying_keys = keys:slice(1, 40), cuhash.concat { keys + 12, { { MAX, -MAX, MAX } } }

  local function create_map()
    local map = cuhash.create_map { dims = 3, fields = { count = "i32", sum = { "f64", 3 } }, size = 2 }
    return map:set_values(old_keys, { count = 1, sum = old_keys }):erase_keys(old_keys:slice(1, 5))
  end

  -- Allocations may keep failing, so the state is read by calls that need none on the CPU.
  local function get_checksum(index)
    local checksum = #index
    if index:device() ~= "cpu" then return checksum end
    for i = 0, 12 * 12 * 12 - 1, 5 do
      local x, y, z = i % 12, i // 12 % 12, i // 144
      local count = index.get_value and index:get_value("count", x, y, z)
      checksum = checksum * 31 + (index:find(x, y, z) or 0) + (count or 0) * 1000
    end
    return checksum
  end

  local function edit(index, method, ...)
    local checksum = get_checksum(index)
    local ok, message = pcall(index[method], index, ...)
    if not ok and message:find "out of memory" and get_checksum(index) ~= checksum then
      error "a failed edit changed the keys or values"
    end
    if not ok then error(message, 0) end
    return select(2, index:keys()):sum()
  end

  return {
    ["table:insert"] = function() return edit(cuhash.build(old_keys), "insert", keys) end,
    ["table:insert with a refit"] = function()
      return edit(cuhash.build(old_keys), "insert", outlying_keys)
    end,
    ["table:erase_keys"] = function() return edit(cuhash.build(outlying_keys), "erase_keys", keys + 12) end,
    ["map:set_values"] = function()
      return edit(create_map(), "set_values", keys, { count = 1, sum = keys }, { op = "add" })
    end,
    ["map:erase_keys"] = function() return edit(create_map(), "erase_keys", keys) end,
    ["map:clear"] = function() return edit(create_map(), "clear") end,
    ["map:set_value"] = function()
      local map = create_map():set_value("sum", { 1, 2, 3 }, MAX, 0, 0)
      return map:get_value("sum", MAX, 0, 0)[2] .. tostring(map:erase_key(MAX, 0, 0))
    end,
    ["map:get_values"] = function()
      local map = create_map()
      return map:get_values(keys, { fill = 1 }).sum:sum() + map:gather_field("count", { 1, 9 }):sum()
        + map:stats().size[1] .. tostring(map)
    end,
    ["map:save, open and to"] = function()
      assert(create_map():save(directory .. "/map.bpk"))
      return select(2, assert(cuhash.open(directory .. "/map.bpk")):to "cpu":get_items()).sum:sum()
    end,
  }
end
