---@meta _

---@class cuhash
local cuhash = {}

---Burnpack files: named tensors, tables and text metadata.
cuhash.pack = {}

---Named tensors, tables and text metadata, stored as a Burnpack file.
---@class cuhash.Pack
local Pack = {}

---@class cuhash.Table
local Table = {}

---Saves the table as a Burnpack file, which opens on any device.
---@param path string
---@return true?
---@return string? message
function Table:save(path) end

---Validates and opens a saved table or map. `name` selects one in a pack that has several.
---@param path string
---@param options? {name?: string, device?: cuhash.Device}
---@return cuhash.Table|cuhash.Map|nil
---@return string? message
function cuhash.open(path, options) end

---Rebuilds a table from the results of `t:keys()`. Later inserts start at row `numbered` + 1.
---@param coords cuhash.Values
---@param rows cuhash.Values ascending, from 1 to `numbered`
---@param numbered integer
---@param options? cuhash.BuildOptions
---@return cuhash.Table
function cuhash.restore(coords, rows, numbered, options) end

---Creates an empty pack.
---@return cuhash.Pack
function cuhash.pack.new() end

---Opens a pack file. Tensors are read on demand.
---@param path string
---@return cuhash.Pack?
---@return string? message
function cuhash.pack.open(path) end

---Parses a pack from the bytes of a file.
---@param bytes string
---@return cuhash.Pack?
---@return string? message
function cuhash.pack.parse(bytes) end

---Adds a buffer, with an optional 64-bit id, or a table. Data is laid out in the order added.
---@param name string
---@param value cuhash.Values|cuhash.Table|cuhash.Map
---@param options? {id?: integer}
---@return cuhash.Pack self
function Pack:add(name, value, options) end

---Adds or replaces a metadata entry.
---@param key string
---@param text string
---@return cuhash.Pack self
function Pack:set(key, text) end

---Returns the buffer or table `name`: nil if it is absent, nil and a message if it is unreadable.
---@param name string
---@param options? {device?: cuhash.Device}
---@return cuhash.Buffer|cuhash.Table|cuhash.Map|nil
---@return string? message
function Pack:get(name, options) end

---Returns the sorted tensor names, including the tensors of each table.
---@return string[]
function Pack:names() end

---Returns the sorted table names.
---@return string[]
function Pack:tables() end

---Returns the sorted map names.
---@return string[]
function Pack:maps() end

---Returns a copy of the metadata.
---@return table<string, string>
function Pack:metadata() end

---Returns a tensor's id. A tensor without one gets a new nonzero id, which is not saved.
---@param name string
---@return integer? id
---@return boolean? stored
function Pack:id(name) end

---Returns a tensor's byte size and, if `get` supports it, its type and shape. Reads no data.
---@param name string
---@return {bytes: integer, dtype?: string, shape?: integer[]}?
function Pack:info(name) end

---Saves the pack. An existing file is replaced only once the new one is complete.
---@param path string
---@return true?
---@return string? message
function Pack:save(path) end

---Returns the bytes that `save` would write.
---@return string
function Pack:bytes() end

---Frees the memory and closes the file now.
function Pack:close() end
