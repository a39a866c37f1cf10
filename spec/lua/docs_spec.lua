-- Runs the Lua examples and the `cuhash` command lines of the README and docs/.
local cuhash = require "cuhash"
local lfs = require "lfs"
local support = require "spec.support"

local pages = { "README.md" }
for name in lfs.dir "docs" do pages[#pages + 1] = name:find "%.md$" and "docs/" .. name or nil end
table.sort(pages)

local points = cuhash.random { shape = { 500, 3 }, low = 0, high = 1, seed = 1, dtype = "f32" }
local directory = support.get_path "docs"

local CLOUD_NAMES =
  { "room.pcd", "other.pcd", "county.las", "county.laz", "city.laz", "north.laz", "south.laz" }

local function iterate_code_blocks(page, language)
  return support.read_file(page):gmatch("```" .. language .. "\n(.-)```")
end

-- The globals that an example may use without defining them.
local function create_environment()
  local coords = cuhash.quantize(points, 0.1)
  local function discard() end
  return setmetatable({
    cuhash = cuhash, points = points, coords = coords, index = cuhash.build(coords),
    features = points, train = points, test = points, print = discard, io = { write = discard },
  }, { __index = _G })
end

describe("the documentation", function()
  setup(function()
    lfs.mkdir(directory)
    for _, name in ipairs(CLOUD_NAMES) do assert(points:save(directory .. "/" .. name)) end
    local vertices, faces = cuhash.extract_faces { { 0, 0, 0 }, { 1, 0, 0 } }
    for _, name in ipairs { "statue.ply", "statue.obj" } do
      assert((vertices * 0.1):save(directory .. "/" .. name, { faces = faces }))
    end
  end)

  for _, page in ipairs(pages) do
    for example in iterate_code_blocks(page, "lua") do
      it(("runs %s: %s"):format(page, example:match "[^\n]*"), function()
        local original_directory = lfs.currentdir()
        lfs.chdir(directory)
        finally(function() lfs.chdir(original_directory) end)
        assert(load(example, "=" .. page, "t", create_environment()))()
      end)
    end
    for example in iterate_code_blocks(page, "sh") do
      for arguments in ("\n" .. example):gmatch "\n[%a/]*cuhash ([^\n]*)" do
        it(("runs %s: cuhash %s"):format(page, arguments), function()
          local output, status = support.run_shell(
            ('cd %s && "$CUHASH_BUILD/bin/cuhash" --device cpu %s 2>&1'):format(directory, arguments))
          assert.equal(0, status, output)
        end)
      end
    end

    it("has no broken link in " .. page, function()
      local missing = {}
      for target in support.read_file(page):gmatch "%]%(([^)#:]+)[)#]" do
        if not lfs.attributes(page:match "^(.-)[^/]*$" .. target) then missing[#missing + 1] = target end
      end
      assert.same({}, missing)
    end)
  end
end)
