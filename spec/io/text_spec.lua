local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local expected_points = { { 1.5, -2, 3 }, { 4, 5.25, 6 }, { 7, 8, 9 } }

support.describe_each_device(_ENV, "delimited text", function()
  for name, text in pairs {
    commas = "1.5,-2,3\n4,5.25,6\n7,8,9\n",
    ["no last newline"] = "1.5,-2,3\n4,5.25,6\n7,8,9",
    tabs = "1.5\t-2\t3\n4\t5.25\t6\n7\t8\t9\n",
    ["aligned blanks"] = "  1.5   -2 3  \n\t4 5.25\t6\n7 8 9\n",
    ["padded commas"] = "1.5, -2, 3\n4 , 5.25 , 6\n7,8,9\n",
    ["semicolons and decimal commas"] = "x;y;z\n1,5;-2;3\n4;5,25;6\n7;8;9\n",
    ["blanks and decimal commas"] = "1,5 -2 3\n4 5,25 6\n7 8 9\n",
    ["quoted decimal commas"] = '"1,5",-2,3\n4,"5,25",6\n7,8,9\n',
    ["CRLF and a byte-order mark"] = "\u{feff}X,Y,Z\r\n1.5,-2,3\r\n4,5.25,6\r\n7,8,9\r\n",
    ["CR alone"] = "x,y,z\r1.5,-2,3\r4,5.25,6\r7,8,9\r",
    quotes = '"x","y","z"\n"1.5","-2","3"\n"4","5.25","6"\n"7","8","9"\n',
    ["blank lines, and empty rows at both ends"] = "\n,,\n1.5,-2,3\n\n4,5.25,6\n  \n7,8,9\n,,\n\n",
    comments = "# 1 2 3\n1.5 -2 3 # first\n// more\n4 5.25 6\n% last\n7 8 9\n",
    ["a comment after commas"] = "1.5,-2,3 # a, b\n4,5.25,6\n7,8,9\n",
    ["rows that are commented out"] = "#0,0,0\n1.5,-2,3\n#1,1,1\n# a,1,1\n4,5.25,6\n7,8,9\n",
    ["quoted labels that start with #"] = 'id,x,y,z\n"#1",1.5,-2,3\n"#2",4,5.25,6\nc,7,8,9\n',
    ["title rows"] = "Survey 12, north wing\nExported,2024,\n\nx,y,z\n1.5,-2,3\n4,5.25,6\n7,8,9\n",
    ["a title and no header"] = "Scan number 3\n1.5 -2 3\n4 5.25 6\n7 8 9\n",
    ["a count line"] = "3\n1.5 -2 3\n4 5.25 6\n7 8 9\n",
    ["several counts"] = "1\n1.5 -2 3\n2\n4 5.25 6\n7 8 9\n",
    ["a //X Y Z header and a count"] = "//Z Y X\n3\n3 -2 1.5\n6 5.25 4\n9 8 7\n",
    ["units in the header"] = "Y (m) X (m) Z [m]\n-2 1.5 3\n5.25 4 6\n8 7 9\n",
    ["a row of units"] = "y,x,z\nm,m,m\n-2,1.5,3\n5.25,4,6\n8,7,9\n",
    ["empty columns at both sides"] = ",1.5,-2,3,\n,4,5.25,6,\n,7,8,9,\n",
    labels = 'name,x,y,z\n"a, b",1.5,-2,3\nPoint #2,4,5.25,6\n,7,8,9\n',
    ["numbered labels"] = "x\ty\tz\tat\n1.5\t-2\t3\tRoom 1\n4\t5.25\t6\tRoom 2\n7\t8\t9\tRoom 3\n",
    ["other number syntaxes"] = "+1.5,\u{2212}2,3.\n.4e1,525E-2,06\n7,8,9\n",
  } do
    it("is read with " .. name, function()
      local values, dtype = files.read("a.CSV", text)
      assert.same({ expected_points, "f64" }, { values, dtype })
    end)
  end

  it("gives i32 only when every value is written as an integer that fits", function()
    local function get_dtype(text) return (select(2, files.read("a.txt", text))) end
    assert.equal("i32", get_dtype "-2147483648 2147483647\n")
    assert.equal("f64", get_dtype "1 2147483648\n")
    assert.equal("f64", get_dtype "1 2.0\n")
    assert.equal("f64", get_dtype "1 1e3\n")
    assert.equal("f64", get_dtype(("1 2\n"):rep(300) .. "1 nan\n"))
    assert.same({ { 1 }, { 2 } }, (files.read("a.txt", "1\n2\n")))
  end)

  it("infers the dtype of the positions and of each field separately", function()
    local text = "t,X,Y,Z,n,gap\n" .. ("1,2,3,4,5,6\n"):rep(300) .. "0.5,2,3,4,5,\n"
    local _, dtype, lists, fields = files.read("a.csv", text)
    assert.same({ "i32", "f64", "i32" }, { dtype, fields.t:dtype(), fields.n:dtype() })
    assert.same({ 1, 0.5, 6 }, { lists.t[1], lists.t[301], lists.gap[300] })
    assert.is_true(lists.gap[301] ~= lists.gap[301])
  end)

  it("gives positions of .xyz and .pts, and all columns of other text", function()
    assert.same({ { 1, 2, 3, 4 } }, (files.read("a.txt", "1 2 3 4\n")))
    local values, _, lists, fields = files.read("a.xyz", "P1 1 2 3 4\n")
    assert.same({ { { 1, 2, 3 } }, { ["5"] = { 4 } }, 4 }, { values, lists, fields[5][1] })
    assert.same({ { 1, 2, 3 } }, (files.read("a.pts", "1\n1 2 3 4\n")))
    files.assert_rejected("positions need 3 columns", "a.xyz", "1 2\n")
  end)

  it("gives selected columns and fields", function()
    local text = "a,B,c,d\n1,2,3,4\n"
    local values, _, lists =
      files.read("a.csv", text, { columns = { "c", 1, "b", 1 }, fields = { "a", 4 } })
    assert.same({ { { 3, 1, 2, 1 } }, { a = { 1 }, d = { 4 } } }, { values, lists })
    files.assert_rejected(
      "no column 'e' (its columns are: a, B, c, d)",
      "a.csv",
      text,
      { fields = { "e" } }
    )
    files.assert_rejected("several columns are named 'x'", "a.csv", "x,y,z,x\n1,2,3,4\n")
    files.assert_rejected(
      "several columns are named 'a'",
      "a.csv",
      "x,y,z,a,a\n1,2,3,4,5\n",
      { fields = true }
    )
  end)

  it("reads 64-bit integers exactly when asked", function()
    assert.same(
      { { math.maxinteger, math.mininteger, 2 } },
      (files.read("a.csv", "9223372036854775807,-9223372036854775808,2.0", { dtype = "i64" }))
    )
    assert.same({ { -1 } }, (files.read("a.csv", "18446744073709551615", { dtype = "u64" })))
    files.assert_rejected(
      "line 2: '256' in column 1 is not an integer in the range of u8",
      "a.csv",
      "1\n256",
      { dtype = "u8" }
    )
  end)

  it("infers a 64-bit integer type where f64 could round", function()
    local large = 1700000000123456789
    for _, prefix_row_count in ipairs { 0, 300 } do
      local text = "x,y,z,t,u,wide\n" .. ("1,2,3,4,5,6\n"):rep(prefix_row_count)
        .. "1,2,3,3000000000,5,6\n"
        .. ("1,2,3,%d,18446744073709551615,%d\n1,2,3,%d,1,1\n"):format(large, 1 << 53, -large - 1)
        .. ("1,2,3,4,5,6\n"):rep(3)
      local _, dtype, lists, fields = files.read("a.csv", text)
      assert.same({ "i32", "i64", "u64", "f64" },
        { dtype, fields.t:dtype(), fields.u:dtype(), fields.wide:dtype() })
      assert.same({ 3000000000, large, -large - 1 },
        { table.unpack(lists.t, prefix_row_count + 1, prefix_row_count + 3) })
      assert.equal(-1, lists.u[prefix_row_count + 2])
    end
    local values, dtype = files.read("a.csv", ("1,%d\n"):format(large))
    assert.same({ { { 1, large } }, "i64" }, { values, dtype })
  end)

  it("rounds a large integer among fractions only if dtype requests it", function()
    local text = "x,y,z,t\n" .. ("0,0,0,1700000000123456789\n"):rep(300) .. "0,0,0,\n"
    files.assert_rejected("line 2: '1700000000123456789' in column 4 is an integer that f64", "a.csv",
      text, { fields = true })
    assert.same({ 0.5, 2 ^ 60 }, files.read("a.csv", ("0.5,%d\n"):format(1 << 60))[1])
    assert.same({ 0.5, 2 ^ 53 }, files.read("a.csv", "0.5,9007199254740993\n", { dtype = "f64" })[1])
  end)

  it("reads the non-finite values that Visual C++ prints, also in the first row", function()
    local values = files.read("a.xyz", "1.#QNAN -1.#IND00 1.#QNAN0\n1.#INF -1.#INF00e+000 3\n")
    for _, value in ipairs(values[1]) do assert.is_true(value ~= value) end
    assert.same({ math.huge, -math.huge, 3 }, values[2])
  end)

  it("keeps the numbers of a column that starts with missing values", function()
    for _, marker in ipairs { "None", "", "<NA>", "\\N" } do
      local text = "x,y,z,v\n" .. ("1,2,3," .. marker .. "\n"):rep(300) .. "1,2,3,7\n"
      local lists = select(3, files.read("a.csv", text))
      assert.same({ 301, 7, true }, { #lists.v, lists.v[301], lists.v[1] ~= lists.v[1] })
    end
  end)

  it("names a column of words if all fields are requested", function()
    local text = "x,y,z,kind,v\n1,2,3,wall,4\n"
    assert.same({ v = { 4 } }, (select(3, files.read("a.csv", text))))
    files.assert_rejected("the column 'kind' is not numeric", "a.csv", text, { fields = "all" })
    files.assert_rejected("line 3: 'high' in column 5 is not a number; the option fields can exclude 'v'",
      "a.csv", text .. "1,2,3,roof,high\n", { fields = true })
    assert.same({ v = { 4 } }, (select(3, files.read("a.csv", "x,y,z,v\n1,2,3,4\n", { fields = "all" }))))
  end)

  it("reports whether its columns are named", function()
    for text, expected in pairs { ["a b c d\n1 2 3 4\n"] = true, ["1 2 3 4\n"] = false } do
      local chunks <close> = cuhash.chunks(support.write_file("a.txt", text))
      assert.equal(expected, chunks:has_column_names())
    end
  end)

  it("accepts 15.450 between semicolons if any later number has a decimal point", function()
    local values = files.read("a.csv", ("15.450;3.125\n"):rep(300) .. "0.125;1.000\n")
    assert.same({ 15.45, 3.125 }, values[1])
  end)

  it("may have no rows", function()
    assert.same({ 0, 0 }, cuhash.load(support.write_file("a.csv", "")):shape())
    assert.same({ 0, 3 }, cuhash.load(support.write_file("a.csv", "x,y,z,i")):shape())
    assert.same({ 0, 3 }, cuhash.load(support.write_file("a.pts", "0\n")):shape())
  end)

  for text, message in pairs {
    ["1,2,3\n4,5\n"] = "line 2: 3 columns expected, got 2",
    ["1 2\n\n3 4 5\n"] = "line 3: 2 columns expected, got 3",
    ["1,2,3\n4,5x,6\n"] = "line 2: '5x' in column 2 is not a number",
    ["1,x,3\n4,5,6\n7,8,9\n"] = "line 1: 'x' in column 2 is not a number",
    ["x,y,z\na,b,c\n1,2,3\n"] = "line 2: 'a' in column 1 is not a number",
    ["1,2,3\n4,,6\n"] = "line 2: '' in column 2 is a missing value",
    ["1,2\n#N/A,4\n"] = "line 2: '#N/A' in column 1 is a missing value",
    ["a,1,2\nb,3,4\n"] = "the option columns can exclude that column",
    ["x y z\n1 2 3 4\n"] = "line 1: the header names 3 columns, but line 2 has 4",
    ["3\n1 2 3\n4 5 6\n"] = "line 1: the count line declares 3 rows, but the file has 2",
    ["1,5;2,5\n1.234;2,5\n"] = "line 2: '1.234' in column 1 is not a number with a decimal comma",
    ["1,234\t5\t6\n7\t8\t9\n"] = "line 1: '1,234' in column 1 is ambiguous",
    ["15.450;4\n3;5\n"] = "line 1: '15.450' is ambiguous",
    ["15.450;4.000\n3.125;5.500\n"] = "line 1: '15.450' is ambiguous",
    ["1,2,3\n,,\n4,5,6\n"] = "line 2: ',,' may be a row of missing values",
    ["x;y;z\n;;\n4;5;6\n"] = "line 2: ';;' may be a row of missing values",
    ["1\t2\n\n\t\n4\t5\n"] = "line 3: '' may be a row of missing values",
    ['1\n""\n4\n'] = "line 2: '\"\"' may be a row of missing values",
    ["id,x,y,z\na,1,2,3\n#b,4,5,6\n"] = "line 3: '#b,4,5,6' may be a row or a comment",
    ["id,x,y,z\n%1,1,2,3\nb,4,5,6\n"] = "line 2: '%1,1,2,3' may be a row or a comment",
    ["id,x,y,z\n#1,1,2,3\n#2,4,5,6\n"] = "line 2: '#1,1,2,3' may be a row or a comment",
    ["#1 1 2 3\n#2 4 5 6\n"] = "line 1: '#1 1 2 3' may be a row or a comment",
    ["id,x,y,z\na,1,2,3\nTotal,1,2,3\n"] = "line 3: 'Total,1,2,3' may be a row of totals",
    ["? ? ?\n1 2 3\n4 5 6\n"] = "line 1: '?' in column 1 is not a number",
    ["1.#J -1.#J\n1 2\n4 5\n"] = "line 1: '1.#J' in column 1 is not a number",
    ["None,None\n1,2\n4,5\n"] = "line 1: 'None' in column 1 is a missing value",
    ["0.5\n9007199254740993\n"] = "line 2: '9007199254740993' in column 1 is an integer that f64",
    ["15 450;1 000;4\n3;4;5\n6;7;8\n"] = "line 1: '15 450' in column 1 is not a number",
    ['x,y,z,a\n1,2,3,"b\n4,5,6,c"\n'] = "line 2: '\"b' in column 4 opens a quote",
    ["hello\n"] = "line 1: numbers expected, got 'hello'",
    ["\xff\xfe1\0,\0002\0"] = "UTF-16",
  } do
    it("is rejected with: " .. message, function() files.assert_rejected(message, "a.txt", text) end)
  end

  it("takes the decimal mark as an option", function()
    assert.same({ { 1.234, 5 } }, (files.read("a.txt", "1,234\t5\n", { decimal = "," })))
    assert.same({ { 1.234 }, { 5 } }, (files.read("a.txt", "1.234;\n5;\n", { decimal = "." })))
  end)

  it("is written unquoted, with a header if it has fields", function()
    local path = support.get_path "a.csv"
    assert(cuhash.buffer { { 1, -2 }, { 3, 4 } }:save(path))
    assert.equal("1,-2\n3,4\n", support.read_file(path))
    assert(
      cuhash
        .buffer { { 0.1, 2, 1e300 } }
        :save(path, { fields = { ['a "b", c'] = { 7 }, n = { { 1, 2 } } } })
    )
    assert.equal('x,y,z,"a ""b"", c",n_1,n_2\n0.1,2.0,1e+300,7,1,2\n', support.read_file(path))
    assert.same(
      { ['a "b", c'] = { 7 }, n_1 = { 1 }, n_2 = { 2 } },
      files.to_lists(select(2, cuhash.load(path, { fields = true })))
    )
  end)

  it("is not written with names that break it or that a spreadsheet would run", function()
    local points, path = cuhash.buffer { { 1, 2, 3 } }, support.get_path "never.csv"
    for _, name in ipairs { "=1+1", "+a", "-a", "@a", "a;=1", "\t=1", "a\nb", "", "X" } do
      support.assert_raises("fields: ", points.save, points, path, { fields = { [name] = { 1 } } })
    end
    assert.is_nil(io.open(path))
  end)
end)

describe("long text", function()
  local rows = 60000
  local saved =
    cuhash.random { shape = { rows, 3 }, low = -1e7, high = 1e7, seed = 3, dtype = "f64" }

  it("is the same on any number of threads and in any chunks", function()
    local path, threads = support.get_path "long.csv", cuhash.threads()
    finally(function() cuhash.threads(threads) end)
    for _, count in ipairs { 1, 5 } do
      cuhash.threads(count)
      assert(saved:save(path))
      assert.equal(saved:bytes(), cuhash.load(path):bytes())
      files.check_chunks(path, 7001)
    end
  end)

  it("reports its first invalid line, after the chunks before it", function()
    local valid_lines = ("10 20 30\n"):rep(rows)
    local text = valid_lines .. "1 2\n" .. valid_lines .. "x\n"
    files.assert_rejected("line 60001: 3 columns", "a.txt", text)
    local chunks <close> = cuhash.chunks(support.write_file("a.txt", text), { rows = rows })
    assert.equal(rows, #chunks())
    support.assert_raises("line 60001: 3 columns", chunks)
  end)

  it("gives integers of every length, and widens to f64 at any row", function()
    local lines, expected = {}, {}
    for digits = 1, 18 do
      local value = math.tointeger(tonumber(("918273645546372819"):sub(1, digits)))
      lines[digits], expected[digits] = ("%d,%d\n"):format(value, -value), { value, -value }
    end
    assert.same(expected, (files.read("a.csv", table.concat(lines), { dtype = "i64" })))
    local path = support.write_file(
      "a.txt",
      "x y z n\n"
        .. ("0 0 0 1\n"):rep(rows)
        .. "0 0.5 0 1\n"
        .. ("0 0 0 1\n"):rep(rows)
        .. "0 0 0 0.5\n"
    )
    local values, fields = cuhash.load(path, { fields = true })
    assert.same({ 0.5, 2 * rows + 1.5 }, { values:sum(), fields.n:sum() })
    files.check_chunks(path, 50000)
  end)

  it("is rejected before allocating more cells than its size permits", function()
    local text = (("1,"):rep(60000) .. "\n"):rep(9) .. ("1\n"):rep(500000)
    files.assert_rejected("line 10: 60000 columns expected, got 1", "a.csv", text)
  end)

  it("reports an empty row at any distance before the next row", function()
    local valid_lines = ("10,20,30\n"):rep(rows)
    files.assert_rejected("line 60001: ',,'", "a.csv", valid_lines .. (",,\n"):rep(rows) .. "1,2,3\n")
    assert.equal(rows, #cuhash.load(support.write_file("a.csv", valid_lines .. (",,\n"):rep(rows))))
  end)

  it("may have very long lines", function()
    local comment = "#" .. ("-"):rep(600000) .. "\n"
    assert.same(
      { { 1, 2 }, { 3, 4 }, { 5, 6 } },
      (files.read("a.txt", "1 2\n3 4\n" .. comment .. "5 6\n" .. comment))
    )
  end)
end)
