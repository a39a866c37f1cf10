-- The geometry section's mesh tables, on one CPU thread, against Open3D and scikit-image if
-- $CUHASH_PYTHON has them.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local measure = require "benchmark.measure"
local shapes = require "shapes"
local util = require "benchmark.util"

-- Open3D and solids are timed up to this resolution.
local MAX_DENSE_RESOLUTION = 256

---The radius of a sphere that spans `resolution` cells, and passes through no grid point.
---@param resolution integer
---@return number
local function get_radius(resolution) return resolution / 2 - 0.3 end

---The peer's time as a multiple of `seconds`, or "-" on a GPU or if Python lacks the peer.
---@param settings benchmark.Settings
---@param seconds number
---@param expected_count integer the result count, which the peer's must be within 1% of
---@param ... string the arguments of peers/meshes.py
---@return string
local function compare_with_peer(settings, seconds, expected_count, ...)
  if cuhash.device() ~= "cpu" then return "-" end
  local arguments = { settings.source_directory .. "/scripts/benchmark/peers/meshes.py", ... }
  for i, argument in ipairs(arguments) do arguments[i] = util.quote_argument(argument) end
  local pipe <close> = assert(io.popen(("OMP_NUM_THREADS=1 %s %s 2>/dev/null"):format(
    os.getenv "CUHASH_PYTHON" or "python3", table.concat(arguments, " "))))
  local peer_seconds, count = pipe:read("n", "n")
  if not count then return "-" end
  assert(math.abs(count / expected_count - 1) < 0.01,
    ("%s returned %d results, but cuhash %d"):format((...), count, expected_count))
  return format.ratio(peer_seconds / seconds)
end

---@param settings benchmark.Settings
---@param seconds number
---@param cell_count integer
---@param vertices cuhash.Buffer
---@param faces cuhash.Buffer
---@return string
local function compare_with_open3d(settings, seconds, cell_count, vertices, faces)
  local vertices_path = settings.build_directory .. "/vertices.npy"
  local faces_path = settings.build_directory .. "/faces.npy"
  local _ <close> = util.defer(function()
    os.remove(vertices_path)
    os.remove(faces_path)
  end)
  assert(vertices:save(vertices_path))
  assert(faces:save(faces_path))
  return compare_with_peer(settings, seconds, cell_count, "open3d", vertices_path, faces_path)
end

---@param vertices cuhash.Buffer
---@param faces cuhash.Buffer
---@param radius number
---@param surface_count integer
---@return string
local function time_solid(vertices, faces, radius, surface_count)
  local seconds, solid <close> = measure.seconds(function()
    return cuhash.voxelize_mesh(vertices, faces, 1, { solid = true })
  end)
  assert(math.abs((#solid - surface_count / 2) / (4 / 3 * math.pi * radius ^ 3) - 1) < 0.02,
    "the solid's volume differs from the sphere's")
  return format.time(seconds)
end

---@param settings benchmark.Settings
local function time_voxelize_mesh(settings)
  local print_row = format.start_table("Voxelising a sphere's mesh on " .. cuhash.device(),
    "Grid  ", "Triangles", "Voxels ", "Time    ", "vs Open3D", "Peak MB", "Solid   ")
  for _, case in ipairs { { 32, 20 }, { 256, 20 }, { 256, 70 }, { 256, 250 }, { 4096, 250 } } do
    local resolution, radius = case[1], get_radius(case[1])
    -- A sphere touches about 1.5 cells per unit of area.
    local expected_count = 1.5 * 4 * math.pi * radius ^ 2
    if expected_count <= settings.max_row_count then
      local vertices <close>, faces = shapes.create_sphere(radius, case[2])
      local function voxelize_surface() return cuhash.voxelize_mesh(vertices, faces, 1) end
      collectgarbage()
      cuhash.trim()
      local initial_bytes = cuhash.memory().used
      local seconds, cells <close> = measure.seconds(voxelize_surface)
      local peak_bytes = cuhash.memory().peak - initial_bytes
      assert(math.abs(#cells / expected_count - 1) < 0.03, "the voxel count differs from the sphere's")
      local is_small = resolution <= MAX_DENSE_RESOLUTION
      print_row(resolution .. "^3", format.count(#faces), format.count(#cells), format.time(seconds),
        is_small and compare_with_open3d(settings, seconds, #cells, vertices, faces) or "-",
        ("%.1f"):format(peak_bytes / 1e6), is_small and time_solid(vertices, faces, radius, #cells) or "-")
    end
  end
end

---@param settings benchmark.Settings
local function time_extraction(settings)
  local print_row = format.start_table("Meshing a band of cells around a sphere on " .. cuhash.device(),
    "Grid  ", "Cells  ", "Triangles", "Isosurface", "vs scikit-image", "Voxel faces")
  for _, resolution in ipairs { 32, 128, 512 } do
    if 6 * math.pi * resolution ^ 2 <= settings.max_row_count then
      local radius = get_radius(resolution)
      local coords <close>, distances = shapes.create_sphere_field(radius)
      local seconds, vertices <close> = measure.seconds(function()
        return cuhash.extract_isosurface(coords, distances)
      end)
      local face_count = #select(2, cuhash.extract_isosurface(coords, distances))
      local min, max = ((vertices * vertices):sum { axis = 2 }:sqrt() - radius):bounds()
      assert(min[1] > -0.02 and max[1] < 0.02, "a vertex is not on the sphere")
      assert(#vertices - face_count / 2 == 2, "the isosurface is not a closed sphere")
      local face_seconds, corners <close> = measure.seconds(function()
        return cuhash.extract_faces(coords)
      end)
      assert(#corners - #select(2, cuhash.extract_faces(coords)) / 2 == 4,
        "the faces are not two closed spheres")
      print_row(resolution .. "^3", format.count(#coords), format.count(face_count), format.time(seconds),
        compare_with_peer(settings, seconds, face_count, "skimage", tostring(radius)),
        format.time(face_seconds))
    end
  end
end

---@param settings benchmark.Settings
return function(settings)
  for _, device in ipairs(settings.devices) do
    cuhash.device(device)
    measure.with_threads(1, function()
      time_voxelize_mesh(settings)
      time_extraction(settings)
    end)
  end
end
