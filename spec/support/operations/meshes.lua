return function(cuhash)
  local vertices = cuhash.buffer { { 0, 0, 0 }, { 15, 0, 0 }, { 0, 15, 0 }, { 0, 0, 15 } }
  local faces = cuhash.buffer { { 1, 3, 2 }, { 1, 2, 4 }, { 1, 4, 3 }, { 2, 3, 4 } }
  local cube = cuhash.dilate { { 0, 0, 0 } }
  local values = cube:sum { axis = 2 }

  return {
    voxelize_mesh = function() return cuhash.voxelize_mesh(vertices, faces, 1, { solid = true }):sum() end,
    extract_faces = function() return select(2, cuhash.extract_faces(cube)):sum() end,
    extract_isosurface = function() return select(2, cuhash.extract_isosurface(cube, values)):sum() end,
  }
end
