-- Extra and misplaced arguments, and the escaping of control characters.
local command = require "spec.support.command"
local cuhash = require "cuhash"
local support = require "spec.support"

local assert_raises = support.assert_raises

-- The parameter count of each function in lua/cuhash/meta, by a name such as "Table:query".
-- Those of cuhash.mpi are omitted, because loading it initialises MPI.
local function get_parameter_counts()
  local counts = {}
  for name, parameters in cuhash.help():gmatch "([%w_.:]+)(%b())" do
    if not (parameters:find("...", 1, true) or name:find "^cuhash%.mpi%." or name:find "^Sharded:") then
      counts[name] = select(2, parameters:gsub("[%w_]+", ""))
    end
  end
  return counts
end

describe("an extra argument", function()
  it("raises in every function and method", function()
    local keys = cuhash.buffer { { 1, 2, 3 } }
    local cuts = cuhash.bins.fit(keys)
    local writer = assert(cuhash.tiled.create(support.get_path "extra.tiles"))
    writer:append(keys)
    assert(writer:finish())
    assert(keys:save(support.get_path "extra.npy"))
    assert(cuhash.bins.save(support.get_path "extra.page", { cuts:bin(keys) }))
    local receivers = {
      Buffer = keys, Table = cuhash.build(keys), Groups = cuhash.unique(keys), Pack = cuhash.pack.new(),
      Pool = cuhash.pool { 1 }, Cuts = cuts, Page = cuts:bin(keys), TiledWriter = writer,
      Pages = cuhash.bins.open(support.get_path "extra.page"),
      Merger = cuhash.create_merger(), Tree = cuhash.build_tree(keys),
      Chunks = cuhash.chunks(support.get_path "extra.npy"),
      Writer = cuhash.create_writer(support.get_path "extra.ply"),
      Map = cuhash.create_map { dims = 3, fields = {} },
      Tiled = cuhash.tiled.open(support.get_path "extra.tiles"),
    }
    local checked_count = 0
    for name, count in pairs(get_parameter_counts()) do
      local class, arguments = name:match "^(%w+):", {}
      local action = class and receivers[class] or cuhash
      for member in name:gmatch "[.:]([%w_]+)" do action = action[member] end
      if class then arguments[1], count = receivers[class], count + 1 end
      arguments[count + 1] = { axis = 2 }
      assert_raises(name:match "[%w_]+$" .. ": unexpected extra argument, got table", action,
        table.unpack(arguments, 1, count + 1))
      checked_count = checked_count + 1
    end
    assert.is_true(checked_count > 100)
  end)

  it("may be nil", function()
    assert.equal(3, cuhash.buffer { 1, 2 }:sum(nil))
  end)

  it("raises in an iterator, except for the control value of a for loop", function()
    assert(cuhash.buffer { 1, 2, 3 }:save(support.get_path "iterated.npy"))
    local chunks <close> = cuhash.chunks(support.get_path "iterated.npy", { rows = 1 })
    assert_raises("chunks: unexpected extra argument, got 2", chunks, 2)
    local values = {}
    for chunk in chunks do values[#values + 1] = chunk[1] end
    assert.same({ 1, 2, 3 }, values)
  end)

  it("is reported as the failure of the call that returned it", function()
    local index = cuhash.build { 1 }
    assert_raises("absent.npy: No such file", index.insert, index, cuhash.load(support.get_path "absent.npy"))
  end)

  it("raises when it is a named field of a list", function()
    local buffer, message = cuhash.zeros { 2, 2 }, "a list expected, got a table with the key string"
    assert_raises(message, cuhash.buffer, { 1, 2, dtype = "f32" })
    assert_raises(message, cuhash.build, { { 1, 2 }, batched = true })
    assert_raises(message, cuhash.zeros, { 2, 2, dtype = "f32" })
    assert_raises(message, cuhash.concat, { buffer, buffer, axis = 2 })
    assert_raises(message, buffer.columns, buffer, { 1, base = 0 })
    assert_raises(message, cuhash.quantize, buffer, { 1, 1, origin = 0.5 })
    assert.same({ 1, 2 }, cuhash.buffer(table.pack(1, 2)):totable())
  end)
end)

support.describe_each_device(_ENV, "a misplaced operand", function()
  it("raises when it is a number beside & or |", function()
    local buffer = cuhash.buffer { 2, 1, 0 }
    assert_raises("& is logical, not bitwise", function() return buffer & 1 end)
    assert_raises("& is logical, not bitwise", function() return 1 & buffer end)
    assert_raises("| is logical, not bitwise", function() return buffer | 4.0 end)
    assert.same({ true, false, false }, (buffer & { 1, 0, 1 }):totable())
    assert.same({ true, true, false }, (buffer | false):totable())
  end)

  it("raises when it is an index other than an integer", function()
    local buffer = cuhash.buffer { 2, 1, 0 }
    assert_raises("got cuhash.buffer; use gather for row numbers, or filter for a mask",
      function() return buffer[buffer:gt(0)] end)
    assert_raises("index: an integer expected, got table", function() return buffer[{ 1 }] end)
    assert_raises("index: an integer expected, got 1.5", function() return buffer[1.5] end)
    assert.same({ 1 }, { buffer[2.0], buffer[4] })
  end)

  it("is explained when it is another call's extra result", function()
    local keys, hint = cuhash.buffer { { 0, 0 }, { 0, 1 } }, "keep only the first result"
    local index = cuhash.build(keys)
    assert_raises(hint, cuhash.pairlist, index:neighbors(keys))
    assert_raises(hint, cuhash.build, index:keys())
    assert_raises(hint, cuhash.unique, cuhash.components(keys))
    assert_raises(hint, cuhash.buffer, keys:bounds())
    assert_raises(hint, index.contains, index, index:keys())
    assert_raises(hint, cuhash.union, keys, index:keys())
  end)
end)

describe("control characters", function()
  local raw, escaped = "a\27[2J\u{9b}\127é", "a\\x1B[2J\\u{9B}\\x7Fé"

  it("are escaped in errors, as is invalid UTF-8", function()
    assert_raises("got '" .. escaped .. "'", cuhash.device, raw)
    assert_raises("unknown option '" .. escaped .. "'", cuhash.build, {}, { [raw] = 1 })
    support.assert_fails(escaped, cuhash.load(raw .. ".npy"))
    assert_raises([['\x9B \xC0\x9B \xED\xA0\x80 \xF4\x90\x80\x80 €😀 \xE2\x82']], cuhash.device,
      "\x9b \xc0\x9b \xed\xa0\x80 \xf4\x90\x80\x80 €😀 \xe2\x82")
  end)

  it("are escaped by show", function()
    assert.is_truthy(cuhash.show(cuhash.pack.new():add(raw, { 1 })):find(escaped, 1, true))
    assert.equal([[{["\27\u{9B}"] = "\x9B"}]], cuhash.show { ["\27\u{9b}"] = "\x9b" })
  end)

  it("are escaped by the command", function()
    assert(cuhash.pack.new():add(raw, { 1 }):save(support.get_path "controls.bpk"))
    assert.is_truthy(command.check_output "info controls.bpk":find(escaped, 1, true))
    support.write_file("controls.csv", "x,y,z,a\x9bb\n1,2,3,4\n")
    assert.is_truthy(command.check_output "info controls.csv":find("a\\x9Bb", 1, true))
    command.assert_fails(1, "cuhash: " .. escaped .. ".csv: No such file",
      "info " .. support.quote_argument(raw .. ".csv"))
  end)
end)
