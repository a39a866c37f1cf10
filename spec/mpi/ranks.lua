-- Under mpiexec: compares sharded tables with one plain table. Every rank generates all inputs.
local cuhash = require "cuhash"
local mpi = require "cuhash.mpi"

local directory = ...
local rank, rank_count = mpi.get_rank(), mpi.get_rank_count()
local last_rank = rank_count - 1

local function generate_keys(count, dims, low, high)
  return cuhash.random { shape = { count, dims }, low = low, high = high, seed = count + dims }
end

local function slice_evenly(keys)
  return keys:slice(#keys * rank // rank_count + 1, #keys * (rank + 1) // rank_count)
end

local function slice_unevenly(keys)
  return rank == last_rank and keys:slice(rank + 1) or keys:slice(rank + 1, rank + 1)
end

local function slice_on_last_rank(keys) return rank == last_rank and keys or {} end

local function assert_equal(expected, actual, name)
  assert(actual:equals(expected) or #actual + #expected == 0, name .. " differs from the plain table's")
end

local function assert_raises(text, action, ...)
  local ok, message = pcall(action, ...)
  assert(not ok and message:find(text, 1, true), ("'%s' expected, got %s"):format(text, message))
end

-- Returns an iterator whose calls return the lists of `results` in turn.
local function iterate_results(results)
  return function() return table.unpack(table.remove(results, 1) or {}) end
end

-- The ranks' chunks differ in size and number, and some are empty.
local function split_into_chunks(keys)
  local results, chunk_size = { { {} } }, 100 + 150 * rank
  for first = 1, #keys, chunk_size do
    table.insert(results, { keys:slice(first, math.min(first + chunk_size - 1, #keys)) })
  end
  table.insert(results, { {} })
  return iterate_results(results)
end

local function check_table(keys, slice, options, kernels)
  local plain <close> = cuhash.build(keys, { batched = options.batched })
  local chunked <close> = mpi.build_table(split_into_chunks(slice(keys)), options)
  assert(#chunked == #plain and chunked:stats().rows == #keys)
  assert_equal(plain:query(slice(keys)), chunked:query(slice(keys)), "a table of chunks")
  local sharded <close> = mpi.build_table(slice(keys), options)
  assert(#sharded == #plain and sharded:stats().rows == #keys)
  local queries = slice(cuhash.concat { keys:slice(1, 150), keys:slice(1, 50) // 2 })
  assert(sharded:query(queries):dtype() == "i64")
  assert_equal(plain:query(queries, { base = 0 }), sharded:query(queries, { base = 0 }), "query")
  assert_equal(plain:contains(queries), sharded:contains(queries), "contains")
  for _, kernel in ipairs(kernels) do
    local expected_map, expected_offsets = plain:neighbors(queries, kernel)
    local map, offsets = sharded:neighbors(queries, kernel)
    assert_equal(expected_map, map, "neighbors")
    assert_equal(expected_offsets, offsets, "offsets")
  end
  local local_keys, rows = sharded:get_local_keys()
  assert_equal(plain:query(local_keys), rows, "get_local_keys")
  assert(mpi.build_table(local_keys):stats().rows == #plain, "the shards do not partition the keys")
end

local dense_keys = generate_keys(1500, 3, -7, 7)
check_table(dense_keys, slice_evenly, { round_bytes = 16000 }, {
  {},
  { kernel = 2, stride = 2, base = 0 },
  { kernel = 4, stride = 2, transpose = true },
  { offsets = { { 0, 0, 0 }, { 40, 0, 0 }, { -9, 5, 3 } } },
})
check_table(generate_keys(900, 2, -40, 40), slice_unevenly, {}, { { dilation = 20 }, { dilation = 40 } })
check_table(generate_keys(300, 1, -600, 600), slice_on_last_rank, { round_bytes = 2000 }, { {} })
check_table(generate_keys(400, 4, -2, 3), slice_evenly, { batched = true }, { {} })
local limits = { { 2147483647, -2147483648, 0 }, { 2147483646, -2147483647, 1 } }
check_table(cuhash.concat { limits, generate_keys(200, 3, -(1 << 31), (1 << 31) - 1) }, slice_evenly, {},
  { {}, { stride = 3 } })

-- The keys of one block exceed the quota of a round, and their owner drops repeats while it receives.
check_table(generate_keys(1000, 3, 0, 8), slice_evenly, { round_bytes = 1500 }, {})

do -- A hot key is sent once per batch, in a build and in a query.
  local keys = cuhash.zeros { 3000, 3 } + { 5, 6, 7 }
  local sharded <close> = mpi.build_table(keys)
  assert(#sharded == 1 and sharded:query(keys):sum() == #keys and sharded:find(5, 6, 7) == 1)
  assert(sharded:find(5, 6, 8) == nil and sharded:stats().bytes_sent <= 100 * rank_count)
end

do -- A window within one block goes to one rank.
  local sharded <close> = mpi.build_table { { 8, 8, 8 } }
  local initial_bytes = sharded:stats().bytes_sent
  sharded:neighbors { { 8, 8, 8 } }
  local expected_bytes = sharded:stats().local_keys == 1 and last_rank * 27 * 8 or 12
  assert(sharded:stats().bytes_sent - initial_bytes == expected_bytes)
end

do -- No rank has a key.
  local sharded <close> = mpi.build_table {}
  assert(#sharded == 0 and sharded:query { { 1, 2 } }[1] == 0 and sharded:neighbors { 4 }:count() == 0)
  assert(sharded:save(directory .. "/empty.tiles"))
  assert(#assert(cuhash.tiled.open(directory .. "/empty.tiles")) == 0)
end

do -- Rows pass 2^31, and the file keeps them and the grid.
  local path, row_count = directory .. "/sharded.tiles", 1 << 33
  local sharded <close> = mpi.build_table({ { rank * 99, 1 }, { 7, 7 } },
    { rows = { 3, 1 << 32 }, row_count = row_count, size = 0.5, origin = { 1, 2 } })
  local queries = { { last_rank * 99, 1 }, { 7, 7 }, { 7, 8 } }
  assert(sharded:query(queries):equals { last_rank * row_count + 3, 1 << 32, 0 })
  assert(sharded:save(path))
  local tiled <close> = assert(cuhash.tiled.open(path))
  local stats = tiled:stats()
  assert(stats.rows == rank_count * row_count and stats.size[1] == 0.5 and stats.origin[2] == 2)
  assert_equal(sharded:query(queries), tiled:query(queries), "the file")
end

do -- Rows count within their chunk, and a chunk without keys may skip some.
  local sharded <close> = mpi.build_table(iterate_results {
    { {}, { row_count = 1 << 32 } },
    { { { rank, 1 }, { rank, 2 }, { rank, 3 } }, { rows = { 2, 5, 6 }, row_count = 10 } },
    { { { rank, 2 }, { rank, 4 } } },
    { {}, { row_count = 8 } },
  }, { round_bytes = 32 })
  local row_count = (1 << 32) + 20
  local rows = sharded:query { { rank, 1 }, { rank, 2 }, { rank, 3 }, { rank, 4 } }
  assert((rows - rank * row_count - (1 << 32)):equals { 2, 5, 6, 12 })
  assert(sharded:stats().rows == rank_count * row_count)
end

local sharded <close> = mpi.build_table(slice_evenly(dense_keys), { round_bytes = 8000 })
assert(sharded:save(directory .. "/dense.tiles", { memory = "64KB" }))
assert_equal(cuhash.build(dense_keys):query(dense_keys),
  assert(cuhash.tiled.open(directory .. "/dense.tiles")):query(dense_keys), "the file")

-- A failure of the last rank is the same error on all, and later calls work.
local function select_input(valid, invalid) return rank == last_rank and invalid or valid end
local prefix, key = ("rank %d: "):format(last_rank), { { 1, 2, 3 } }
assert_raises(prefix .. "coords", mpi.build_table, select_input(key, { { 1.5, 2, 3 } }))
assert_raises(prefix .. "coords", mpi.build_table, select_input(key, "text"))
assert_raises(prefix .. "rows: 1 to", mpi.build_table, key, select_input({}, { rows = { 0 } }))
assert_raises(prefix .. "coords, counting from row 3: row 2 holds 0.5", mpi.build_table,
  select_input({ 1 }, { 1, 2, 3, 0.5 }), { round_bytes = 24 })
local function check_invalid_chunk(text, ...)
  local chunks = select_input({ { key }, { key }, { key } }, { { key }, { ... } })
  assert_raises(prefix .. text, mpi.build_table, iterate_results(chunks))
end
check_invalid_chunk("coords: earlier chunks have 3 dimensions", { { 1, 2 } })
check_invalid_chunk("coords: a buffer or a list", "text")
check_invalid_chunk("no such file", nil, "no such file")
check_invalid_chunk("row_count: 2 to", { key[1], key[1] }, { row_count = 1 })
check_invalid_chunk("rows: one for each", key, { rows = { 1, 2 } })
assert_raises(prefix .. "raised", mpi.build_table, select_input(key, function() error("raised", 0) end))
assert_raises("with each chunk", mpi.build_table, iterate_results {}, { row_count = 1 })
assert_raises(prefix .. "coords: the table has 3", sharded.query, sharded, select_input(key, { { 1, 2 } }))
assert_raises(prefix .. "key: the table has 3", sharded.find, sharded, select_input(key[1], { 1, 2 }))
assert_raises(prefix, sharded.find, sharded, select_input(key[1], { "text" }))
assert_raises(prefix, sharded.neighbors, sharded, key, select_input({}, { kernal = 3 }))
assert_raises(prefix .. "missing", mpi.agree, rank ~= last_rank, "missing")
local result, message = sharded:save(directory .. "/missing/table.tiles")
assert(not result and message:find "^rank 0: ", message)
if rank_count > 1 then
  assert_raises("rank 0: coords: another rank's have 4", mpi.build_table,
    select_input(key, { { 1, 2, 3, 4 } }))
  assert_raises("the same call", mpi.build_table, key, select_input({ size = 1 }, { size = 2 }))
  assert_raises("the same call", sharded.neighbors, sharded, key, select_input({}, { dilation = 2 }))
  assert_raises("the same call", select_input(sharded.query, sharded.neighbors), sharded, key)
end
assert(sharded:query(dense_keys:slice(1, 1))[1] == 1)
io.write(("passed on %s\n"):format(sharded:stats().device))
