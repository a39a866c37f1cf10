local cuhash = require "cuhash"
local support = require "spec.support"

local function random_keys(count, high, seed)
  local shape = { count, 3 }
  return cuhash.random { shape = shape, low = 0, high = high, seed = seed or 1, device = "cpu" }
end

local function create_writer(path, options) return assert(cuhash.tiled.create(path, options)) end
local function open_table(path, memory)
  return cuhash.tiled.open(path, { memory = memory, device = "cpu" })
end

local function create_directory(name)
  local directory = support.get_path(name)
  os.execute("mkdir " .. support.quote_argument(directory))
  return directory, function() return (support.run_shell("ls -A " .. support.quote_argument(directory))) end
end

describe("a tiled writer", function()
  it("gives the same file for any batches, and partitions recursively past its fan-out", function()
    local keys, files = random_keys(60000, 60), {}
    for _, size in ipairs { 60000, 777 } do
      local path = support.get_path "same.tiles"
      local writer = create_writer(path, { memory = "64KB" })
      for first = 1, #keys, size do
        assert.equal(first, writer:append(keys:slice(first, first + size - 1)))
      end
      assert.equal("cuhash.tiled.writer of 60000 rows", tostring(writer))
      assert(writer:finish())
      files[#files + 1] = support.read_file(path)
    end
    assert.is_true(files[1] == files[2])
    assert.equal("CUHTILES", files[1]:sub(1, 8))
    local tiled = open_table(support.get_path "same.tiles")
    assert.is_true(tiled:stats().tiles > 300 and tiled:stats().tiles < 700)
    assert.is_true(cuhash.check(keys, keys + 1, tiled:query(keys + 1)))
  end)

  it("accepts each key's row, which must ascend", function()
    local path, index = support.get_path "rows.tiles", cuhash.build(random_keys(9000, 20))
    local keys, rows = index:keys()
    rows = rows * (1 << 33)
    local writer <close> = create_writer(path, { memory = "64KB" })
    writer:append { { -1, -1, -1 } }
    support.assert_raises("rows: 2 to", writer.append, writer, keys:slice(1, 1), { rows = { 1 } })
    support.assert_raises("in entry 2, got 5", writer.append, writer, keys:slice(1, 2), { rows = { 5, 5 } })
    support.assert_raises("one for each of 2 keys", writer.append, writer, keys:slice(1, 2), { rows = { 5 } })
    writer:append(keys, { rows = rows })
    assert.equal(rows[#rows] + 1, writer:append { { -2, -2, -2 } })
    assert(writer:finish())
    assert.is_true(open_table(path):query(keys):equals(rows))
    assert.equal(1, open_table(path):find(-1, -1, -1))
  end)

  it("and its reader stay within their budget", function()
    local path, budget = support.get_path "budget.tiles", 4 << 20
    local batches = { random_keys(500000, 1 << 30), random_keys(500000, 70, 2), random_keys(500000, 1) }
    local out = cuhash.zeros(500000, { dtype = "i64", device = "cpu" })
    collectgarbage()
    cuhash.trim()
    local initial_bytes = cuhash.memory("cpu").used
    local writer = create_writer(path, { memory = budget })
    for _, batch in ipairs(batches) do writer:append(batch) end
    assert(writer:finish())
    local tiled <close> = open_table(path, "4MB")
    for _, batch in ipairs(batches) do
      assert.equal(#batch, tiled:query(batch, { out = out }):count())
    end
    assert.is_true(tiled:stats().file_bytes > 1.5 * budget)
    assert.is_true(cuhash.memory("cpu").peak - initial_bytes <= budget)
  end)

  it("reports progress, and can finish after that raises", function()
    local path, reported, should_fail = support.get_path "progress.tiles", {}, true
    local writer = create_writer(path, {
      memory = "64KB",
      progress = function(done, total)
        if should_fail and done > total * 0.7 then error "interrupted" end
        assert.equal(should_fail and 9000 or 9001, total)
        assert.is_true(done >= (reported[#reported] or 0))
        reported[#reported + 1] = done
      end,
    })
    writer:append(random_keys(9000, 100))
    support.assert_raises("interrupted", writer.finish, writer)
    assert.is_nil(io.open(path))
    assert.is_true(reported[1] < 2000)
    reported, should_fail = {}, false
    writer:append { { -1, -1, -1 } }
    assert.is_true(writer:finish())
    assert.is_true(#reported > 10)
    assert.equal(9001, reported[#reported])
    assert.equal(9001, open_table(path):find(-1, -1, -1))
    assert.equal(9000, open_table(path):query(random_keys(9000, 100)):count())
  end)

  it("keeps its rows when a finish stops at any point, with more appended each time", function()
    local path, report_count, stop_at, batches = support.get_path "resumed.tiles", 0, 0, {}
    local writer = create_writer(path, {
      memory = "64KB",
      progress = function()
        report_count = report_count + 1
        if report_count == stop_at then error "interrupted" end
      end,
    })
    repeat
      -- Later batches cluster in one corner, which the first cuts do not account for.
      batches[#batches + 1] = stop_at == 0 and random_keys(9000, 100) or random_keys(150, 12, stop_at)
      writer:append(batches[#batches])
      report_count, stop_at = 0, stop_at + 1
      local is_finished, result, message = pcall(writer.finish, writer)
      assert.is_truthy(is_finished and result or tostring(result):find "interrupted", message or result)
      assert.is_true(stop_at < 1000, "finish was still interrupted at its 1,000th report")
    until is_finished
    local keys = cuhash.concat(batches)
    assert.is_true(stop_at > 10)
    assert.equal(#cuhash.build(keys), #open_table(path))
    assert.is_true(cuhash.check(keys, keys, open_table(path):query(keys)))
  end)

  it("gives the same file on any number of threads, within its budget", function()
    local path, budget, files = support.get_path "threads.tiles", 32 << 20, {}
    local keys = cuhash.concat { random_keys(400000, 1 << 30), random_keys(400000, 70, 2),
      random_keys(99999, 1) }
    local threads = cuhash.threads()
    finally(function() cuhash.threads(threads) end)
    for _, count in ipairs { 1, 4 } do
      cuhash.threads(count)
      collectgarbage()
      cuhash.trim()
      local initial_bytes, writer = cuhash.memory("cpu").used, create_writer(path, { memory = budget })
      writer:append(keys)
      assert(writer:finish())
      assert.is_true(cuhash.memory("cpu").peak - initial_bytes <= budget)
      files[#files + 1] = support.read_file(path)
    end
    assert.is_true(files[1] == files[2])
    assert.is_true(open_table(path):stats().tiles > 8)
    assert.is_true(cuhash.check(keys, keys, open_table(path):query(keys)))
  end)

  it("survives being used or closed by its progress function", function()
    for method, message in pairs { finish = "from its progress function", close = "stopped" } do
      local path, writer = support.get_path "reentrant.tiles", nil
      writer = create_writer(path, { progress = function() writer[method](writer) end })
      writer:append { 1, 2 }
      support.assert_raises(message, writer.finish, writer)
      assert.is_nil(io.open(path))
    end
  end)

  it("leaves nothing when it is closed or killed, and keeps the old file intact", function()
    local directory, list_files = create_directory "unfinished"
    local path = directory .. "/t.tiles"
    local writer = create_writer(path, { memory = "64KB" })
    writer:append(random_keys(5000, 100))
    writer:close()
    assert.equal("", list_files())
    writer = create_writer(path)
    writer:append { 7 }
    assert(writer:finish())
    local output = support.run_lua(([[
      local cuhash = require "cuhash"
      local writer = cuhash.tiled.create(%q, { memory = "64KB", progress = function(done, total)
        if done < total * 0.8 then return end
        io.stdout:write("midway"):flush()
        os.execute("kill -KILL " .. io.open("/proc/self/stat"):read "n")
      end })
      writer:append(cuhash.random { shape = { 20000, 3 }, low = 0, high = 99, seed = 1 })
      print(writer:finish())]]):format(path), "exec")
    assert.equal("midway", output)
    assert.equal("t.tiles\n", list_files())
    assert.equal(1, open_table(path):find(7))
  end)

  it("reports a full disk, and keeps the rows that it had", function()
    local path = support.get_path "full.tiles"
    for _, memory in ipairs { "64KB", "32MB" } do
      local output = support.run_lua(([[
        local cuhash = require "cuhash"
        local writer = cuhash.tiled.create(%q, { memory = %q })
        local keys = cuhash.random { shape = { 300000, 3 }, low = 0, high = 1e9, seed = 1 }
        writer:append(keys:slice(1, 1000))
        print(pcall(writer.append, writer, keys))
        print(writer:append(keys:slice(-1000)), writer:finish())]]):format(path, memory),
        "trap '' XFSZ; ulimit -f 400;")
      assert.matches("^false\t.*full.tiles: File too large\n1001\ttrue\n$", output)
      assert.equal(2000, #open_table(path))
    end
  end)

  it("rejects misuse, and is unchanged by it", function()
    local path = support.get_path "misuse.tiles"
    support.assert_fails("No such file or directory", cuhash.tiled.create(path .. "/below"))
    support.assert_fails("Is a directory", cuhash.tiled.create "spec")
    support.assert_raises("unknown option 'device'", cuhash.tiled.create, path, { device = "cpu" })
    support.assert_raises("progress: a function expected", cuhash.tiled.create, path, { progress = true })
    local writer = create_writer(path, { batched = true })
    support.assert_raises("batched keys need a batch column", writer.append, writer, { 1, 2 })
    assert.equal(1, writer:append { { 1, 2 } })
    support.assert_raises("has 2 dimensions, but these have 3", writer.append, writer, { { 1, 2, 3 } })
    support.assert_raises("row 2", writer.append, writer, { { 3, 4 }, { 1, 0.5 } })
    support.assert_raises("more rows expected", writer.skip, writer, 1 << 62)
    assert.equal(2, writer:append { { 5, 6 } })
    assert(writer:finish())
    support.assert_raises("closed cuhash.tiled.writer", writer.append, writer, { { 1, 2 } })
    local tiled = open_table(path)
    local next_chunk = tiled:chunks()
    assert.equal(2, #tiled)
    tiled:close()
    support.assert_raises("closed cuhash.tiled", next_chunk)
    support.assert_raises("closed cuhash.tiled", tiled.query, tiled, {})
  end)
end)

describe("a tiled file", function()
  local fixture = "spec/fixtures/grid-v1.tiles"

  it("takes a budget as bytes or with a unit", function()
    local sizes = { [5000] = 5000, [2e9] = 2e9, ["4096"] = 4096, ["512MB"] = 512 << 20,
      ["1.5 GiB"] = 3 << 29, ["64k"] = 65536, [math.huge] = math.maxinteger }
    for input, bytes in pairs(sizes) do assert.equal(bytes, open_table(fixture, input):stats().memory) end
    assert.equal(1 << 30, open_table(fixture):stats().memory)
    for _, invalid in ipairs { 0, -1, 0 / 0, "MB", "12 parsecs", "1.2.3GB", "-1GB", {}, true } do
      support.assert_raises("memory: a number of bytes or a size", open_table, fixture, invalid)
    end
  end)

  it("reports the kind of corruption", function()
    local bytes = support.read_file(fixture)
    support.assert_fails("No such file", open_table(support.get_path "absent.tiles"))
    support.assert_fails("not a tiled table", open_table(support.write_file("bad.tiles", "")))
    support.assert_fails("truncated", open_table(support.write_file("bad.tiles", bytes:sub(1, 20))))
    support.assert_fails("truncated", open_table(support.write_file("bad.tiles", bytes:sub(1, -2))))
    support.assert_fails("damaged", open_table(support.write_file("bad.tiles", bytes .. "\0")))
    local newer_version = bytes:sub(1, 8) .. "\3" .. bytes:sub(10)
    support.assert_fails("version 1 to 2 expected, got 3",
      open_table(support.write_file("bad.tiles", newer_version)))
  end)

  it("detects a change to any byte", function()
    local bytes, all = support.read_file(fixture), {}
    for coords in open_table(fixture):chunks() do all[#all + 1] = coords end
    local keys = cuhash.concat(all)
    for offset = 1, #bytes do
      if offset <= 64 or offset > #bytes - 400 or offset % 37 == 0 then
        local flipped = string.char(bytes:byte(offset) ~ 1 << offset % 8)
        local changed = bytes:sub(1, offset - 1) .. flipped .. bytes:sub(offset + 1)
        local tiled <close>, message = open_table(support.write_file("changed.tiles", changed))
        if tiled then
          support.assert_raises("is damaged: its checksum is wrong", tiled.query, tiled, keys)
          support.assert_raises("changed.tiles: tile", function() for _ in tiled:chunks() do end end)
        else
          assert.matches("changed.tiles: ", message)
        end
      end
    end
  end)
end)
