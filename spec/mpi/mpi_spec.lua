-- Starts ranks on this machine, for cuhash.mpi, its C interface and `cuhash build --mpi`.
local command = require "spec.support.command"
local cuhash = require "cuhash"
local lfs = require "lfs"
local support = require "spec.support"

local module_directory = package.searchpath("cuhash", package.cpath):match "^(.*)/"
local build_directory, source_directory = os.getenv "CUHASH_BUILD", lfs.currentdir()
local command_path, is_emulated = build_directory .. "/bin/cuhash", module_directory:find "emulated$"

describe("require 'cuhash'", function()
  it("does not load MPI", function()
    local source = 'require "cuhash" print(io.open "/proc/self/maps":read "a":find "libmpi")'
    assert.equal("nil\n", (support.run_lua(source)))
  end)
end)

if not package.searchpath("cuhash.mpi", module_directory .. "/?.so") then
  return pending "cuhash.mpi (needs a build with MPI)"
end

-- Returns the combined output and the exit status. The ranks communicate through shared memory
-- only. MPI does not free all its memory, so failures.c checks for leaks instead of the sanitizer.
-- UCX's memory hooks crash when they patch the sanitizer's mmap, so they are disabled.
local function run_ranks(rank_count, program, arguments)
  local output, status = support.run_shell(("cd %s && LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH UCX_TLS=self,sm "
    .. "UCX_MEM_EVENTS=no ASAN_OPTIONS=detect_leaks=0 timeout -k 5 120 mpiexec -n %d %s %s "
    .. "</dev/null 2>&1"):format(
    support.quote_argument(support.get_path "."), support.quote_argument(module_directory), rank_count,
    support.quote_argument(program), arguments))
  assert.are_not.equal(124, status, "timeout: " .. output)
  return output, status
end

local function run_script(rank_count, source)
  support.write_file("script.lua", 'local mpi = require "cuhash.mpi"\n' .. source)
  return run_ranks(rank_count, command_path, "run script.lua")
end

for _, device in ipairs(support.devices) do
  describe("sharded tables on " .. device, function()
    for rank_count = 1, 4 do
      it(("match a plain table on %d ranks"):format(rank_count), function()
        local arguments = ("--device %s run %s ."):format(device,
          support.quote_argument(source_directory .. "/spec/mpi/ranks.lua"))
        assert.same({ ("passed on %s\n"):format(device):rep(rank_count), 0 },
          { run_ranks(rank_count, command_path, arguments) })
      end)
    end

    for _, input_kind in ipairs { "buffer", "iterator" } do
      it("need memory for a shard and a round, from a repetitive " .. input_kind, function()
        local arguments = ("--device %s run %s %s"):format(device,
          support.quote_argument(source_directory .. "/spec/mpi/memory.lua"), input_kind)
        assert.same({ "", 0 }, { run_ranks(2, command_path, arguments) })
      end)
    end

    it("report each failed allocation on all ranks, and leak nothing", function()
      local program = build_directory .. "/spec/mpi/mpi_failures" .. (is_emulated and "_emulated" or "")
      assert.same({ "", 0 }, { run_ranks(2, program, device .. " failures.tiles") })
    end)
  end)
end

