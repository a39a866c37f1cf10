-- Files whose rows, lines, headers or name lists exceed the blocks in which they are read.
local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local function create_random(shape)
  return cuhash.random { shape = shape, low = -999, high = 999, seed = 1, device = "cpu" }
end

local function load(path, options)
  local values, fields = cuhash.load(path, options)
  return assert(values, fields), fields
end

describe("a .npy file", function()
  it("converts rows that are longer than any block", function()
    local values, path = create_random { 3, 300001 }, support.get_path "long.npy"
    assert(values:save(path))
    assert.is_true(values:astype("f64"):bytes() == load(path, { dtype = "f64" }):bytes())
  end)

  for _, shape in ipairs { { 3, 40000 }, { 40000, 3 }, { 1100, 100 }, { 300, 300 } } do
    local rows, width = table.unpack(shape)
    it(("of %d x %d in Fortran order is transposed"):format(rows, width), function()
      local stored, expected = {}, {}
      for index = 0, rows * width - 1 do
        stored[index + 1] = string.pack("<i4", index)
        expected[index + 1] = string.pack("<i4", index % width * rows + index // width)
      end
      local bytes = files.encode_npy("<i4", ("(%d, %d)"):format(rows, width), table.concat(stored), true)
      local path = support.write_file("fortran.npy", bytes)
      assert.is_true(table.concat(expected) == load(path):bytes())
      files.check_chunks(path, rows // 2, { dtype = "f64", fields = {} })
    end)
  end
end)

describe("text", function()
  local rows = ("1,2,3\n"):rep(1000)

  it("may have comments, blanks and rows that span blocks", function()
    for _, length in ipairs { 5000, 131072 - #rows, 400000 } do
      local comment, blanks = "#" .. ("c"):rep(length) .. "\n", (" "):rep(length)
      local text = comment .. rows .. comment .. blanks .. "\n" .. blanks .. "4,5,6\n" .. rows
      local path = support.write_file("long.csv", text)
      local values = load(path)
      assert.same({ 2001, 12015 }, { #values, values:sum() })
      assert.same({ { 4, 5, 6 } }, values:slice(1001, 1001):totable())
      files.check_chunks(path, 333)
      files.assert_rejected("line 2005: 'x' in column 2", "bad.csv", text .. "7,x,9\n")
    end
  end)

  it("gives integers of every length and sign, with any line end", function()
    local expected, lines = {}, {}
    for index = 1, 2000 do
      local value = 2147483647 // math.tointeger(10 ^ (index // 200 % 10))
      expected[index] = { value, -value, index }
      lines[index] = table.concat(expected[index], ",")
    end
    for _, line_end in ipairs { "\n", "\r\n", "\r" } do
      for first = 1, 2000, 200 do
        local path = support.write_file("integers.csv", table.concat(lines, line_end, first))
        assert.same(table.move(expected, first, 2000, 1, {}), load(path):totable())
      end
    end
  end)

  it("has any of 16,250 columns found by name, in any case", function()
    local names, cells, requested, expected = {}, {}, {}, {}
    for index = 1, 16250 do
      names[index], cells[index] = "Column" .. index, index
      expected[index] = 16251 - index
      requested[index] = (index % 2 == 0 and "Column" or "COLUMN") .. expected[index]
    end
    local text = table.concat(names, ",") .. "\n" .. table.concat(cells, ",") .. "\n"
    local values = load(support.write_file("wide.csv", text), { columns = requested })
    assert.same({ expected }, values:totable())
  end)
end)

describe("a PLY file", function()
  it("keeps 4,000 fields, and so a header of several blocks", function()
    local fields, path = {}, support.get_path "fields.ply"
    for index = 1, 4000 do fields["field" .. index] = cuhash.buffer { index, -index } end
    assert(create_random({ 2, 3 }):save(path, { fields = fields }))
    assert.same(files.to_lists(fields), files.to_lists(select(2, load(path, { fields = true }))))
  end)

  it("has its vertices found after faces of mixed lengths", function()
    local faces = (string.pack("<Bi4i4i4", 3, 1, 2, 3):rep(7) .. "\0" .. "\4" .. ("\3"):rep(16)):rep(9000)
    local header = "ply\nformat binary_little_endian 1.0\nelement face 81000\n"
      .. "property list uchar int vertex_indices\nelement vertex 1\n"
      .. "property int x\nproperty int y\nproperty int z\nend_header\n"
    local path = support.write_file("mesh.ply", header .. faces .. string.pack("<i4i4i4", 7, 8, 9))
    assert.same({ { 7, 8, 9 } }, load(path):totable())
  end)
end)
