---@meta _

---@class cuhash
local cuhash = {}

---Returns every cell that a triangle touches and, with `solid`, the cells that those enclose.
---@param vertices cuhash.Values V x 3
---@param faces cuhash.Values F x 3 rows of `vertices`
---@param size cuhash.PerAxis
---@param options? {origin?: cuhash.PerAxis, solid?: boolean, device?: cuhash.Device}
---@return cuhash.Buffer coords
function cuhash.voxelize_mesh(vertices, faces, size, options) end

---Returns the exposed faces of voxels as outward triangles, and each triangle's row of `coords`.
---@param coords cuhash.Values N x 3
---@param options? {device?: cuhash.Device}
---@return cuhash.Buffer vertices
---@return cuhash.Buffer faces
---@return cuhash.Buffer rows
function cuhash.extract_faces(coords, options) end

---Runs marching cubes over each cube whose eight corners are among `coords`. Faces point toward
---higher values, and `level` defaults to 0.
---@param coords cuhash.Values N x 3
---@param values cuhash.Values one number for each row
---@param options? {level?: number, device?: cuhash.Device}
---@return cuhash.Buffer vertices
---@return cuhash.Buffer faces
function cuhash.extract_isosurface(coords, values, options) end
