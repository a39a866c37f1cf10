-- Under mpiexec: a build's peak memory must follow the shard and one round, not the input.
local cuhash = require "cuhash"
local mpi = require "cuhash.mpi"

local KEY_COUNT, CHUNK_COUNT, ROUND_BYTES = 4000, 100, 80000
local input_kind = ...

-- No chunk has a repeat, so only the owners can drop any.
local chunk = cuhash.random { shape = { KEY_COUNT, 3 }, low = 0, high = 30000, seed = 1, device = "cpu" }
local chunks = {}
for index = 1, CHUNK_COUNT do chunks[index] = chunk end
local function read_chunk() return table.remove(chunks) end
local input = input_kind == "iterator" and read_chunk or cuhash.concat(chunks)

local function get_bytes(field)
  local bytes = cuhash.memory "cpu"[field]
  return cuhash.device() == "cpu" and bytes or bytes + cuhash.memory()[field]
end

local initial_bytes = get_bytes "used"
local sharded <close> = mpi.build_table(input, { round_bytes = ROUND_BYTES, device = cuhash.device() })
assert(#sharded == KEY_COUNT and sharded:stats().rows == KEY_COUNT * CHUNK_COUNT * mpi.get_rank_count())
assert(sharded:query(chunk):equals(cuhash.arange(KEY_COUNT)))
local peak_bytes = get_bytes "peak" - initial_bytes
local max_bytes = 100 * sharded:stats().local_keys + 12 * ROUND_BYTES
assert(peak_bytes <= max_bytes, ("at most %d bytes expected, got %d"):format(max_bytes, peak_bytes))
