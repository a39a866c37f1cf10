---@meta _

---@class cuhash
local cuhash = {}

---@class cuhash.Table
local Table = {}

---@class cuhash.Map
local Map = {}

---@class cuhash.CastOptions
---@field max_distance? number inclusive; unlimited by default
---@field base? integer

---Finds the first key that each ray enters, on the table's grid or else with cells of size 1.
---@param origins cuhash.Values one for each ray, or one for all
---@param directions cuhash.Values N x 2 or N x 3, of any length
---@param options? cuhash.CastOptions
---@return cuhash.Buffer rows 0 for a miss
---@return cuhash.Buffer distances Euclidean; infinite for a miss
---@return cuhash.Buffer normals of the faces entered; zero for a miss or a start inside a key
function Table:cast_rays(origins, directions, options) end

---Finds the first key that each ray enters, as a table does.
---@param origins cuhash.Values one for each ray, or one for all
---@param directions cuhash.Values N x 2 or N x 3, of any length
---@param options? cuhash.CastOptions
---@return cuhash.Buffer rows 0 for a miss
---@return cuhash.Buffer distances
---@return cuhash.Buffer normals
function Map:cast_rays(origins, directions, options) end

---Returns the distinct cells that the segments pass through before their end cells, by segment and
---then along it.
---@param origins cuhash.Values one for each segment, or one for all
---@param ends cuhash.Values N x 2 or N x 3
---@param size cuhash.PerAxis
---@param options? {origin?: cuhash.PerAxis, device?: cuhash.Device}
---@return cuhash.Buffer
function cuhash.traverse_rays(origins, ends, size, options) end
