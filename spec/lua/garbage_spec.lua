-- Collection of the native memory and file descriptors of unreachable handles.
local cuhash = require "cuhash"
local support = require "spec.support"

local MEGABYTE = 1 << 20

support.describe_each_device(_ENV, "native garbage", function()
  for _, mode in ipairs { "incremental", "generational" } do
    for _, heap_megabytes in ipairs { 0, 80, 200 } do
      it(("is bounded beside a %d MB string in %s mode"):format(heap_megabytes, mode), function()
        local previous_mode = collectgarbage(mode)
        finally(function() collectgarbage(previous_mode) end)
        local text = ("x"):rep(1024):rep(1024 * heap_megabytes)
        local coords <close> = cuhash.zeros { 500000, 2 }
        collectgarbage()
        cuhash.trim()
        local native_bytes, heap_bytes = cuhash.memory().used, collectgarbage "count" * 1024
        for _ = 1, 60 do coords:slice(1) end
        local max_bytes = 4 * native_bytes + math.max(heap_bytes / 2, 32 * MEGABYTE) + 24 * MEGABYTE
        assert.is_true(cuhash.memory().peak < max_bytes, cuhash.memory().peak .. " bytes at the peak")
        assert.equal(heap_megabytes * MEGABYTE, #text)
      end)
    end
  end
end)

describe("an unreachable pack", function()
  it("is collected for the size of its metadata", function()
    assert.same({ "nil\n", 0 }, { support.run_lua [[
      local cuhash = require "cuhash"
      local packs, text = setmetatable({}, { __mode = "v" }), ("x"):rep(1 << 20)
      collectgarbage "incremental"
      collectgarbage()
      for i = 1, 20 do packs[i] = cuhash.pack.new():set("note", text) end
      print(packs[1])]] })
  end)
end)

describe("unreachable file handles", function()
  local prelude = [[
    local cuhash = require "cuhash"
    local heap = ("x"):rep(1024):rep(16 << 10)
    local keys = cuhash.buffer { { 1, 2, 3 } }
    local function get_path(name) return os.getenv "DIRECTORY" .. name end
    local page = cuhash.bins.fit(keys):bin(keys)
    local function create_tiled() return cuhash.tiled.create(get_path "dropped.tiles") end
    local function save_tiled()
      local writer, message = create_tiled()
      if not writer then return nil, message end
      writer:append(keys)
      return writer:finish()
    end
    local writers = {
      save_tiled,
      function() return keys:save(get_path "dropped.npy") end,
      function() return cuhash.build(keys):save(get_path "dropped.bpk") end,
      function() return cuhash.pack.new():save(get_path "dropped_pack.bpk") end,
      function() return cuhash.bins.save(get_path "dropped.page", { page }) end,
      function() return cuhash.render(keys, get_path "dropped.png", { width = 16, height = 16 }) end,
    }
    local openers = {
      create_tiled,
      function() return cuhash.tiled.open(get_path "dropped.tiles") end,
      function() return cuhash.chunks(get_path "dropped.npy") end,
      function() return cuhash.load(get_path "dropped.npy") end,
      function() return cuhash.pack.open(get_path "dropped.bpk") end,
      function() return cuhash.open(get_path "dropped.bpk") end,
      function() return cuhash.bins.open(get_path "dropped.page") end,
    }
    for _, write in ipairs(writers) do assert(write()) end
  ]]

  local function assert_succeeds(source)
    local prefix = "ulimit -n 64; CUHASH_DEVICE=cpu DIRECTORY=" .. support.quote_argument(support.get_path "")
    assert.same({ "done\n", 0 }, { support.run_lua(prelude .. source .. " print 'done'", prefix) })
  end

  it("leave descriptors for the host's io.open", function()
    assert_succeeds [[
      for _, open in ipairs(openers) do
        for _ = 1, 150 do
          assert(open())
          local files = {}
          for i = 1, 20 do files[i] = assert(io.open "/dev/null") end
          for _, file in ipairs(files) do file:close() end
        end
      end]]
  end)

  it("are collected, and the call is retried, when no descriptor is free", function()
    assert_succeeds [[
      collectgarbage "stop"
      for _, actions in ipairs { writers, openers } do
        for _, action in ipairs(actions) do
          while io.open "/dev/null" do end
          assert(action())
        end
      end]]
  end)

  it("are not confused with live ones, which exhaust the descriptors", function()
    assert_succeeds [[
      local live, writer, message = {}, create_tiled()
      while writer do
        live[#live + 1] = writer
        writer, message = create_tiled()
      end
      assert(message:find "Too many open files", message)
      assert(live[1]:append(keys) == 1)]]
  end)
end)
