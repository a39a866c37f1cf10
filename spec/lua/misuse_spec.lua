-- Calls every function with random invalid arguments. Any result or Lua error passes; a crash, a
-- hang or corrupted state fails.
local cuhash = require "cuhash"
local support = require "spec.support"

local function raise_error() error "a callback ran" end

-- Counted, since the pcall around each call would hide an error that a metamethod raised.
local metamethod_call_count = 0
local function count_call() metamethod_call_count = metamethod_call_count + 1 end

local function collect_functions(owner, prefix, functions)
  for name, value in pairs(owner) do
    if type(value) == "function" then functions[#functions + 1] = { prefix .. name, value } end
    if type(value) == "table" and name:find "^%a" then collect_functions(value, name .. ".", functions) end
  end
  return functions
end

local function create_handle_factories()
  local keys = cuhash.random { shape = { 9, 3 }, low = 0, high = 3, seed = 1 }
  local cuts = cuhash.bins.fit(keys)
  local function create_tiled_writer()
    local writer = assert(cuhash.tiled.create(support.get_path "misuse.tiles"))
    writer:append(keys)
    return writer
  end
  assert(create_tiled_writer():finish())
  assert(cuhash.bins.save(support.get_path "misuse.page", { cuts:bin(keys) }))
  assert(keys:save(support.get_path "misuse.npy"))
  return {
    function() return keys + 0 end,
    function() return keys / 2 end,
    function() return keys:columns { 1 }:reshape(9) end,
    function() return cuhash.zeros { 0, 3 } end,
    function() return cuhash.zeros { 3, 0 } end,
    function() return cuhash.buffer(7) end,
    function() return keys:astype "bool" end,
    function() return cuhash.build(keys) end,
    function() return cuhash.build {} end,
    function() return cuhash.unique(keys) end,
    function() return cuhash.build_tree(keys) end,
    function() return cuhash.pack.new():add("keys", keys) end,
    function() return cuhash.pool { 1, 2 } end,
    function() return cuhash.bins.fit(keys) end,
    function() return cuts:bin(keys) end,
    function() return cuhash.bins.open(support.get_path "misuse.page") end,
    function() return cuhash.tiled.open(support.get_path "misuse.tiles") end,
    create_tiled_writer,
  }
end

local option_names = { "dtype", "shape", "device", "out", "base", "kernel", "stride", "dilation",
  "offsets", "batch", "batched", "origin", "fill", "axis", "columns", "fields", "rows", "width",
  "color", "view", "memory", "max_bins", "cuts", "format", "resident", "id", "transpose" }

local function create_argument_generator(factories)
  local cyclic = {}
  local counting_metatable =
    { __index = count_call, __len = count_call, __pairs = count_call, __call = count_call }
  cyclic[1] = cyclic
  local plain_values = { true, false, 0, 1, 2, 3, -1, 0.5, 0 / 0, math.huge, 1 << 31, 1 << 45,
    math.maxinteger, math.mininteger, "", "\0", "cpu", "f32", "sum", "keys", "raw", {}, { 1, 2, 3 },
    { { 1, 2, 3 } }, { 1 << 62, 1 << 62 }, { { 1 }, 2 }, { "x" }, cyclic, io.stdout, raise_error,
    setmetatable({}, counting_metatable), setmetatable({ 1, 2 }, counting_metatable),
    support.get_path "misuse.npy" }
  local function generate_argument(is_nested)
    local kind = math.random(is_nested and 7 or 10)
    if kind <= 4 then return plain_values[math.random(#plain_values + 1)] end
    if kind == 10 then return { generate_argument(true), generate_argument(true) } end
    if kind > 7 then return { [option_names[math.random(#option_names)]] = generate_argument(true) } end
    local handle = factories[math.random(#factories)]()
    if math.random(8) == 1 and handle.close then handle:close() end
    return handle
  end
  return generate_argument
end

-- These functions change the state's settings, or print.
local skipped_functions =
  { device = true, threads = true, stream = true, help = true, ["bins.register"] = true }

support.describe_each_device(_ENV, "misuse", function()
  it("raises and never crashes", function()
    local lfs, original_directory = require "lfs", require "lfs".currentdir()
    lfs.chdir(support.get_path "")
    finally(function() lfs.chdir(original_directory) end)
    math.randomseed(tonumber(os.getenv "CUHASH_SPEC_SEED") or 8)
    local factories, targets, error_count = create_handle_factories(), collect_functions(cuhash, "", {}), 0
    for i, create_handle in ipairs(factories) do
      local class = debug.getmetatable(create_handle())
      for _, target in ipairs(collect_functions(class, "", {})) do
        targets[#targets + 1] = { i .. target[1], target[2], create_handle }
      end
    end
    table.sort(targets, function(a, b) return a[1] < b[1] end)
    local generate_argument = create_argument_generator(factories)
    for _, target in ipairs(targets) do
      local name, action, create_self = table.unpack(target)
      for _ = 1, skipped_functions[name] and 0 or create_self and 12 or 80 do
        local first = create_self and math.random(6) > 1 and create_self() or generate_argument()
        local arguments = { first, generate_argument(), generate_argument() }
        metamethod_call_count = 0
        if not pcall(action, table.unpack(arguments, 1, math.random(3))) then
          error_count = error_count + 1
        end
        assert.equal(0, metamethod_call_count, name .. " ran a metamethod of its argument")
      end
    end
    assert.is_true(error_count > #targets)
    assert.equal(2, cuhash.build { 7, 9 }:find(9))
  end)

  it("survives a finaliser that closes an operand in the middle of a call", function()
    local operand_to_close
    local function schedule_finalizer()
      setmetatable({}, { __gc = function() return operand_to_close and operand_to_close:close() end })
    end
    collectgarbage("incremental", 1, 400)
    collectgarbage() -- The pause applies from the end of a cycle.
    finally(function() collectgarbage("incremental", 200, 100) end)
    local interrupted_count = 0
    for _, action in ipairs {
      function(b) return #b:totable() end,
      function(b) return #cuhash.concat { b, b:totable() } // 2 end,
      function(b) return #b[1] * 50 end,
      function(b) return #cuhash.unique(b).inverse end,
    } do
      for _ = 1, 60 do
        operand_to_close = nil
        local buffer = cuhash.zeros { 2000, 40 }
        schedule_finalizer()
        operand_to_close = buffer
        local ok, result = pcall(action, buffer)
        assert.is_true(result == 2000 or not ok and result:find "closed" ~= nil, result)
        if tostring(buffer):find "closed" then interrupted_count = interrupted_count + 1 end
      end
    end
    assert.is_true(interrupted_count > 0)
  end)
end)
