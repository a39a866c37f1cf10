---@meta cuhash

---Exact lookup from integer N-D coordinates to rows. Rows are 1-based, and a miss is 0.
---@class cuhash
---@field _VERSION string
local cuhash = {}

---@alias cuhash.Device string "cpu", "cuda" or "cuda:N"

---Returns the available devices, in order of preference.
---@return cuhash.Device[]
function cuhash.devices() end

---Gets or sets this Lua state's default device: initially $CUHASH_DEVICE, or else `devices()[1]`.
---@param name? cuhash.Device
---@return cuhash.Device
function cuhash.device(name) end

---Returns a GPU's model name, or the SIMD instruction set in use on the CPU.
---@param device? cuhash.Device
---@return string
function cuhash.hardware(device) end

---Gets or sets the max CPU thread count of a call.
---@param count? integer
---@return integer
function cuhash.threads(count) end

---Gets or sets this Lua state's CUDA stream. Passing nil restores the default stream.
---@param pointer? lightuserdata
---@return lightuserdata
function cuhash.stream(pointer) end

---Waits for queued GPU work.
function cuhash.sync() end

---Waits for queued GPU work, then returns monotonic seconds.
---@return number
function cuhash.clock() end

---Returns the bytes in use, the bytes cached for reuse, and the peak usage since the last trim.
---@param device? cuhash.Device
---@return {used: integer, cached: integer, peak: integer}
function cuhash.memory(device) end

---Releases cached memory to the system, and resets the peak.
function cuhash.trim() end

return cuhash
