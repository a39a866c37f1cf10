---@meta _

---@class cuhash
local cuhash = {}

---Maps each distinct key to the row of its first occurrence. `#t` is the number of keys.
---@class cuhash.Table
---@operator len: integer
local Table = {}

---@class cuhash.BuildOptions
---@field batched? boolean
---@field size? cuhash.PerAxis of the grid that the keys were quantized on
---@field origin? cuhash.PerAxis
---@field device? cuhash.Device

---Builds a table of `coords`. With `batched`, the first column is a batch number.
---@param coords cuhash.Values
---@param options? cuhash.BuildOptions
---@return cuhash.Table
function cuhash.build(coords, options) end

---Verifies query results independently of the table's code, and reports the first mismatch.
---@param coords cuhash.Values
---@param queries cuhash.Values
---@param rows cuhash.Values
---@param options? {base?: integer}
---@return boolean is_correct
---@return string? message
function cuhash.check(coords, queries, rows, options) end

---Returns each key's row, or 0 for a miss. With `base = 0`, rows are 0-based and a miss is -1.
---@param coords cuhash.Values
---@param options? {out?: cuhash.Buffer, base?: integer}
---@return cuhash.Buffer
function Table:query(coords, options) end

---Returns the row of one key, passed as numbers or as a list, or nil for a miss.
---@param ... integer|integer[]
---@return integer?
function Table:find(...) end

---Returns a mask of the keys that are present.
---@param coords cuhash.Values
---@return cuhash.Buffer
function Table:contains(coords) end

---Inserts keys, numbering their rows after all earlier rows. Existing keys keep their rows.
---@param coords cuhash.Values
---@return cuhash.Table self
function Table:insert(coords) end

---Removes the keys that are present. Other keys keep their rows.
---@param coords cuhash.Values
---@return cuhash.Table self
function Table:erase_keys(coords) end

---Returns the number of coordinates per key.
---@return integer
function Table:dims() end

---Returns the device that stores the table.
---@return cuhash.Device
function Table:device() end

---Returns a copy on `device`.
---@param device cuhash.Device
---@return cuhash.Table
function Table:to(device) end

---Returns the distinct keys and their rows, by ascending row.
---@return cuhash.Buffer coords
---@return cuhash.Buffer rows
function Table:keys() end

---@class cuhash.Stats
---@field keys integer
---@field rows integer the row count, including duplicate keys
---@field dims integer
---@field bytes integer
---@field bricks integer
---@field slots integer
---@field load number the fraction of slots in use
---@field batched boolean
---@field size? number[] of the recorded grid, for each spatial axis
---@field origin? number[]
---@field wide boolean whether the table keeps a copy of the coordinates

---Returns the table's counts and sizes.
---@return cuhash.Stats
function Table:stats() end

---Frees the memory now.
function Table:close() end
