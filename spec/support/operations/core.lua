-- One small call of each operation on buffers, tables and voxels.
return function(cuhash)
  local MAX = (1 << 31) - 1
  local keys = cuhash.random { shape = { 60, 3 }, low = 0, high = 5, seed = 1 }
  local large_keys = cuhash.random { shape = { 21000, 3 }, low = 0, high = 40, seed = 1 }
  local wide = cuhash.concat { keys, { { MAX, MAX, MAX }, { -MAX, -MAX, -MAX } } }
  local points = cuhash.concat { keys / 2, { { 0 / 0, 0, 0 } } }
  local index, groups = cuhash.build(keys), cuhash.unique(keys)

  return {
    buffer = function() return cuhash.buffer({ { 1, 2.5 } }, { dtype = "f16" })[1][2] end,
    bytes = function() return cuhash.buffer("abcd", { dtype = "u8" }):reshape { 2, 2 }:bytes() end,
    zeros = function() return #cuhash.zeros(9):to "cpu":astype "f32":slice(2, 4):totable() end,
    random = function() return cuhash.random { shape = 9, low = 0, high = 9, seed = 1 }:sum() end,
    wrap = function()
      return cuhash.wrap(keys:pointer(), { dtype = "i32", shape = 3, device = keys:device() })[2]
    end,
    columns = function() return cuhash.concat({ keys:columns { 2 }, keys / 2 }, { axis = 2 }):sum() end,
    gather = function() return keys:gather({ 3, 0 }, { fill = 7 }):filter { 1, 1 }:sum() end,
    arithmetic = function() return ((keys + { 1, 2, 3 }) * (1 << 40)):gt(1 << 42):count() end,
    bounds = function() return select(2, keys:bounds())[1] .. tostring(keys:equals(points)) end,
    build = function() return cuhash.build(large_keys):query(keys):sum() end,
    wide = function() return cuhash.build(wide):insert(keys):keys():sum() end,
    ["many axes"] = function() return #cuhash.build(cuhash.concat({ keys, keys }, { axis = 2 })) end,
    empty = function() return cuhash.build {}:insert { 4, 5 }:insert { 6 }:find(6) end,
    copy = function() return tostring(index:to "cpu") .. index:stats().bytes end,
    contains = function() return index:contains { { 1, 2, 3 } }:count() end,
    check = function() return tostring(cuhash.check(keys, keys, index:query(keys))) end,
    quantize = function() return cuhash.quantize(keys, { 1, 2, 3 }):sum() end,
    voxelize = function()
      return cuhash.voxelize(points, 1, { batch = cuhash.zeros(#points) }).inverse:sum()
    end,
    ["voxelize finite floats"] = function() return cuhash.voxelize(keys / 2, 1).counts:sum() end,
    coarsen = function() return cuhash.coarsen(keys, 2).first:sum() end,
    reduce = function()
      return groups:reduce(keys, "mean"):sum() + groups:reduce(keys:astype "i64", "sum"):sum()
        + groups:reduce(keys, "first"):sum() + groups:reduce(keys, "max"):sum()
    end,
    neighbors = function() return cuhash.pairlist((index:neighbors(keys))):sum() end,
    sets = function() return #cuhash.difference(cuhash.union(keys, keys + 1), keys) end,
    dilate = function() return #cuhash.dilate(keys, { stride = 2, transpose = true }) end,
    components = function() return select(2, cuhash.components(keys, { connectivity = "face" })) end,
  }
end
