local cuhash = require "cuhash"
local support = require "spec.support"

support.describe_each_device(_ENV, "loading with a float dtype", function()
  -- The min magnitude that rounds to infinity.
  local limits = { f16 = 0x1.ffep15, bf16 = 0x1.ffp127, f32 = 0x1.ffffffp127 }

  for extension in ("npy bpk csv ply pcd"):gmatch "%S+" do
    it("rejects a finite value that overflows, in ." .. extension, function()
      local path = support.get_path("overflow." .. extension)
      for dtype, limit in pairs(limits) do
        assert(cuhash.buffer({ { limit * (1 - 2 ^ -52), math.huge, 0.1 } }, { dtype = "f64" }):save(path))
        local row = assert(cuhash.load(path, { dtype = dtype }))[1]
        assert.same({ true, math.huge }, { row[1] < limit, row[2] })
        assert(cuhash.buffer({ { 0, math.huge, 0.1 }, { 0, -limit, 0 } }, { dtype = "f64" }):save(path))
        local values, message = cuhash.load(path, { dtype = dtype })
        support.assert_fails("is not in the range of " .. dtype, values, message)
        assert.is_truthy(message:find "row 2" or message:find "line %d")
      end
    end)
  end

  it("rejects an integer that overflows", function()
    local path = support.get_path "overflow.npy"
    assert(cuhash.buffer { 1, 70000 }:save(path))
    support.assert_fails("row 2 holds a value that is not in the range of f16",
      cuhash.load(path, { dtype = "f16" }))
  end)

  support.it_with_data(_ENV, "rejects map coordinates as f16", "points/autzen_bmx_14.las", function(path)
    support.assert_fails("is not in the range of f16", cuhash.load(path, { dtype = "f16" }))
  end)
end)
