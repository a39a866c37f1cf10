---@meta _

---@class cuhash
local cuhash = {}

---Returns the signature and summary of a function, passed by value or by a name such as "build" or
---"t:query". With no argument, lists all functions.
---@param name? string|function
---@return string? text
---@return string? message
function cuhash.help(name) end

---Formats `value` as the REPL does: a buffer, a table or groups with their first and last rows.
---@param value any
---@return string
function cuhash.show(value) end
