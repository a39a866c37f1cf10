-- Every writer, when its path is not a regular file that the user owns.
local cuhash = require "cuhash"
local support = require "spec.support"

local quote = support.quote_argument
local can_mount = select(2, support.run_shell "unshare -rm mount -t tmpfs none /proc 2>&1") == 0
local is_root = support.run_shell "id -u" == "0\n"

-- Lua statements that save `keys` to `path`, and raise on failure.
local writers = {
  ["an array"] = "assert(keys:save(path, { format = 'npy' }))",
  ["a table"] = "assert(cuhash.build(keys):save(path))",
  ["a picture"] = "assert(cuhash.render(keys, path, { width = 40 }))",
  ["a page file"] = [[
    assert(cuhash.bins.save(path, { cuhash.bins.fit(keys):bin(keys) }, { format = "zstd" }))]],
  ["a tiled table"] = [[
    local writer = assert(cuhash.tiled.create(path))
    writer:append(keys)
    assert(writer:finish())]],
}

local function run(format, ...)
  local output, status = support.run_shell("(" .. format:format(...) .. ") 2>&1")
  assert.equal(0, status, output)
  return output
end

local function create_directory() return run("mktemp -d %s", quote(support.get_path "XXXXXX")):sub(1, -2) end

for name, statement in pairs(writers) do
  -- A shell command that saves to `path` in a new process.
  local function get_command(path)
    return "spec/support/lua -e " .. quote(([[
      local cuhash, path = require "cuhash", %q
      cuhash.device "cpu"
      local keys = cuhash.random { shape = { 30000, 3 }, low = 0, high = 999, seed = 1 }
      %s]]):format(path, statement))
  end

  describe("saving " .. name, function()
    local expected, directory, path, link

    setup(function()
      run("%s", get_command(support.get_path "expected"))
      expected = support.read_file(support.get_path "expected")
    end)

    before_each(function()
      directory = create_directory()
      path, link = directory .. "/file", directory .. "/link"
    end)

    local function check_saved(listing)
      assert.is_true(expected == support.read_file(path))
      assert.equal(listing, run("ls -AF %s", quote(directory)))
    end

    it("creates the target of a chain of dangling links", function()
      run("cd %s && ln -s file next && ln -s %s link", quote(directory), quote(directory .. "/next"))
      run("%s", get_command(link))
      check_saved "file\nlink@\nnext@\n"
    end)

    it("writes through a link to standard output that is a pipe or a file", function()
      run("ln -s /proc/self/fd/1 %s && %s | cat > %s", quote(link), get_command(link), quote(path))
      check_saved "file\nlink@\n"
      local inode = run("truncate -s 9M %s && stat -c %%i %s", quote(path), quote(path))
      run("%s 1<> %s", get_command(link), quote(path))
      check_saved "file\nlink@\n"
      assert.equal(inode, run("stat -c %%i %s", quote(path)))
    end)

    it("writes into a named pipe", function()
      run("mkfifo %s", quote(link))
      run("timeout 60 cat %s > %s & %s && wait", quote(link), quote(path), get_command(link))
      check_saved "file\nlink|\n"
    end)

    local it_with_mounts = can_mount and it or pending

    it_with_mounts("writes into a bind-mounted file (needs user namespaces)", function()
      run("truncate -s 9M %s && touch %s", quote(path), quote(link))
      local mount = ("mount --bind %s %s"):format(quote(path), quote(link))
      run("unshare -rm sh -c %s", quote(mount .. " && " .. get_command(link)))
      check_saved "file\nlink\n"
    end)

    it_with_mounts("writes into a file mounted in a read-only directory (needs user namespaces)", function()
      run("touch %s && mkdir %s", quote(path), quote(link))
      local mount = ("(cd %s && mount -t tmpfs none link && touch link/inner && "
        .. "mount -o remount,ro link && mount --bind file link/inner)"):format(quote(directory))
      run("unshare -rm sh -c %s", quote(mount .. " && " .. get_command(link .. "/inner")))
      check_saved "file\nlink/\n"
    end)

    -- The sanitizers need /proc themselves.
    local it_without_proc = support.is_sanitized and pending or it_with_mounts

    it_without_proc("works without /proc (needs user namespaces, and no sanitizer)", function()
      run("unshare -rm sh -c %s", quote("mount -t tmpfs none /proc && " .. get_command(path)))
      check_saved "file\n"
    end)

    local it_as_root = is_root and it or pending

    it_as_root("keeps the owner, group and mode (needs root)", function()
      run("install -o 1234 -g 5678 -m 0640 /dev/null %s && %s", quote(path), get_command(path))
      check_saved "file\n"
      assert.equal("1234:5678 640\n", run("stat -c '%%u:%%g %%a' %s", quote(path)))
    end)
  end)
end

describe("saving", function()
  it("to a pipe whose reader has closed it is an error, not SIGPIPE", function()
    local path = create_directory() .. "/pipe"
    run("mkfifo %s", quote(path))
    local output = support.run_lua(([[
      local zeros = require("cuhash").zeros(1000000, { device = "cpu" })
      print(zeros:save(%q, { format = "npy" }))]]):format(path),
      ("timeout 60 head -c 1 %s > /dev/null & env --default-signal=PIPE"):format(quote(path)))
    assert.is_truthy(output:find(path .. ": Broken pipe", 1, true), output)
  end)

  it("to a cycle of links fails and leaves it", function()
    local directory = create_directory()
    run("ln -s a.npy %s", quote(directory .. "/a.npy"))
    support.assert_fails("Too many levels", cuhash.zeros(1):save(directory .. "/a.npy"))
    assert.equal("a.npy@\n", run("ls -AF %s", quote(directory)))
  end)
end)
