local cuhash = require "cuhash"
local colors = require "cuhash.colors"
local support = require "spec.support"

support.describe_each_device(_ENV, "the colour among fields", function()
  local expected = { { 200, 50, 25 } }

  it("is found under the usual names of channels", function()
    for _, names in ipairs {
      { "red", "green", "blue" }, { "R", "G", "B" }, { "diffuse_red", "Diffuse_Green", "diffuse blue" },
    } do
      local fields = { intensity = cuhash.buffer { 1 } }
      for i, name in ipairs(names) do fields[name] = cuhash.buffer { expected[1][i] } end
      assert.same(names, require("cuhash.internal").color_names.find_channels(fields))
      assert.same(expected, colors.extract_rgb(fields):totable())
    end
  end)

  it("is unpacked from integers, and from the bits of floats", function()
    for _, word in ipairs { 0x00c83219, 0xfec83219 } do
      local bytes = string.pack("<I4", word)
      for _, dtype in ipairs { "u32", "i32", "f32" } do
        local packed = cuhash.buffer(bytes, { dtype = dtype })
        assert.same(expected, colors.extract_rgb { RGBA = packed }:totable())
        assert.same(expected, colors.extract_rgb { rgb = packed:astype "f64" }:totable())
      end
    end
  end)

  it("is the first three columns of an N x 4 field", function()
    assert.same(expected, colors.extract_rgb { color = cuhash.buffer { { 200, 50, 25, 255 } } }:totable())
  end)

  it("is nil without all three channels", function()
    local field = cuhash.buffer { 1 }
    assert.is_nil(colors.extract_rgb { r = field, g = field, color = field })
  end)
end)
