-- Every reader, when its file changes while it is open.
local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local quote, modified = support.quote_argument, "truncated or modified while it was open"

local function run(format, ...)
  local output, status = support.run_shell(format:format(...) .. " 2>&1")
  assert.equal(0, status, output)
end

-- Unlike luassert's, this raises the message as a plain string.
local function require_result(result, message) return result or error(message, 0) end

local function create_points(seed)
  return cuhash.random { shape = { 20000, 3 }, low = 100, high = 999, seed = seed, device = "cpu" }
end

local function save_points(path, seed) assert(create_points(seed):save(path)) end

local function copy_fixture(fixture)
  return function(path, seed)
    local bytes = support.read_file(fixture)
    -- Another seed gives a file of the same size with other final bytes.
    support.write_file(path:match "[^/]+$", seed == 1 and bytes or bytes:sub(1, -41) .. ("\1"):rep(40))
  end
end

local function save_pages(format)
  return function(path, seed)
    local values = create_points(seed):astype "f32"
    local page = cuhash.bins.fit(create_points(1), { device = "cpu" }):bin(values)
    assert(cuhash.bins.save(path, { page, page }, { format = format }))
  end
end

-- Each opens a path, and returns a function that reads from it and returns the bytes or raises.

local function open_chunks(path)
  local chunks = cuhash.chunks(path, { rows = 1, width = 3 })
  chunks()
  return function() return chunks():bytes() end
end

local function open_pack(name, read)
  return function(path)
    local pack = assert(cuhash.pack.open(path))
    return function() return read(require_result(pack:get(name))):bytes() end
  end
end

local function open_pages(path)
  local file = assert(cuhash.bins.open(path))
  return function() return require_result(file:page(2)):coords():bytes() end
end

local function open_tiled(path)
  local tiled = assert(cuhash.tiled.open(path))
  return function() return tiled:query(create_points(1)):bytes() end
end

local readers = {
  { "chunks of .npy", "npy", save_points, open_chunks },
  { "chunks of text", "csv", save_points, open_chunks },
  { "chunks of PLY", "ply", save_points, open_chunks },
  { "chunks of PCD", "pcd", save_points, open_chunks },
  { "chunks of a pack", "bpk", save_points, open_chunks },
  { "chunks of ASCII PLY", "ply", copy_fixture "spec/fuzz/corpus/ply/ascii.ply", open_chunks },
  { "chunks of LZF PCD", "pcd", copy_fixture "spec/fuzz/corpus/pcd/compressed.pcd", open_chunks },
  { "chunks of LAS", "las", copy_fixture "spec/fuzz/corpus/las/format-3.las", open_chunks },
  { "chunks of LAZ", "laz", copy_fixture "spec/fixtures/three-chunks.laz", open_chunks },
  {
    "chunks of a raw scan",
    "bin",
    function(path, seed)
      support.write_file(path:match "[^/]+$", create_points(seed):astype("f32"):bytes())
    end,
    open_chunks,
  },
  { "a pack's tensor", "bpk", save_points, open_pack("values", function(x) return x end) },
  {
    "a pack's table",
    "bpk",
    function(path, seed) assert(cuhash.build(create_points(seed)):save(path)) end,
    open_pack("table", function(index) return (index:keys()) end),
  },
  { "a raw page file", "page", save_pages "raw", open_pages },
  { "a zstd page file", "page", save_pages "zstd", open_pages },
  {
    "a tiled table",
    "tiles",
    function(path, seed)
      local writer <close> = assert(cuhash.tiled.create(path))
      writer:append(create_points(seed))
      assert(writer:finish())
    end,
    open_tiled,
  },
}

-- Shell commands, in which $1 is the open file and $2 another of its format.
local overwrites = {
  ["is emptied"] = ': > "$1"',
  ["has a shorter file copied over it"] = 'truncate -s 100 "$2" && cp "$2" "$1"',
  ["has another file copied over it"] = 'cp "$2" "$1"',
  ["is overwritten with its time restored"] = 'touch -r "$1" "$2" && cp -p "$2" "$1"',
}
local metadata_changes = {
  ["has another file renamed over it"] = 'mv "$2" "$1"',
  ["is renamed"] = 'mv "$1" "$2"',
  ["is removed"] = 'rm "$1"',
  ["gets other permissions"] = 'chmod 400 "$1"',
}

support.describe_each_device(_ENV, "an open reader", function()
  for _, reader in ipairs(readers) do
    local name, extension, save, open = table.unpack(reader)
    local function define(description, body)
      if extension == "laz" then return files.it_with_laszip(_ENV, description, body) end
      it(description, body)
    end

    -- Returns the function that reads, and what it would have returned before `command`.
    local function open_and_run(command)
      local path, other = support.get_path("open." .. extension), support.get_path("other." .. extension)
      os.remove(path)
      os.remove(other)
      save(path, 1)
      save(other, 2)
      local expected, read = open(path)(), open(path)
      -- Before Linux 6.13 a file's times advance only with the scheduler's tick.
      run("sleep 0.011; sh -c %s sh %s %s", quote(command), quote(path), quote(other))
      return read, expected
    end

    define(("of %s fails once its file is overwritten"):format(name), function()
      for change, command in pairs(overwrites) do
        local is_read, message = pcall((open_and_run(command)))
        assert.is_false(is_read, "no error when the file " .. change)
        assert.is_truthy(message:find(modified, 1, true), message)
      end
    end)

    define(("of %s keeps the old contents through changes of metadata"):format(name), function()
      for change, command in pairs(metadata_changes) do
        local read, expected = open_and_run(command)
        assert.is_true(expected == read(), "other data when the file " .. change)
      end
    end)
  end

  files.it_with_laszip(_ENV, "of LAZ starts its decoders on the file that it opened", function()
    local path = support.write_file("old.laz", support.read_file "spec/fixtures/three-chunks.laz")
    local expected = assert(cuhash.load(path))
    local chunks <close> = cuhash.chunks(path, { rows = #expected })
    assert(os.rename(support.write_file("new.laz", support.read_file "spec/fixtures/format-8.laz"), path))
    assert.is_true(expected:equals(chunks()))
  end)

  it("leaves pages that it has returned intact", function()
    local path = support.get_path "kept.page"
    save_pages "raw"(path, 1)
    local page = assert(assert(cuhash.bins.open(path)):page(1))
    local expected = page:bytes()
    support.write_file("kept.page", "")
    assert.is_true(expected == page:bytes())
  end)
end)
