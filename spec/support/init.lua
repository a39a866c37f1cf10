-- Helpers shared by the specs.
local cuhash = require "cuhash"
local assert = require "luassert"

local support = {}

local selected_device = os.getenv "CUHASH_SPEC_DEVICE"
support.devices = selected_device and { selected_device } or cuhash.devices()
support.is_sanitized = (os.getenv "CUHASH_SPEC_PRELOAD" or "") ~= ""

-- Describes `name` once for each device, with that device as the default. Pass `_ENV` as `spec`,
-- since busted gives each file its own `describe`.
function support.describe_each_device(spec, name, body)
  for _, device in ipairs(support.devices) do
    spec.describe(("%s on %s"):format(name, device), function()
      local previous_device
      spec.setup(function()
        previous_device = cuhash.device()
        cuhash.device(device)
      end)
      spec.teardown(function() cuhash.device(previous_device) end)
      body(device)
    end)
  end
end

-- Asserts that `action(...)` raises a message that contains `text`.
function support.assert_raises(text, action, ...)
  local ok, message = pcall(action, ...)
  assert.is_false(ok, "an error containing '" .. text .. "' was expected")
  assert.is_truthy(tostring(message):find(text, 1, true), message)
end

-- Asserts that a file function's results are nil and a message that contains `text`.
function support.assert_fails(text, result, message)
  assert.is_nil(result)
  assert.is_truthy(message:find(text, 1, true), message)
end

-- Defines a test whose `body` receives the path of `file` in the directory CUHASH_TEST_DATA. The
-- test is pending if that variable is unset.
function support.it_with_data(spec, name, file, body)
  local directory = os.getenv "CUHASH_TEST_DATA"
  if not directory then return spec.pending(name .. " (needs CUHASH_TEST_DATA)") end
  spec.it(name, function() body(directory .. "/" .. file) end)
end

function support.quote_argument(word) return "'" .. tostring(word):gsub("'", [['\'']]) .. "'" end

-- Runs a shell command, and returns its output and exit status. compute-sanitizer follows
-- os.execute but not io.popen, and corrupts the status that os.execute returns.
function support.run_shell(command)
  local path = os.tmpname()
  os.execute(("exec 3>&2 2>/dev/null >%s; (exec 2>&3 3>&-; %s); printf ' %%d' $?"):format(
    support.quote_argument(path), command))
  local output, status = support.read_file(path):match "^(.*) (%d+)$"
  os.remove(path)
  return output, tonumber(status)
end

-- Runs Lua source in a new process with the module under test.
function support.run_lua(source, prefix)
  local command = ("%s spec/support/lua -e %s 2>&1"):format(prefix or "", support.quote_argument(source))
  return support.run_shell(command)
end

local directory

-- Returns the path of `name` in a temporary directory that is removed when the suite ends.
function support.get_path(name)
  directory = directory or setmetatable({ path = support.run_shell("mktemp -d"):match "[^\n]+" }, {
    __gc = function(self) os.execute("rm -rf " .. support.quote_argument(self.path)) end,
  })
  return directory.path .. "/" .. name
end

function support.write_file(name, bytes)
  local path = support.get_path(name)
  local file <close> = io.open(path, "wb")
  file:write(bytes)
  return path
end

function support.read_file(path)
  local file <close> = io.open(path, "rb")
  return file:read "a"
end

return support
