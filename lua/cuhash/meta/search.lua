---@meta _

---@class cuhash
local cuhash = {}

---Finds the exact neighbours of queries among points. `#tree` is the number of points.
---@class cuhash.Tree
---@operator len: integer
local Tree = {}

---Builds a search tree of N x 2 or N x 3 points. With `batch`, an integer per point, each query
---searches only its own batch.
---@param points cuhash.Values
---@param options? {batch?: cuhash.Values, device?: cuhash.Device}
---@return cuhash.Tree
function cuhash.build_tree(points, options) end

---Returns each query's `k` nearest points, by distance and then row. A missing neighbour is row 0
---at infinity. Without `queries`, the tree's own points are the queries.
---@param queries? cuhash.Values
---@param options? {k?: integer, radius?: number, batch?: cuhash.Values, base?: integer}
---@return cuhash.Buffer rows
---@return cuhash.Buffer distances
function Tree:find_nearest(queries, options) end

---Returns every pair of a point and a query within `radius`, grouped by query, and each query's
---count. With nil `queries`, the tree's own points are the queries.
---@param queries cuhash.Values?
---@param radius number
---@param options? {batch?: cuhash.Values, base?: integer}
---@return cuhash.Buffer rows
---@return cuhash.Buffer queries
---@return cuhash.Buffer counts
function Tree:find_within(queries, radius, options) end

---Returns the number of points within `radius` of each query.
---@param queries cuhash.Values?
---@param radius number
---@param options? {batch?: cuhash.Values}
---@return cuhash.Buffer
function Tree:count_within(queries, radius, options) end

---Returns the device that stores the tree.
---@return cuhash.Device
function Tree:device() end

---Returns the tree's size and type.
---@return {rows: integer, dims: integer, bytes: integer, dtype: string, batched: boolean}
function Tree:stats() end

---Frees the memory now.
function Tree:close() end

---Fits a plane to each point's `k` nearest, 16 by default. Normals face `viewpoint`, or else +z, and
---are NaN with fewer than three neighbours.
---@param points cuhash.Values
---@param options? {k?: integer, radius?: number, viewpoint?: number[], device?: cuhash.Device}
---@return cuhash.Buffer normals
---@return cuhash.Buffer curvatures
function cuhash.estimate_normals(points, options) end

---Clusters points by DBSCAN. Labels are from 1 in first-seen order, with 0 for noise.
---@param points cuhash.Values
---@param radius number
---@param options? {min_points?: integer, device?: cuhash.Device}
---@return cuhash.Buffer labels
---@return integer count
function cuhash.cluster_points(points, radius, options) end
