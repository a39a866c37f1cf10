-- Shell, file and cleanup helpers of the benchmark's sections.
local util = {}

---@param argument string
---@return string
function util.quote_argument(argument) return "'" .. argument:gsub("'", [['\'']]) .. "'" end

---@param path string
---@return integer
function util.get_file_size(path)
  local file <close> = assert(io.open(path, "rb"))
  return (assert(file:seek "end"))
end

---Returns a value for a `<close>` variable, which calls `cleanup` at the end of its scope.
---@param cleanup fun()
---@return table
function util.defer(cleanup) return setmetatable({}, { __close = cleanup }) end

---@generic T
---@param ... T[]
---@return T[]
function util.concatenate_lists(...)
  local result = {}
  for _, list in ipairs { ... } do table.move(list, 1, #list, #result + 1, result) end
  return result
end

return util
