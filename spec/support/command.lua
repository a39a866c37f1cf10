-- Runs the command on the module under test, which may be the emulated one.
local assert = require "luassert"
local support = require "spec.support"

local command = {}

local module_directory = package.searchpath("cuhash", package.cpath):match "^(.*)/"

-- Returns a shell command that runs cuhash with `arguments` in the directory of support.get_path.
function command.build_shell_command(arguments)
  return ("cd %s && LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH CUHASH_HISTORY=history %s %s"):format(
    support.quote_argument(support.get_path "."), support.quote_argument(module_directory),
    support.quote_argument(os.getenv "CUHASH_BUILD" .. "/bin/cuhash"), arguments)
end

-- Returns the standard output, the exit status and the standard error.
function command.run(arguments, input)
  support.write_file("stdin", input or "")
  local output, status = support.run_shell(command.build_shell_command(arguments) .. " <stdin 2>stderr")
  return output, status, support.read_file(support.get_path "stderr")
end

-- Asserts success with nothing on standard error, and returns the output.
function command.check_output(arguments, input)
  local output, status, errors = command.run(arguments, input)
  assert.same({ 0, "" }, { status, errors })
  return output
end

-- Asserts a failure with `expected_status` and one line of standard error containing `text`.
function command.assert_fails(expected_status, text, arguments, input)
  local _, status, errors = command.run(arguments, input)
  assert.is_truthy(errors:find "^cuhash: [^\n]*\n$" and errors:find(text, 1, true), errors)
  assert.is_nil(errors:find "cuhash%.cli", errors)
  assert.equal(expected_status, status)
end

-- Returns a shell command that waits until the terminal output, without line ends, matches
-- `pattern`.
function command.build_wait_command(pattern)
  local condition = ("tr -d '\\r\\n' <%s | grep -qa %s"):format(
    support.quote_argument(support.get_path "screen"), support.quote_argument(pattern))
  return "timeout 20 sh -c " .. support.quote_argument(("until %s; do sleep 0.02; done"):format(condition))
end

-- Runs the command on a pseudo-terminal, and returns its output. Each of `steps` is a pattern to
-- wait for and the input to send after it.
function command.run_on_terminal(arguments, steps)
  local input_commands = { "true" }
  for _, step in ipairs(steps or {}) do
    input_commands[#input_commands + 1] = command.build_wait_command(step[1])
      .. "; sleep 0.1; printf " .. support.quote_argument(step[2])
  end
  return (support.run_shell(("(%s) | TERM=xterm timeout 30 script -qfec %s %s"):format(
    table.concat(input_commands, "; "), support.quote_argument(command.build_shell_command(arguments)),
    support.quote_argument(support.write_file("screen", "")))))
end

return command
