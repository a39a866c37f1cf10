---@meta _

---@class cuhash
local cuhash = {}

---A table with named, typed values for each key. `#map` is the number of keys.
---@class cuhash.Map
---@operator len: integer
local Map = {}

---@alias cuhash.MapField cuhash.Dtype|[cuhash.Dtype, integer] a type, or a type and a width
---@alias cuhash.MapOp "replace"|"add"|"min"|"max"

---@class cuhash.MapOptions
---@field dims integer
---@field fields table<string, cuhash.MapField>
---@field batched? boolean
---@field size? cuhash.PerAxis the grid that the keys are quantized on
---@field origin? cuhash.PerAxis
---@field capacity? integer the number of slots to preallocate
---@field device? cuhash.Device

---Creates an empty map, which grows as needed.
---@param options cuhash.MapOptions
---@return cuhash.Map
function cuhash.create_map(options) end

---Inserts the missing keys, and combines `values` with those of each key.
---@param coords cuhash.Values
---@param values table<string, cuhash.Values|number|boolean> a row for each key, or one value for all
---@param options? {op?: cuhash.MapOp|table<string, cuhash.MapOp>}
---@return cuhash.Map self
function Map:set_values(coords, values, options) end

---Returns a buffer for each field, with `fill` for a missing key, and a mask of the keys found.
---@param coords cuhash.Values
---@param options? {fields?: string[], fill?: number}
---@return table<string, cuhash.Buffer> values
---@return cuhash.Buffer found
function Map:get_values(coords, options) end

---Returns the value of one key, passed as numbers or as a list, or nil for a miss.
---@param field string
---@param ... integer|integer[]
---@return any
function Map:get_value(field, ...) end

---Sets the value of one key, and inserts the key if it is missing.
---@param field string
---@param value number|boolean|(number|boolean)[]
---@param ... integer|integer[]
---@return cuhash.Map self
function Map:set_value(field, value, ...) end

---Removes one key, and returns whether it was present.
---@param ... integer|integer[]
---@return boolean
function Map:erase_key(...) end

---Removes the keys that are present, and frees their slots for reuse.
---@param coords cuhash.Values
---@return cuhash.Map self
function Map:erase_keys(coords) end

---Removes every key.
---@return cuhash.Map self
function Map:clear() end

---Returns the keys, their values and their slots, by ascending slot.
---@return cuhash.Buffer coords
---@return table<string, cuhash.Buffer> values
---@return cuhash.Buffer slots
function Map:get_items() end

---Returns a field's values by slot, in the shape of `slots`, with `fill` for a miss or a free slot.
---@param field string
---@param slots cuhash.Values
---@param options? {fill?: number, base?: integer}
---@return cuhash.Buffer
function Map:gather_field(field, slots, options) end

---Returns each key's slot, or 0 for a miss. With `base = 0`, slots are 0-based and a miss is -1.
---@param coords cuhash.Values
---@param options? {out?: cuhash.Buffer, base?: integer}
---@return cuhash.Buffer
function Map:query(coords, options) end

---Returns the slot of one key, passed as numbers or as a list, or nil for a miss.
---@param ... integer|integer[]
---@return integer?
function Map:find(...) end

---Returns a mask of the keys that are present.
---@param coords cuhash.Values
---@return cuhash.Buffer
function Map:contains(coords) end

---Returns the K x M slots of `coords * stride + offset`, and the K offsets.
---@param coords cuhash.Values
---@param options? cuhash.NeighborOptions
---@return cuhash.Buffer slots
---@return cuhash.Buffer offsets
function Map:neighbors(coords, options) end

---Returns the keys and their slots, by ascending slot.
---@return cuhash.Buffer coords
---@return cuhash.Buffer slots
function Map:keys() end

---@class cuhash.MapStats: cuhash.Stats
---@field fields table<string, cuhash.MapField>
---@field capacity integer the number of allocated slots
---@field value_bytes integer
---@field size? number[]
---@field origin? number[]

---Returns the map's counts, sizes and fields. `rows` counts the used and free slots.
---@return cuhash.MapStats
function Map:stats() end

---Returns the number of coordinates per key.
---@return integer
function Map:dims() end

---Returns the device that stores the map.
---@return cuhash.Device
function Map:device() end

---Returns a copy on `device`, with the same slots.
---@param device cuhash.Device
---@return cuhash.Map
function Map:to(device) end

---Saves the map as a Burnpack file, which `cuhash.open` reads.
---@param path string
---@return boolean? ok
---@return string? message
function Map:save(path) end

---Frees the memory now.
function Map:close() end
