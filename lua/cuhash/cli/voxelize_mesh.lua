-- The options --mesh and --solid of the command voxelize.
local box = require "cuhash.cli.box"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local files = require "cuhash.cli.files"
local grid = require "cuhash.cli.grid"

local voxelize_mesh = {}

---Loads all inputs as one mesh, so that --solid fills what they enclose together.
---@param args table
---@return cuhash.Buffer vertices
---@return cuhash.Buffer faces
local function load_meshes(args)
  local vertex_parts, face_parts, vertex_count = {}, {}, 0
  for i, path in ipairs(args.file) do
    local vertices, _, _, faces = files.load_mesh(path, args)
    if #faces == 0 then error(path .. ": it has no faces; omit --mesh and --solid to voxelise points", 0) end
    if #args.file == 1 then return vertices, faces end
    vertex_parts[i], face_parts[i] = vertices:astype "f64", faces + vertex_count
    vertex_count = vertex_count + #vertices
  end
  return cuhash.concat(vertex_parts), cuhash.concat(face_parts)
end

---@param args table
function voxelize_mesh.run(args)
  local point_option = args.keep == "first" and "--keep first" or args.merge[1] and "--merge"
    or args.fields and "--fields" or args.columns and "--columns"
  if point_option then
    console.raise_usage_error(point_option .. " cannot be combined with --mesh or --solid")
  end
  local vertices, faces = load_meshes(args)
  console.set_progress "voxelising the triangles"
  local coords = files.call_with_path(table.concat(args.file, ", "), cuhash.voxelize_mesh, vertices, faces,
    args.size, { origin = args.origin, solid = args.solid })
  local values = coords
  if args.box or args.output and not args.coords then
    local centers = grid.compute_positions(coords:astype "f64" + 0.5, args)
    local cropped_centers, cropped = box.crop(centers, { coords = coords }, args.box)
    values = args.coords and cropped.coords or cropped_centers
  end
  if args.output then files.save(args.output, values) end
  console.print_line(("%s from %s%s"):format(console.format_count(#values, "voxel"),
    console.format_count(#faces, "triangle"),
    args.box and (", %s outside the box"):format(console.format_count(#coords - #values, "voxel")) or ""))
end

return voxelize_mesh
