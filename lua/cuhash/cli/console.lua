-- The command's output: results, warnings, errors and progress.
local internal = require "cuhash.internal" ---@type cuhash.Internal

local console = {}

local host ---@type cli.Host

local UsageError = {
  __tostring = function(self) return self.message .. " (see --help)" end,
}

local LocatedError = { __tostring = function(self) return self.message end }

---@param new_host cli.Host
function console.set_host(new_host) host = new_host end

---Shows `label` and, if it is known, the completed `fraction`.
---@param label string
---@param fraction? number
function console.set_progress(label, fraction)
  host.set_progress(internal.escape_text(label), fraction)
end

---@param ok any
---@param message? string
local function check_output(ok, message)
  if not ok then error("standard output: " .. message, 0) end
end

---Writes a line to standard output.
---@param text string
function console.print_line(text)
  host.set_progress()
  check_output(io.stdout:write(text, "\n"))
end

function console.flush_output()
  host.set_progress()
  check_output(io.stdout:flush())
end

---Writes a line to standard error, with control characters escaped.
---@param text string
function console.print_warning(text)
  host.set_progress()
  io.stdout:flush()
  io.stderr:write("cuhash: ", internal.escape_text(text), "\n")
end

---Formats `err` as one line, without the source locations of the module's own Lua files.
---@param err any
---@return string
function console.format_error(err)
  return (tostring(err):gsub("cuhash%.[%l.]+:%d+: ", ""):gsub("%s*\n%s*", " "))
end

---@param err any
function console.print_error(err) console.print_warning(console.format_error(err)) end

---Raises an error for invalid command-line arguments, which exits with status 2.
---@param message string
function console.raise_usage_error(message)
  error(setmetatable({ message = message }, UsageError))
end

---Raises an error that already names its file, so that callers add no other location.
---@param message any
function console.raise_located_error(message) error(setmetatable({ message = message }, LocatedError)) end

---@param err any
---@return boolean
function console.is_located_error(err) return getmetatable(err) == LocatedError end

---@param err any
---@return boolean
function console.is_usage_error(err) return getmetatable(err) == UsageError end

---@param count integer
---@param noun string
---@param plural? string
---@return string
function console.format_count(count, noun, plural)
  return ("%d %s"):format(count, count == 1 and noun or plural or noun .. "s")
end

---@param vertices cuhash.Buffer
---@param faces cuhash.Buffer
---@return string
function console.format_mesh_size(vertices, faces)
  return ("%s and %s"):format(console.format_count(#vertices, "vertex", "vertices"),
    console.format_count(#faces, "triangle"))
end

return console
