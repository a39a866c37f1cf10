return function(cuhash, directory)
  local bins, nan = cuhash.bins, 0 / 0
  local values = { { 1, nan }, { 2, nan }, { nan, 5 }, { 3, nan } }
  local function create_page() return bins.cuts { { 0, 2, 3, 6 }, { 0, 10 } }:bin(values) end

  local function round_trip_file(format)
    local path = directory .. "/pages." .. format
    assert(bins.save(path, { create_page(), create_page() }, { format = format }))
    local file <close> = assert(bins.open(path, { resident = 1 }))
    return assert(file:page(1)):bytes() .. assert(file:page(2)):bytes()
  end

  return {
    ["bins.fit"] = function() return table.concat(bins.fit(values):totable()[1], " ") end,
    ["cuts:bin"] = function() return create_page():coords():bytes() end,
    ["cuts:page"] = function() return create_page():cuts():page { { 3, 1 }, { 1, 1 } }:hits():bytes() end,
    ["page:column"] = function() return select(2, create_page():column(1)):bytes() end,
    ["bins.parse"] = function() return assert(bins.parse(create_page():bytes())):coords():bytes() end,
    ["raw pages"] = function() return round_trip_file "raw" end,
    ["zstd pages"] = function() return round_trip_file "zstd" end,
    ["bins.register"] = function()
      if not table.concat(bins.formats(), " "):find "reversed" then
        bins.register("reversed", {
          write = function(input) return input:bytes():reverse() end,
          read = function(bytes) return bins.parse(bytes:reverse()) end,
        })
      end
      return round_trip_file "reversed"
    end,
  }
end
