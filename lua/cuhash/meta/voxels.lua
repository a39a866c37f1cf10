---@meta _

---@class cuhash
local cuhash = {}

---@class cuhash.Table
local Table = {}

---@alias cuhash.PerAxis number|number[] one number, or one for each axis

---Rows grouped by key, in first-seen order. `#groups` is the group count.
---@class cuhash.Groups
---@field coords cuhash.Buffer the distinct keys
---@field inverse cuhash.Buffer each row's group, or 0 if it was dropped
---@field counts cuhash.Buffer each group's row count
---@field first cuhash.Buffer each group's first row
---@field dropped integer the count of non-finite points
---@operator len: integer
local Groups = {}

---Returns each point's cell: floor((point - origin) / size), computed in float64.
---@param points cuhash.Values
---@param size cuhash.PerAxis
---@param options? {origin?: cuhash.PerAxis, device?: cuhash.Device}
---@return cuhash.Buffer
function cuhash.quantize(points, size, options) end

---Groups equal keys.
---@param coords cuhash.Values
---@param options? {device?: cuhash.Device}
---@return cuhash.Groups
function cuhash.unique(coords, options) end

---Returns the distinct keys, in first-seen order.
---@param coords cuhash.Values
---@param options? {device?: cuhash.Device}
---@return cuhash.Buffer
function cuhash.distinct(coords, options) end

---Groups points by cell, dropping those that are not finite. `batch` becomes the first column.
---@param points cuhash.Values
---@param size cuhash.PerAxis
---@param options? {origin?: cuhash.PerAxis, batch?: cuhash.Values, device?: cuhash.Device}
---@return cuhash.Groups
function cuhash.voxelize(points, size, options) end

---Groups keys by `coords // stride`.
---@param coords cuhash.Values
---@param stride cuhash.PerAxis
---@param options? {batched?: boolean, device?: cuhash.Device}
---@return cuhash.Groups
function cuhash.coarsen(coords, stride, options) end

---Reduces `values`, which has one row per input row, to one row per group.
---@param values cuhash.Values
---@param op "sum"|"mean"|"min"|"max"|"first"
---@return cuhash.Buffer
function Groups:reduce(values, op) end

---@alias cuhash.MergeOp "first"|"mean"|"min"|"max"|"sum"

---@class cuhash.MergeOptions
---@field merge? cuhash.MergeOp|table<string, cuhash.MergeOp> for all fields, or for some by name

---Merges each field to one row per group, in its own type, by a rule that keeps its meaning.
---@param fields table<string, cuhash.Values>
---@param options? cuhash.MergeOptions
---@return table<string, cuhash.Buffer>
function Groups:merge_fields(fields, options) end

---Closes the four buffers.
function Groups:close() end

---Merges fields by key over many chunks, in memory proportional to the distinct key count.
---@class cuhash.Merger
local Merger = {}

---Creates a merger, which gives the results of `Groups:merge_fields` for rows that come in chunks.
---@param options? cuhash.MergeOptions
---@return cuhash.Merger
function cuhash.create_merger(options) end

---Adds a chunk's groups and fields. Every chunk has the same field names and types.
---@param groups cuhash.Groups
---@param fields table<string, cuhash.Values>
---@return cuhash.Merger self
function Merger:append(groups, fields) end

---Closes the merger, and returns the distinct keys in first-seen order, their fields and row counts.
---@return cuhash.Buffer coords
---@return table<string, cuhash.Buffer> fields
---@return cuhash.Buffer counts
function Merger:finish() end

---Discards the appended chunks.
function Merger:close() end

---@class cuhash.Kernel
---@field kernel? cuhash.PerAxis 3 by default; an odd size is centred, an even one starts at 0
---@field dilation? cuhash.PerAxis
---@field stride? cuhash.PerAxis
---@field transpose? boolean
---@field offsets? cuhash.Values instead of kernel and dilation

---@class cuhash.NeighborOptions: cuhash.Kernel
---@field out? cuhash.Buffer
---@field base? integer

---Returns the K x M rows of `coords * stride + offset`, and the K offsets, which are on the CPU.
---@param coords cuhash.Values
---@param options? cuhash.NeighborOptions
---@return cuhash.Buffer map
---@return cuhash.Buffer offsets
function Table:neighbors(coords, options) end

---Returns a kernel map's hits, ordered by offset and then by query, and the hit count per offset.
---@param map cuhash.Values
---@param options? {base?: integer}
---@return cuhash.Buffer rows
---@return cuhash.Buffer queries
---@return cuhash.Buffer counts
function cuhash.pairlist(map, options) end

---Returns the distinct keys of `a`, followed by those only in `b`.
---@param a cuhash.Values
---@param b cuhash.Values
---@return cuhash.Buffer
function cuhash.union(a, b) end

---Returns the distinct keys of `a` that are in `b`.
---@param a cuhash.Values
---@param b cuhash.Values
---@return cuhash.Buffer
function cuhash.intersection(a, b) end

---Returns the distinct keys of `a` that are not in `b`.
---@param a cuhash.Values
---@param b cuhash.Values
---@return cuhash.Buffer
function cuhash.difference(a, b) end

---@class cuhash.DilateOptions: cuhash.Kernel
---@field batched? boolean
---@field device? cuhash.Device

---Returns the distinct keys that `neighbors` would look up, by row and then by offset.
---@param coords cuhash.Values
---@param options? cuhash.DilateOptions
---@return cuhash.Buffer
function cuhash.dilate(coords, options) end

---Returns each row's connected component, 1-based in first-seen order, and the component count.
---@param coords cuhash.Values
---@param options? {connectivity?: "face"|"edge"|"corner", batched?: boolean, device?: cuhash.Device}
---@return cuhash.Buffer labels
---@return integer count
function cuhash.components(coords, options) end
