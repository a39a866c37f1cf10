local command = require "spec.support.command"
local cuhash = require "cuhash"
local support = require "spec.support"

local FIXTURE = "spec/fixtures/map_v1.bpk"

local function create_map()
  local map = cuhash.create_map {
    dims = 3, fields = { count = "i32", sum = { "f64", 2 }, seen = "bool" }, size = 0.5, origin = { 1, 2, 3 },
  }
  map:set_values({ { 0, 0, 0 }, { 5, -2, 7 }, { 9, 9, 9 }, { 1, 0, 0 } },
    { count = { 1, 2, 3, 4 }, sum = { 0.5, -1 }, seen = true })
  return map:erase_keys { { 9, 9, 9 }, { 0, 0, 0 } }
end

-- Returns a copy of the fixture with other tensors or metadata, by name.
local function modify_fixture(changes)
  local source, pack = assert(cuhash.pack.open(FIXTURE)), cuhash.pack.new()
  for _, name in ipairs(source:names()) do
    if changes[name] ~= false then pack:add(name, changes[name] or source:get(name)) end
  end
  pack:set("cuhash.map.map", changes.metadata or source:metadata()["cuhash.map.map"])
  return support.write_file("modified.bpk", pack:bytes())
end

support.describe_each_device(_ENV, "a map file", function(device)
  it("of version 1 opens with its slots, free slots, values and grid", function()
    local map <close> = assert(cuhash.open(FIXTURE))
    local coords, values, slots = map:get_items()
    assert.same({ { { 5, -2, 7 }, { 1, 0, 0 } }, { 2, 4 }, { 2, 4 }, { 0.5, -1 }, true },
      { coords:totable(), slots:totable(), values.count:totable(), values.sum[2], values.seen[1] })
    local stats = map:stats()
    assert.same({ count = "i32", sum = { "f64", 2 }, seen = "bool" }, stats.fields)
    assert.same({ { 0.5, 0.5, 0.5 }, { 1, 2, 3 }, device }, { stats.size, stats.origin, map:device() })
    assert.same({ 1, 3, 5 }, map:set_values(coords + 50, {}):set_value("count", 1, 7, 7, 7)
      :query { { 55, 48, 57 }, { 51, 50, 50 }, { 7, 7, 7 } }:totable())
  end)

  it("has the same bytes on every device", function()
    assert.is_true(create_map():save(support.get_path "map.bpk"))
    assert.equal(support.read_file(FIXTURE), support.read_file(support.get_path "map.bpk"))
  end)

  it("holds several maps and tables by name, and an empty map", function()
    local pack = cuhash.pack.new():add("full", create_map())
    pack:add("empty", cuhash.create_map { dims = 2, batched = true, fields = {} })
    assert.same({ "empty", "full" }, pack:maps())
    support.assert_raises("already has 'full'", pack.add, pack, "full", { 1 })
    support.assert_fails("2 maps; select one by name",
      cuhash.open(support.write_file("maps.bpk", pack:bytes())))
    local path = support.write_file("mixed.bpk", pack:add("index", cuhash.build { 4 }):bytes())
    assert.equal(1, cuhash.open(path):find(4))
    assert.equal(2, #cuhash.open(path, { name = "full" }))
    assert.is_true(cuhash.open(path, { name = "empty" }):stats().batched)
  end)

  it("is rejected if it is damaged or newer", function()
    for _, case in ipairs {
      { "checksum does not match", { ["map.values.count"] = { 2, 5 } } },
      { "checksum does not match", { ["map.values.count"] = cuhash.buffer({ 2, 4 }, { dtype = "u32" }) } },
      { "checksum does not match", { ["map.free"] = { 0, 2 } } },
      { "tensor 'map.values.sum' is missing", { ["map.values.sum"] = false } },
      { "wrong types or shapes", { ["map.fields"] = { 1 } } },
      { "metadata is malformed", { metadata = "version=1" } },
      { "has version 2, newer", { metadata = "version=2" } },
    } do
      support.assert_fails(case[1], cuhash.open(modify_fixture(case[2])))
    end
  end)

  it("is known to show, info and view", function()
    assert.matches("^cuhash.map of 2 keys, 3%-D, on [%w:]+; fields: count, seen, sum\n"
      .. " +5 +%-2 +7 +%-> slot +2 +count +2 +seen +true +sum +0.5 +%-1\n", cuhash.show(create_map()))
    support.write_file("shown.bpk", support.read_file(FIXTURE))
    assert.matches("map +map: 2 keys, 3%-D; fields: count, seen, sum", command.check_output "info shown.bpk")
    command.check_output "view shown.bpk --color count -o shown.png"
    assert.equal("\137PNG", support.read_file(support.get_path "shown.png"):sub(1, 4))
  end)
end)

describe("the example of a rolling map", function()
  it("counts hits and keeps only the voxels in range", function()
    local output, status = support.run_shell(
      ("LUA_PATH_5_4=%s spec/support/lua scripts/examples/rolling_map.lua 2>&1"):format(
        support.quote_argument("scripts/?.lua;" .. package.path)))
    assert.equal(0, status, output)
    local voxel_count, slot_count, evicted_count =
      output:match "50 frames: (%d+) voxels in (%d+) slots, (%d+) evicted"
    assert.is_true(tonumber(slot_count) < 1.5 * voxel_count, output)
    assert.is_true(tonumber(evicted_count) > tonumber(slot_count), output)
    assert.matches("0 centroids outside their voxels", output)
    assert.matches("flight path is at x = 88\n", output)
  end)
end)
