-- The limits of a container, read from cgroup files that are mounted in a private namespace.
local support = require "spec.support"

local can_mount = select(2, support.run_shell "unshare -rm mount -t tmpfs none /sys/fs/cgroup 2>&1") == 0

-- Runs Lua source on the CPU, as a member of the cgroups in `membership`, with `files` under /sys/fs/cgroup.
local function run_in_cgroup(membership, files, source, environment)
  local commands = { "mount -t tmpfs none /sys/fs/cgroup" }
  for path, text in pairs(files) do
    commands[#commands + 1] = ("echo %s | install -D /dev/stdin /sys/fs/cgroup/%s"):format(text, path)
  end
  commands[#commands + 1] = ("mount --bind %s /proc/$$/cgroup"):format(support.write_file("cgroup",
    membership))
  commands[#commands + 1] = 'exec "$@"'
  local prefix = ("env -u OMP_NUM_THREADS CUHASH_DEVICE=cpu %s unshare -rm sh -ec %s sh"):format(
    environment or "", support.quote_argument(table.concat(commands, "; ")))
  return (support.run_lua("local cuhash = require 'cuhash' " .. source, prefix))
end

local versions = {
  ["version 2"] = {
    membership = "0::/pod/job\n",
    one_cpu = { ["pod/cpu.max"] = "50000 100000", ["pod/job/cpu.max"] = "max 100000" },
    unlimited = { ["pod/job/cpu.max"] = "max 100000", ["pod/job/memory.max"] = "max" },
    one_gigabyte = {
      ["pod/memory.max"] = 1 << 30,
      ["pod/memory.swap.max"] = 0,
      ["pod/job/memory.max"] = "max",
    },
  },
  ["version 1"] = {
    membership = "5:cpuset:/\n4:memory:/docker/job\n3:cpuacct,cpu:/docker/job\n",
    one_cpu = { ["cpu/cpu.cfs_quota_us"] = 50000, ["cpu/cpu.cfs_period_us"] = 100000 },
    unlimited = { ["cpu/cpu.cfs_quota_us"] = -1, ["cpu/cpu.cfs_period_us"] = 100000 },
    one_gigabyte = {
      ["memory/memory.limit_in_bytes"] = 1 << 30,
      ["memory/memory.memsw.limit_in_bytes"] = 1 << 30,
    },
  },
}

for name, version in pairs(versions) do
  describe("a cgroup of " .. name, function()
    if not can_mount then return pending "needs a mount namespace" end
    local print_threads = "print(cuhash.threads())"

    it("bounds the default thread count by an ancestor's quota", function()
      assert.equal("1\n", run_in_cgroup(version.membership, version.one_cpu, print_threads))
    end)

    it("keeps the affinity mask's thread count when it has no quota", function()
      assert.equal(support.run_shell "env -u OMP_NUM_THREADS nproc",
        run_in_cgroup(version.membership, version.unlimited, print_threads))
    end)

    it("is overridden by OMP_NUM_THREADS", function()
      assert.equal("5\n",
        run_in_cgroup(version.membership, version.one_cpu, print_threads, "OMP_NUM_THREADS=5"))
    end)

    it("bounds memory", function()
      local output = run_in_cgroup(version.membership, version.one_gigabyte,
        "print(#cuhash.zeros(1 << 20), pcall(cuhash.zeros, 1 << 28))")
      assert.matches("^1048576\tfalse\tout of memory", output)
    end)
  end)
end
