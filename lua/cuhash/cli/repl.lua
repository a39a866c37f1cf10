local console = require "cuhash.cli.console"
local cuhash = require "cuhash"

local repl = { summary = "Start a Lua prompt, with cuhash loaded." }

function repl.add_arguments() end

---Rewrites a leading `local` declaration as a global one, because each input is a separate chunk.
---@param source string
---@return string
local function make_locals_global(source)
  local names, rest = source:match "^%s*local%s+([%w_%s,<>]-)(=.*)$"
  if names and not names:find "^function%s" then return names:gsub("<%s*%l+%s*>", "") .. rest end
  return (source:gsub("^%s*local%s+function%f[%s]", "function"))
end

---@param source string
---@return function? chunk
---@return string? message
---@return boolean? is_incomplete
local function compile_input(source)
  local expression, expression_error = load("return " .. source, "=input", "t")
  if expression then return expression end
  local statements, message = load(source, "=input", "t")
  if statements then return load(make_locals_global(source), "=input", "t") or statements end
  return nil, message, (message .. "\n" .. expression_error .. "\n"):find "near <eof>\n" ~= nil
end

---@param value any
---@return table
local function get_members(value)
  local metatable, members = debug.getmetatable(value) or {}, {}
  for _, source in ipairs { value or false, metatable.methods or metatable.__index or false } do
    for name, member in next, type(source) == "table" and source or {} do members[name] = member end
  end
  return members
end

---@param word string such as "cuhash.pack.o" or "index:q"
---@return string[]
local function get_completions(word)
  local path, prefix = word:match "^(.-)([%w_]*)$"
  local scope, matches = _G, {}
  for name in path:gmatch "[%w_]+" do scope = get_members(scope)[name] end
  for name in pairs(get_members(scope)) do
    if type(name) == "string" and name:find "^[%w_]+$" and name:sub(1, #prefix) == prefix then
      matches[#matches + 1] = path .. name
    end
  end
  table.sort(matches)
  return matches
end

---@param chunk function
local function evaluate_chunk(chunk)
  local results = table.pack(chunk())
  if results.n == 0 then return end
  _G._ = results[1]
  for i = 1, results.n do
    local value = results[i]
    results[i] = type(value) == "function" and cuhash.help(value) or cuhash.show(value)
  end
  local is_multiline = table.concat(results):find "\n"
  console.print_line(table.concat(results, is_multiline and "\n" or "\t"))
end

---@param host cli.Host
---@return fun(prompt: string): string?, boolean?
local function start_editor(host)
  local home = os.getenv "HOME"
  host.init_editor(os.getenv "CUHASH_HISTORY" or home and home .. "/.cuhash_history")
  console.print_line(("%s on %s. help() lists the functions, Tab completes, and Ctrl-D exits."):format(
    cuhash._VERSION, cuhash.device()))
  return function(prompt)
    local line, was_interrupted = host.read_line(prompt, get_completions)
    if not line then console.print_line "" end
    return line, was_interrupted
  end
end

---@param _ table
---@param host cli.Host
function repl.run(_, host)
  _G.help = cuhash.help
  local read_line = host.is_interactive and start_editor(host) or function() return io.read() end
  local pending_source, incomplete_error
  while true do
    console.flush_output()
    local line, was_interrupted = read_line(pending_source and ">> " or "> ")
    if not line and not was_interrupted then break end
    local source = line and (pending_source and pending_source .. "\n" or "") .. line
    local chunk, message, is_incomplete = compile_input(source or "")
    pending_source, incomplete_error = is_incomplete and source or nil, is_incomplete and message
    local ok = is_incomplete
    if chunk then ok, message = host.call_interruptibly(evaluate_chunk, chunk) end
    if not ok then console.print_error(message) end
  end
  if incomplete_error then error(incomplete_error, 0) end
end

return repl
