local cuhash = require "cuhash"
local support = require "spec.support"

local assert_raises = support.assert_raises

describe("the module", function()
  it("lists the CPU last, and rejects an unavailable device", function()
    local devices = cuhash.devices()
    assert.same({ "cuhash 0.1.0", "cpu" }, { cuhash._VERSION, devices[#devices] })
    assert_raises("cuda:40 is not available", cuhash.device, "cuda:40")
    assert_raises("cuda:40 is not available", cuhash.zeros, 1, { device = "cuda:40" })
    assert_raises("'cpu', 'cuda' or 'cuda:N' expected, got 'gpu'", cuhash.device, "gpu")
    assert_raises("threads: 1 to 1024", cuhash.threads, 0)
  end)

  it("propagates the error of a failed load that is passed as an argument", function()
    local path = support.get_path "a name long enough not to be quoted as a wrong value.npy"
    assert_raises(path .. ": No such file", cuhash.build, cuhash.load(path))
    assert_raises("unknown option 'sorted'", cuhash.unique, { 1 }, { sorted = true })
  end)

  it("takes its default device from CUHASH_DEVICE", function()
    local script = "print(require 'cuhash'.zeros(1):device())"
    assert.equal("cpu\n", (support.run_lua(script, "CUHASH_DEVICE=cpu")))
    assert.equal(cuhash.devices()[1] .. "\n", (support.run_lua(script, "CUHASH_DEVICE=")))
    assert.matches("cuda:40 is not available", (support.run_lua(script, "CUHASH_DEVICE=cuda:40")))
  end)

  it("starts threads for a large call, but not for a small one", function()
    if support.is_sanitized then return pending "a sanitized build always starts threads" end
    assert.equal("0\ttrue\n", (support.run_lua([[
      local cuhash = require "cuhash"
      local function get_thread_count()
        return io.open "/proc/self/status":read "a":match "Threads:%s*(%d+)"
      end
      cuhash.threads(4)
      local initial_count = get_thread_count()
      cuhash.build(cuhash.random { shape = { 10000, 3 }, low = 0, high = 99, seed = 1 })
      local started_count = get_thread_count() - initial_count
      cuhash.zeros { 2000000, 3 }
      print(started_count, get_thread_count() - initial_count > 0)]], "CUHASH_DEVICE=cpu")))
  end)

  it("has no NVTX hook, which would load a tool into a process that it does not track", function()
    assert.is_nil(support.read_file(package.searchpath("cuhash", package.cpath)):find "NVTX_INJECTION")
  end)

  it("can be unloaded while its threads are idle", function()
    assert.same({ "", 0 }, { support.run_lua [[
      local cuhash = require "cuhash"
      cuhash.threads(4)
      cuhash.build(cuhash.zeros({ 500000, 3 }, { device = "cpu" }))
    ]] })
  end)

  it("rejects an allocation that exceeds physical memory or the address space limit", function()
    assert_raises("out of memory", cuhash.zeros, 1 << 38, { device = "cpu" })
    -- A sanitizer's shadow memory does not fit under ulimit -v.
    if support.is_sanitized then return end
    assert.same({ "ok\n", 0 }, { support.run_lua([[
      local cuhash = require "cuhash"
      local index, keys = cuhash.build { { 1, 2, 3 } }, cuhash.zeros { 100000, 3 }
      for text, action in pairs {
        ["out of memory"] = function() return index:neighbors(keys, { kernel = 21 }) end,
        ["more than 65536 offsets"] = function() return index:neighbors(keys, { kernel = 2000 }) end,
        ["1 to 256 dimensions"] = function() return cuhash.build(keys:reshape { 1, 300000 }) end,
      } do
        assert(select(2, pcall(action)):find(text))
      end
      print(index:find(1, 2, 3) and "ok")
    ]], "ulimit -v 1000000; CUHASH_DEVICE=cpu") })
  end)
end)

describe("the CPU's vector instructions #vectors", function()
  local function get_expected_vectors(max_level)
    local flags = (support.read_file "/proc/cpuinfo":match "\nflags%s*:([^\n]*)" or "") .. " "
    local function has_flags(names)
      for name in names:gmatch "%S+" do
        if not flags:find(" " .. name .. " ", 1, true) then return false end
      end
      return true
    end
    if max_level == "baseline" or not has_flags "avx2 bmi2" then return "baseline" end
    local has_avx512 = has_flags "avx512dq avx512bw avx512vl avx512_vpopcntdq"
    return has_avx512 and max_level ~= "avx2" and "avx512" or "avx2"
  end

  it("are those that CUHASH_VECTORS selects for this run", function()
    assert.equal(get_expected_vectors(os.getenv "CUHASH_VECTORS"), cuhash.hardware "cpu")
  end)

  it("follow each value of CUHASH_VECTORS", function()
    for _, max_level in ipairs { "", "avx2", "baseline" } do
      local output = support.run_lua("io.write(require 'cuhash'.hardware 'cpu')",
        "CUHASH_VECTORS=" .. max_level)
      assert.equal(get_expected_vectors(max_level), output)
    end
  end)
end)
