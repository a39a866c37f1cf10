-- The command line: its options, its errors and its exit codes.
local argparse = require "argparse"
local arguments = require "cuhash.cli.arguments"
local console = require "cuhash.cli.console"
local cuhash = require "cuhash"
local glob = require "cuhash.cli.glob"

---The functions and terminal properties that src/cli provides.
---@class cli.Host
---@field column_count integer the terminal's width
---@field row_count integer the terminal's height
---@field is_interactive boolean whether both input and output are a terminal
---@field set_progress fun(label?: string, fraction?: number) shows a bar after a second; nil hides it
---@field init_editor fun(history_path?: string) initialises the line editor
---@field read_line fun(prompt: string, complete: function): string?, boolean true after Ctrl-C
---@field call_interruptibly fun(action: function, ...): boolean, ... a pcall that Ctrl-C aborts
---@field expand_glob fun(pattern: string): string[] the paths that match a shell pattern, unsorted
---@field is_same_file fun(a: string, b: string): boolean whether both paths lead to one inode
---@field get_file_size fun(path: string): integer in bytes; 0 for a missing file

---@class cli.Command
---@field summary string
---@field add_arguments fun(parser: table)
---@field run fun(args: table, host: cli.Host)

local COMMANDS = { "info", "voxelize", "mesh", "build", "query", "convert", "merge", "distance",
  "denoise", "cluster", "normals", "view", "run", "repl" }
local SUCCESS, FAILURE, USAGE_ERROR = 0, 1, 2

---@return table
local function create_parser()
  local parser = argparse("cuhash", "Inspects, voxelises and indexes point files.",
    "`cuhash COMMAND --help` lists a command's options.")
  parser:command_target "command":require_command(false):help_max_width(80)
  parser:flag("--version", "Show the version and exit.")
  parser:option("--device", "cpu, cuda or cuda:N. The default is $CUHASH_DEVICE, or else the best "
    .. "for run and repl, and the CPU for the rest.")
  parser:option("--threads", "The max CPU thread count."):convert(arguments.parse_positive_integer)
  for _, name in ipairs(COMMANDS) do
    local command = require("cuhash.cli." .. name) ---@type cli.Command
    command.add_arguments(parser:command(name, command.summary, "--device and --threads apply too."))
  end
  return parser
end

---Preprocesses `argv` for argparse, which would parse a negative number as an option, and a
---script's options as the command's.
---@param argv string[]
---@return string[] command_arguments
---@return string[] script_arguments
local function split_arguments(argv)
  local command_arguments, positionals = {}, {}
  for i, argument in ipairs(argv) do
    local previous = command_arguments[#command_arguments] or ""
    if argument:find "^%-%.?%d" and previous:find "^%-%-[%a-]+$" then
      command_arguments[#command_arguments] = previous .. "=" .. argument
    else
      command_arguments[#command_arguments + 1] = argument
    end
    if not argument:find "^%-." and previous ~= "--device" and previous ~= "--threads" then
      positionals[#positionals + 1] = argument
    end
    if positionals[1] == "run" and positionals[2] then
      return command_arguments, table.move(argv, i + 1, #argv, 1, {})
    end
  end
  return command_arguments, {}
end

---File commands default to the CPU: they are dominated by reading, so CUDA initialisation costs
---more than the GPU saves.
---@param command string
---@return cuhash.Device? device nil for the module's own default
local function get_default_device(command)
  local runs_lua = command == "run" or command == "repl"
  return not runs_lua and (os.getenv "CUHASH_DEVICE" or "") == "" and "cpu" or nil
end

---@param argv string[]
---@param host cli.Host
local function run_command(argv, host)
  local command_arguments, script_arguments = split_arguments(argv)
  local parser = create_parser()
  local ok, args = parser:pparse(command_arguments)
  if not ok then console.raise_usage_error((args:gsub("\n", ". "))) end
  if args.version then return console.print_line(cuhash._VERSION) end
  if not args.command then
    console.raise_usage_error("a command is required: " .. table.concat(COMMANDS, ", "))
  end
  glob.check_output(command_arguments, host)
  local device = args.device or get_default_device(args.command)
  if device then cuhash.device(device) end
  if args.threads then cuhash.threads(args.threads) end
  args.script_arguments = script_arguments
  require("cuhash.cli." .. args.command).run(args, host)
end

---@param argv string[]
---@param host cli.Host
---@return integer status
return function(argv, host)
  console.set_host(host)
  local ok, err = pcall(function()
    run_command(argv, host)
    console.flush_output()
  end)
  if ok then return SUCCESS end
  console.print_error(err)
  return console.is_usage_error(err) and USAGE_ERROR or FAILURE
end