describe("cuhash.mpi", function()
  it("fails the calls of other ranks when one exits", function()
    local output, status = run_script(2, [[
      assert(mpi.get_rank() == 0, "a script's error")
      mpi.build_table { 1 }]])
    assert.equal(1, status)
    assert.is_truthy(output:find("rank 1: the process has exited", 1, true), output)
  end)

  it("leaves no file if a rank is killed", function()
    local _, status = run_script(2, [[
      local sharded = mpi.build_table { mpi.get_rank() }
      local process_id = io.open "/proc/self/stat":read "n"
      if mpi.get_rank() == 1 then os.execute("sleep 0.1; kill -KILL " .. process_id) end
      sharded:save "killed.tiles"]])
    assert.are_not.equal(0, status)
    assert.is_nil(lfs.attributes(support.get_path "killed.tiles"))
  end)

  it("runs the examples of docs/mpi.md", function()
    for rank = 0, 1 do
      local points = cuhash.random { shape = { 50, 3 }, low = 0, high = 1, seed = rank, dtype = "f32" }
      assert(points:save(support.get_path(("part-%d.pcd"):format(rank))))
    end
    for source in support.read_file "docs/mpi.md":gmatch "```Lua\n(.-)```" do
      local output, status = run_script(2, source)
      assert.equal(0, status, output)
      assert.equal(100, assert(cuhash.tiled.open(support.get_path "scan.tiles")):stats().rows)
      assert(os.remove(support.get_path "scan.tiles"))
    end
  end)

  if not is_emulated then return end
  it("selects a GPU by the rank within the machine", function()
    support.write_file("device.lua", [[
      local mpi = require "cuhash.mpi"
      assert(mpi.build_table { 1 }:stats().device == "cuda:" .. mpi.get_rank() % 2)]])
    local arguments = ("CUHASH_DEVICE=cuda CUHASH_EMULATE_TWO_GPUS=1 %s run device.lua"):format(
      support.quote_argument(command_path))
    assert.same({ "", 0 }, { run_ranks(3, "env", arguments) })
  end)
end)

describe("cuhash build --mpi", function()
  local inputs = "nan.csv 1.npy table.bpk nan.csv 2.npy"

  setup(function()
    support.write_file("nan.csv", "nan,0,0\n0.1,0.2,0.3\nnan,0,0\n9,9,9\n")
    for seed = 1, 2 do
      local points = cuhash.random { shape = { 20 * seed, 3 }, low = 0, high = 9, seed = seed, dtype = "f64" }
      assert(points:save(support.get_path(seed .. ".npy")))
    end
    assert(cuhash.build({ { 1, 1, 1 }, { 1, 1, 1 }, { 18, 18, 18 } }, { size = 0.5 })
      :save(support.get_path "table.bpk"))
  end)

  it("numbers rows as one process does", function()
    local summary = command.check_output("build --size 0.5 -o expected.tiles " .. inputs)
    local expected <close> = assert(cuhash.tiled.open(support.get_path "expected.tiles"))
    for _, rank_count in ipairs { 2, 4 } do
      local output, status =
        run_ranks(rank_count, command_path, "build --mpi --size 0.5 -o ranks.tiles " .. inputs)
      assert.same({ summary, 0 }, { output:match "%d+ keys.*", status })
      local actual <close> = assert(cuhash.tiled.open(support.get_path "ranks.tiles"))
      assert.same(expected:stats().size, actual:stats().size)
      for keys, rows in expected:chunks() do assert.is_true(actual:query(keys):equals(rows)) end
    end
  end)

  it("rejects files of different ranks whose CRSs differ", function()
    for _, code in ipairs { 32617, 32618 } do
      local header = { crs = ('PROJCS["UTM",AUTHORITY["EPSG","%d"]]'):format(code) }
      assert(cuhash.buffer({ { 1.5, 2, 3 } }):save(support.get_path(code .. ".las"), { header = header }))
    end
    local output, status = run_ranks(2, command_path, "build --mpi -s 1 32617.las 32618.las -o none.tiles")
    assert.equal(1, status)
    assert.is_truthy(output:find "32617.*32618", output)
  end)

  it("reports a missing file once, with its rank, and writes nothing", function()
    local output, status = run_ranks(3, command_path, "build --mpi --size 1 1.npy missing.npy -o none.tiles")
    assert.equal(1, status)
    assert.equal(1, select(2, output:gsub("cuhash: rank 2: [^\n]*missing.npy", "")), output)
    assert.is_nil(lfs.attributes(support.get_path "none.tiles"))
  end)
end)
