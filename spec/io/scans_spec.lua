-- Third-party files, compared with statistics that other programs computed.
local cuhash = require "cuhash"
local files = require "spec.support.files"
local support = require "spec.support"

local function check_statistics(directory, line)
  local name, rows, dropped, size, voxels, pairs27 = line:match(("([^\t]+)\t"):rep(6))
  local path, options = directory .. name, { width = 4 }
  local points, message = cuhash.load(path, options)
  local groups = cuhash.voxelize(assert(points, message), tonumber(size))
  local hits = cuhash.build(groups.coords):neighbors(groups.coords):count()
  assert.same(
    { name, tonumber(rows), 3, tonumber(dropped), tonumber(voxels), tonumber(pairs27) },
    { name, #points, points:shape()[2], groups.dropped, #groups.coords, hits }
  )
  files.check_chunks(path, #points // 3 + 1, options)
end

-- Checks the files of expected.tsv that are LAZ, or those that are not.
local function check_files(path, is_laz)
  local previous, count = cuhash.device(), 0
  finally(function() cuhash.device(previous) end)
  cuhash.device "cpu"
  for line in support.read_file(path):gmatch "\n([^\n]+)" do
    if (line:find "^[^\t]+%.laz\t" ~= nil) == is_laz then
      check_statistics(path:match ".*/", line)
      count = count + 1
    end
  end
  assert.is_true(count > 0)
end

describe("public point files", function()
  support.it_with_data(_ENV, "give their expected statistics", "points/expected.tsv", function(path)
    check_files(path, false)
  end)

  local laz_spec = {
    it = function(name, body) files.it_with_laszip(_ENV, name, body) end,
    pending = pending,
  }
  support.it_with_data(laz_spec, "in LAZ give their statistics", "points/expected.tsv", function(path)
    check_files(path, true)
  end)

  for name, statistics in pairs {
    ["room_coords.npy"] = { 112586, 37020, 5973626322, 56630, 3092240302 },
    ["autzen_coords.csv"] = { 1065, 779, 553825, 531, 284495 },
  } do
    support.it_with_data(_ENV, name .. " gives its sums", "points/" .. name, function(path)
      local coords = assert(cuhash.load(path, { device = "cpu" }))
      local index = cuhash.build(coords)
      local shifted = index:query(coords + { 1, 0, 0 })
      assert.equal("i32", coords:dtype())
      assert.same(
        statistics,
        { #coords, #index, index:query(coords):sum(), shifted:count(), shifted:sum() }
      )
    end)
  end
end)
