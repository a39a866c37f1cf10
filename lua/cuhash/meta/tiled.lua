---@meta _

---@class cuhash
local cuhash = {}

---Tables larger than memory, stored in a file as compact tiles.
---@class cuhash.tiled
cuhash.tiled = {}

---Bytes, or a size such as "512MB" or "1.5GB", in powers of 1024. The default is "1GB".
---@alias cuhash.Budget number|string

---Builds a tiled table from batches of keys. `#w` is the current row count.
---@class cuhash.TiledWriter
---@operator len: integer
local TiledWriter = {}

---A table in a file, with some of its tiles in memory. `#t` is the number of keys.
---@class cuhash.Tiled
---@operator len: integer
local Tiled = {}

---@class cuhash.TiledOptions
---@field size? cuhash.PerAxis of the grid that the keys were quantized on
---@field origin? cuhash.PerAxis
---@field batched? boolean
---@field memory? cuhash.Budget
---@field progress? fun(done: integer, total: integer) called during `finish`

---Creates a writer of a tiled table, which stays within `memory` by spilling to disk.
---@param path string
---@param options? cuhash.TiledOptions
---@return cuhash.TiledWriter?
---@return string? message
function cuhash.tiled.create(path, options) end

---Opens a tiled table, which keeps as many tiles resident as `memory` allows.
---@param path string
---@param options? {memory?: cuhash.Budget, device?: cuhash.Device}
---@return cuhash.Tiled?
---@return string? message
function cuhash.tiled.open(path, options) end

---Appends keys, numbering their rows after all earlier rows, and returns the first new row.
---@param coords cuhash.Values
---@param options? {rows?: cuhash.Values} each key's row, ascending and above `#w`
---@return integer
function TiledWriter:append(coords, options) end

---Reserves `count` rows without keys, such as dropped points, and returns the first of them.
---@param count integer
---@return integer
function TiledWriter:skip(count) end

---Writes the file and closes the writer.
---@return true?
---@return string? message
function TiledWriter:finish() end

---Discards the appended rows, unless `finish` has been called.
function TiledWriter:close() end

---Returns each key's i64 row, or 0 for a miss. Each tile is loaded at most once.
---@param coords cuhash.Values
---@param options? {out?: cuhash.Buffer, base?: integer}
---@return cuhash.Buffer
function Tiled:query(coords, options) end

---Returns the row of one key, passed as numbers or as a list, or nil for a miss.
---@param ... integer|integer[]
---@return integer?
function Tiled:find(...) end

---Returns a mask of the keys that are present.
---@param coords cuhash.Values
---@return cuhash.Buffer
function Tiled:contains(coords) end

---Returns the K x M i64 rows of each key's neighbours and the K offsets, as `Table:neighbors` does.
---@param coords cuhash.Values
---@param options? cuhash.NeighborOptions
---@return cuhash.Buffer map
---@return cuhash.Buffer offsets
function Tiled:neighbors(coords, options) end

---Returns an iterator over each tile's distinct keys and their i64 rows.
---@return fun(): cuhash.Buffer?, cuhash.Buffer?
function Tiled:chunks() end

---Returns the number of coordinates per key.
---@return integer
function Tiled:dims() end

---Returns the device that stores the resident tiles.
---@return cuhash.Device
function Tiled:device() end

---@class cuhash.TiledStats
---@field keys integer
---@field rows integer
---@field dims integer
---@field batched boolean
---@field size? number[] of the recorded grid, for each spatial axis
---@field origin? number[]
---@field bytes integer held by the resident tiles and the directory
---@field load number the fraction of the resident tiles' slots in use
---@field memory integer the budget
---@field file_bytes integer
---@field tiles integer
---@field resident integer tiles in memory now
---@field tile_hits integer tiles that a call found resident, summed over calls
---@field tile_loads integer tiles read from the file

---Returns the table's counts and sizes.
---@return cuhash.TiledStats
function Tiled:stats() end

---Frees the memory and unmaps the file now.
function Tiled:close() end
