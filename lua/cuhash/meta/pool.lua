---@meta _

---@class cuhash
local cuhash = {}

---An LRU cache from positive integer indices to a fixed list of objects. `#pool` counts the
---objects.
---@class cuhash.Pool
---@operator len: integer
local Pool = {}

---Creates an LRU pool of `objects`, which may be any non-nil values.
---@param objects any[]
---@return cuhash.Pool
function cuhash.pool(objects) end

---Returns the object for `index`. A miss assigns the first unused object, or else evicts the least
---recently used.
---@param index integer
---@return any object
---@return boolean hit
function Pool:get(index) end

---Reassigns the object of `from`, if any, to `to`, and releases any other object that `to` had.
---@param from integer
---@param to integer
function Pool:steal(from, to) end

---Marks every object as unused.
function Pool:reset() end

---Frees the pool's own memory now. The objects are not closed.
function Pool:close() end
