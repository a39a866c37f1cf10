return function(cuhash, directory)
  local keys = { { 1, 2 }, { 1, 2 }, { -300, 4 } }

  local function create_pack()
    local pack = cuhash.pack.new():set("key", "text"):add("flags", { true, false })
    return pack:add("ids", cuhash.buffer { 1, 2, 3 }, { id = 7 }):add("index", cuhash.build(keys))
  end

  return {
    ["restore"] = function() return cuhash.restore({ 5, 8 }, { 2, 4 }, 9):find(8) end,
    ["pack:bytes"] = function() return create_pack():bytes() end,
    ["pack:get"] = function()
      local pack = create_pack()
      return pack:get("ids"):sum() + pack:get("index"):find(-300, 4)
    end,
    ["pack.parse"] = function()
      local pack = assert(cuhash.pack.parse(create_pack():bytes()))
      return table.concat(pack:names()) .. pack:tables()[1] .. pack:metadata().key .. pack:id "ids"
        .. pack:info("ids").dtype .. pack:get("ids"):sum() .. tostring(pack)
    end,
    ["pack:save and pack.open"] = function()
      assert(create_pack():save(directory .. "/pack.bpk"))
      return assert(cuhash.pack.open(directory .. "/pack.bpk")):set("key", "other"):bytes()
    end,
    ["grid"] = function()
      local pack = cuhash.pack.new():add("index", cuhash.build(keys, { size = { 1, 2 } }):to "cpu")
      return assert(cuhash.pack.parse(pack:bytes())):get("index"):stats().size[2]
    end,
    ["table:save and open"] = function()
      assert(cuhash.build(keys):save(directory .. "/table.bpk"))
      return assert(cuhash.open(directory .. "/table.bpk")):query(keys):sum()
    end,
  }
end
