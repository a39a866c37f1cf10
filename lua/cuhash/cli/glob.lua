-- Detects `-o *.ply`, where the shell's expansion makes the first input the output.
local console = require "cuhash.cli.console"
local output = require "cuhash.cli.output"

local glob = {}

---@param path string
---@return string[]
local function split_path(path)
  local components = {}
  for component in path:gmatch "[^/]*" do components[#components + 1] = component end
  return components
end

---@param a string
---@param b string
---@return string
local function get_common_prefix(a, b)
  local length = 0
  while length < #a and a:byte(length + 1) == b:byte(length + 1) do length = length + 1 end
  return a:sub(1, length)
end

---@param text string
---@return string
local function escape_wildcards(text) return (text:gsub("[][*?\\]", "\\%0")) end

---Returns the narrowest pattern that matches all `paths` with at most one `*` in each component.
---@param paths string[] with equal component counts
---@return string
local function infer_pattern(paths)
  local patterns = {}
  for index, first in ipairs(split_path(paths[1])) do
    local prefix, reversed_suffix, min_length, is_constant = first, first:reverse(), #first, true
    for _, path in ipairs(paths) do
      local component = split_path(path)[index]
      prefix = get_common_prefix(prefix, component)
      reversed_suffix = get_common_prefix(reversed_suffix, component:reverse())
      min_length, is_constant = math.min(min_length, #component), is_constant and component == first
    end
    local suffix = reversed_suffix:sub(1, min_length - #prefix):reverse()
    patterns[index] = escape_wildcards(prefix) .. (is_constant and "" or "*") .. escape_wildcards(suffix)
  end
  return table.concat(patterns, "/")
end

---Shells sort an expansion either bytewise or in the user's locale.
---@param a string
---@param b string
---@return boolean
local function may_sort_before(a, b)
  if a < b then return true end
  local previous_locale = os.setlocale(nil, "collate")
  os.setlocale("", "collate")
  local is_less = a < b
  os.setlocale(previous_locale, "collate")
  return is_less
end

---Returns `argv[first]` and the following arguments that could belong to the same expansion.
---@param argv string[]
---@param first integer
---@return string[]
local function collect_candidates(argv, first)
  local paths = { argv[first] }
  for i = first + 1, #argv do
    local is_similar = output.get_extension(argv[i]) == output.get_extension(paths[1])
      and #split_path(argv[i]) == #split_path(paths[1])
    if not (is_similar and may_sort_before(paths[#paths], argv[i])) then break end
    paths[#paths + 1] = argv[i]
  end
  return paths
end

---Raises if the value of -o and the arguments after it are exactly the expansion of a pattern.
---@param argv string[]
---@param host cli.Host
function glob.check_output(argv, host)
  for i, argument in ipairs(argv) do
    local paths = (argument == "-o" or argument == "--output") and collect_candidates(argv, i + 1) or {}
    if #paths > 1 then
      local pattern = infer_pattern(paths)
      local matches = host.expand_glob(pattern)
      local output_path = paths[1]
      table.sort(paths)
      table.sort(matches)
      if table.concat(matches, "\0") == table.concat(paths, "\0") then
        console.raise_usage_error(("%s would be overwritten, and it and the inputs after it are what %s "
          .. "expands to; put the inputs first, and then -o with the output"):format(output_path, pattern))
      end
    end
  end
end

return glob
