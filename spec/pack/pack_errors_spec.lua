local burnpack = require "spec.support.burnpack"
local cuhash = require "cuhash"
local support = require "spec.support"

local fails, quote = support.assert_fails, support.quote_argument
local map, text, tensor = burnpack.encode_map, burnpack.encode_text, burnpack.encode_tensor
local encode_pack = burnpack.encode_pack

local function assert_rejected(cause, bytes)
  fails(cause, cuhash.pack.parse(bytes))
  local path = support.write_file("bad.bpk", bytes)
  fails(path .. ": ", cuhash.pack.open(path))
end

describe("a damaged pack is rejected", function()
  local descriptor = tensor("U8", { 4 }, 0, 4)

  it("for an invalid preamble", function()
    assert_rejected("truncated", "")
    assert_rejected("truncated", "NRUB\1")
    assert_rejected("not a Burnpack file", "ply\nformat ascii 1.0\n")
    assert_rejected("version 2 is newer", "NRUB\2" .. encode_pack(""):sub(6))
    assert_rejected("over 100 MiB", "NRUB\1\0\255\255\255\255")
    assert_rejected("unexpected end of input", burnpack.encode_file "")
  end)

  it("for a bad shape", function()
    assert_rejected("do not match", encode_pack("abcd", "x", tensor("U8", { 5 }, 0, 4)))
    assert_rejected("do not match", encode_pack("abcd", "x", tensor("F64", {}, 0, 4)))
    assert_rejected("do not match", encode_pack("abcd", "x", tensor("U8", { 0 }, 0, 4)))
    assert_rejected("too large", encode_pack("", "x", tensor("U8", { 1 << 32, 1 << 32 }, 0, 0)))
    assert_rejected("too large", encode_pack("", "x", tensor("U8", { 0, -1 }, 0, 0)))
    assert_rejected("shape is not",
      encode_pack("abcd", "x", (descriptor:gsub("\x81\4", "\x81\x23"))))
  end)

  it("for bad offsets", function()
    assert_rejected("end before they start", encode_pack("abcd", "x", tensor("U8", { 4 }, 4, 0)))
    assert_rejected("exceed 2^60", encode_pack("abcd", "x", tensor("U8", { 4 }, -5, -1)))
    assert_rejected("truncated",
      encode_pack("abcd", "x", tensor("U8", { 4 }, 1 << 40, (1 << 40) + 4)))
    assert_rejected("not two", encode_pack("abcd", "x", (descriptor:gsub("\x82%z\4", "\x81\0"))))
    assert_rejected("not two",
      encode_pack("abcd", "x", (descriptor:gsub("\x82%z\4", "\x83\0\4\4"))))
  end)

  it("for an overlap", function()
    assert_rejected("overlaps", encode_pack("abcd", "x", descriptor, "y", descriptor))
    assert_rejected("overlaps",
      encode_pack("abcd", "x", descriptor, "y", tensor("U8", { 1 }, 3, 4)))
  end)

  it("for a duplicate name or key", function()
    local second_descriptor = tensor("U8", { 1 }, 4, 5)
    assert_rejected("'x' is a duplicate",
      encode_pack("abcde", "x", descriptor, "y", second_descriptor, "x", second_descriptor))
    assert_rejected("'tensors' is a duplicate",
      burnpack.encode_file(map("tensors", map(), "tensors", map())))
    assert_rejected("'k' is a duplicate",
      burnpack.encode_file(map("tensors", map(), "metadata", map("k", text "a", "k", text "b"))))
    assert_rejected("has a duplicate key",
      encode_pack("abcd", "x", tensor("U8", { 4 }, 0, 4, "dtype", text "I8")))
  end)

  it("for a record of the wrong type", function()
    assert_rejected("no list of tensors", burnpack.encode_file(map()))
    assert_rejected("a map expected",
      burnpack.encode_file(map("tensors", map(), "metadata", "\xf6")))
    assert_rejected("not UTF-8 text",
      burnpack.encode_file(map("tensors", map(), "metadata", map("k", "\1"))))
    assert_rejected("not UTF-8 text", encode_pack("abcd", "\xff", descriptor))
    assert_rejected("lacks one of", encode_pack("", "x", map("dtype", text "U8")))
    assert_rejected("dtype is not a name", encode_pack("abcd", "x", tensor("\1", { 4 }, 0, 4)))
    assert_rejected("param_id",
      encode_pack("abcd", "x", tensor("U8", { 4 }, 0, 4, "param_id", "\x20")))
  end)

  it("for deep nesting, or counts that exceed the input size", function()
    for _, level in ipairs { "\x81", "\x9f", "\xa1\0", "\xc1", "\x7f" } do
      assert_rejected("nesting depth exceeds 128",
        burnpack.encode_file(map("tensors", map(), "x", level:rep(200000) .. "\0")))
      assert_rejected("nesting depth exceeds 128",
        encode_pack("", "x", tensor(level:rep(200000) .. "\0", {}, 0, 0)))
    end
    for major = 2, 5 do
      assert_rejected("unexpected end of input",
        burnpack.encode_file(map("tensors", map(), "x", burnpack.encode_head(major, -1))))
    end
    assert_rejected("unexpected end of input",
      burnpack.encode_file(map("tensors", burnpack.encode_head(5, -1))))
  end)

  it("for more entries than the limit, which also applies to adding", function()
    local entries = {}
    for i = 1, 100001 do entries[i] = text(("%06d"):format(i)) .. text "" end
    local function parse_first_entries(count)
      local metadata = burnpack.encode_head(5, count) .. table.concat(entries, "", 1, count)
      return cuhash.pack.parse(burnpack.encode_file(map("tensors", map(), "metadata", metadata)))
    end
    fails("over 100000", parse_first_entries(100001))
    local full = parse_first_entries(100000):set("000001", "replaced")
    support.assert_raises("at most 100000", full.set, full, "more", "")
  end)

  it("when truncated by exactly its padding, to the size of the unaligned layout", function()
    local header = map("tensors", map("x", tensor("U8", { 999 }, 0, 999)))
    assert_rejected("truncated",
      burnpack.encode_file(header, ("x"):rep(999)):sub(1, 10 + #header + 999))
    local function encode_zero_tensor(version)
      local metadata = map("version", text(version))
      return burnpack.encode_unaligned(map("tensors", map("x", descriptor), "metadata", metadata),
        "\0\0\0\0")
    end
    for _, old in ipairs { "0.19.0", "0.19.1", "0.20.0-pre.4" } do
      assert(cuhash.pack.parse(encode_zero_tensor(old)))
    end
    for _, new in ipairs { "0.20.0", "0.20.0-pre.5", "0.21.0", "0.1.0" } do
      assert_rejected("truncated", encode_zero_tensor(new))
    end
  end)

  it("when it is in the unaligned layout with trailing bytes", function()
    assert_rejected("longer than",
      burnpack.encode_unaligned(map("tensors", map("x", descriptor)), ("x"):rep(999)))
  end)
end)

describe("an open pack", function()
  it("does not load a 10 GB tensor", function()
    local huge_size = 10 << 30
    local small, large = tensor("U8", { 4 }, 0, 4), tensor("U8", { huge_size }, 256,
      256 + huge_size)
    local path = support.write_file("huge.bpk", encode_pack("abcd", "huge", large, "small", small))
    assert(os.execute(("truncate -s %d %s"):format(512 + huge_size, quote(path))))
    local function get_resident_bytes()
      return support.read_file("/proc/self/statm"):match " (%d+)" * 4096
    end
    local before = get_resident_bytes()
    local pack <close> = assert(cuhash.pack.open(path))
    assert.equal("abcd", pack:get("small", { device = "cpu" }):bytes())
    assert.equal(huge_size, pack:info("huge").bytes)
    assert.is_true(get_resident_bytes() - before < 16 << 20)
    os.remove(path)
  end)

  it("reports a file that was truncated after opening", function()
    local path = support.get_path "truncated.bpk"
    assert(cuhash.pack.new():add("x", cuhash.zeros(99999)):save(path))
    local pack <close> = cuhash.pack.open(path)
    support.write_file("truncated.bpk", "")
    assert.same({ "x" }, pack:names())
    fails("truncated or modified", pack:get "x")
    fails("truncated or modified", pack:save(path))
  end)
end)

describe("a failed save preserves the old file and leaves no temporary file", function()
  local constructors = {
    pack = "cuhash.pack.new():add('x', keys)",
    table = "cuhash.build(keys)",
  }
  -- RLIMIT_FSIZE interrupts the write: with an error if SIGXFSZ is ignored, like a full disk, and
  -- otherwise by killing the process.
  local function save_under_limit(constructor, prefix)
    local directory = support.run_shell("mktemp -d " .. quote(support.get_path "XXXXXX")):match "[^\n]+"
    local path = directory .. "/existing.bpk"
    assert(cuhash.build({ 7, 9 }):save(path))
    local old = support.read_file(path)
    local output, status = support.run_lua(([[
      local cuhash = require "cuhash"
      cuhash.device "cpu"
      local keys = cuhash.random { shape = 99999, low = 0, high = 1 << 30, seed = 1 }
      print(%s:save(%q))]]):format(constructor, path), prefix
        .. "; ulimit -c 0; ulimit -f 128; exec")
    assert.equal(old, support.read_file(path))
    assert.equal("existing.bpk\n", (support.run_shell("ls -A " .. quote(directory))))
    return output, status, path
  end

  for kind, constructor in pairs(constructors) do
    it("when the file size limit is exceeded by a " .. kind, function()
      local output, _, path = save_under_limit(constructor, "trap '' XFSZ")
      assert.equal(("nil\t%s: File too large\n"):format(path), output)
    end)

    it("when the process is killed while writing a " .. kind, function()
      local output, status = save_under_limit(constructor, "true")
      assert.same({ "", 128 + 25 }, { output, status }) -- SIGXFSZ
    end)
  end
end)
