local run = { summary = "Run a Lua script, with cuhash loaded." }

---@param parser table
function run.add_arguments(parser)
  parser:argument("script", "The script, or - for standard input.")
  parser:argument("argument", "Passed to the script, as `...` and `arg`."):args "*"
  parser:flag("--traceback", "Print a stack traceback on error.")
end

---@param args table
function run.run(args)
  local script = assert(loadfile(args.script ~= "-" and args.script or nil, "t"))
  local arguments = args.script_arguments
  arguments[0] = args.script
  _G.arg = arguments
  local ok, err = xpcall(script, function(error_value)
    if args.traceback then io.stderr:write(debug.traceback(nil, 2), "\n") end
    return error_value
  end, table.unpack(arguments))
  if not ok then error(err, 0) end
end

return run
