-- Finds the rows of a test set that a model trained on binned values cannot distinguish from training
-- rows. They inflate its score, and comparing floats misses those that were rounded.
-- Usage: scripts/lua scripts/examples/seen_rows.lua [TRAIN TEST [MAX_BINS]]
local cuhash = require "cuhash"

---Every 50th test row is a training row that was written with three decimals.
---@return cuhash.Buffer train
---@return cuhash.Buffer test
local function generate_sets()
  local train = cuhash.random { shape = { 50000, 8 }, low = 0, high = 9, seed = 1, dtype = "f64" }
  local test = cuhash.random { shape = { 5000, 8 }, low = 0, high = 9, seed = 2, dtype = "f64" }
  local rows = test:totable()
  for i = 50, #rows, 50 do
    for j, value in ipairs(train[7 * i]) do rows[i][j] = tonumber(("%.3f"):format(value)) end
  end
  return train, cuhash.buffer(rows)
end

local train, test
if arg[1] then
  train, test = assert(cuhash.load(arg[1])), assert(cuhash.load(arg[2]))
else
  train, test = generate_sets()
end

local cuts <close> = cuhash.bins.fit(train, { max_bins = math.tointeger(arg[3] or 64) })
local train_index <close> = cuhash.build(cuts:bin(train):coords())
local matches = train_index:query(cuts:bin(test):coords())

print(("%d of %d test rows equal a training row once binned"):format(matches:count(), #test))
local printed_count = 0
for row, train_row in ipairs(matches) do
  if train_row > 0 then
    print(("test row %d is training row %d"):format(row, train_row))
    printed_count = printed_count + 1
    if printed_count == 5 then break end
  end
end
