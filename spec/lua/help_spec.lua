-- cuhash.help and cuhash.show.
local cuhash = require "cuhash"
local support = require "spec.support"

local function assert_contains(text, actual) assert.is_truthy(actual:find(text, 1, true), actual) end

describe("cuhash.help", function()
  local function has_summary(name)
    local text = assert(cuhash.help(name))
    return text:sub(1, #name + 1) == name .. "(" and text:find "^[^\n]+\n  %S"
  end

  it("covers every function", function()
    local function check_functions(prefix, functions)
      for name, value in pairs(functions) do
        if type(value) == "table" then check_functions(prefix .. name .. ".", value) end
        if type(value) == "function" then assert(has_summary(prefix .. name), prefix .. name) end
      end
    end
    check_functions("cuhash.", cuhash)
  end)

  it("covers every method, under the name of one class", function()
    local owners, class_count = {}, 0
    for owner in cuhash.help():gmatch "([%w.]+):" do owners[owner] = true end
    local function is_documented(owner, methods)
      for name in pairs(methods) do
        if not (cuhash.help(owner .. ":" .. name) and has_summary(owner .. ":" .. name)) then
          return false
        end
      end
      return true
    end
    for name, class in pairs(debug.getregistry()["cuhash.classes"]) do
      local is_covered = false
      for owner in pairs(owners) do is_covered = is_covered or is_documented(owner, class.methods) end
      assert(is_covered, name)
      class_count = class_count + 1
    end
    assert.is_true(class_count >= 4)
  end)

  it("returns a signature, a summary and the arguments", function()
    assert.equal([[
cuhash.pack.parse(bytes) -> cuhash.Pack?, string?
  Parses a pack from the bytes of a file.
    bytes: string]], cuhash.help "pack.parse")
    assert_contains("Buffer:slice(i [, j]) -> cuhash.Buffer\n", cuhash.help "slice")
    assert_contains("\n      transpose?: boolean", cuhash.help "Table:neighbors")
  end)

  it("accepts a function, or its qualified or unqualified name", function()
    local expected = cuhash.help "Table:insert"
    for _, name in ipairs { "insert", "t:insert", "index:insert", cuhash.build({}).insert } do
      assert.equal(expected, cuhash.help(name))
    end
    assert.equal(cuhash.help "cuhash.open", cuhash.help(cuhash.open))
    assert.equal(cuhash.help "cuhash.pack.open", cuhash.help(cuhash.pack.open))
    support.assert_fails("no help for 'nothing'", cuhash.help "nothing")
    support.assert_fails("not a function of cuhash", cuhash.help(print))
    support.assert_raises("a string or a function expected", cuhash.help, 3)
  end)
end)

support.describe_each_device(_ENV, "cuhash.show", function()
  local function show_body(value)
    local title, rest = cuhash.show(value):match "^([^\n]*)\n?(.*)$"
    assert.equal(tostring(value), title)
    return rest
  end

  it("formats a buffer's first and last rows and columns", function()
    local values = {}
    for i = 1, 132 do values[i] = i end
    assert.equal([[
   1:    1    2    3    4  ...    8    9   10   11
   2:   12   13   14   15  ...   19   20   21   22
   3:   23   24   25   26  ...   30   31   32   33
   4:   34   35   36   37  ...   41   42   43   44
  ...
   9:   89   90   91   92  ...   96   97   98   99
  10:  100  101  102  103  ...  107  108  109  110
  11:  111  112  113  114  ...  118  119  120  121
  12:  122  123  124  125  ...  129  130  131  132]],
      show_body(cuhash.buffer(values, { shape = { 12, 11 } })))
  end)

  it("formats each dtype with its own precision and signedness", function()
    local function show_as(values, dtype) return show_body(cuhash.buffer(values):astype(dtype)) end
    assert.equal("  1:  0.1  nan", show_as({ { 0.1, 0 / 0 } }, "f32"))
    assert.equal("  1:  6000000.0625", show_as({ 6000000.0625 }, "f64"))
    assert.equal("  1:  18446744073709551615",
      show_body(cuhash.buffer({ -1 }, { dtype = "u64" })))
    assert.equal("  true", show_body(cuhash.buffer(true)))
    assert.equal("", show_body(cuhash.zeros { 0, 3 }))
  end)

  it("lists tables, groups and packs, and prints only the title of closed ones", function()
    local keys = { { 5, 0 }, { 5, 0 }, { -8, 1 } }
    for value, expected in pairs {
      [cuhash.build(keys)] = "   5  0  -> row  1\n  -8  1  -> row  3",
      [cuhash.unique(keys)] = "  1:   5  0   count  2   first  1\n"
        .. "  2:  -8  1   count  1   first  3",
      [cuhash.pack.new():add("keys", keys)] = "  keys  i32  [3 x 2]",
    } do
      assert.equal(expected, show_body(value))
      value:close()
      assert.equal("", show_body(value))
    end
  end)

  it("formats Lua tables, including cyclic ones", function()
    local cyclic = { 1, "a\n", [true] = 2, size = { 3 } }
    assert.equal('{1, "a\\n", size = {3}, [true] = 2}', cuhash.show(cyclic))
    cyclic = {}
    cyclic[1] = cyclic
    assert.equal("{{{{...}}}}", cuhash.show(cyclic))
  end)
end)
