-- Under mpiexec: times sharded tables with one thread per rank, against a sharded
-- boost::unordered_flat_map, and against one thread with a plain table of all the keys.
local cuhash = require "cuhash"
local format = require "benchmark.format"
local generate = require "benchmark.generate"
local inputs = require "benchmark.inputs"
local measure = require "benchmark.measure"
local mpi = require "cuhash.mpi"
local native = require "peers_boost_mpi"

-- A kernel map of more queries would need many gigabytes.
local RUN_COUNT, MAX_KERNEL_QUERIES = 3, 2000000
local SCANS = {
  { "autzen_trim.laz", 1 },
  { "kitti_000008.bin", 0.05, { width = 4 } },
  { "office1_organised.pcd", 0.02 },
  { "room_scan1.pcd", 1 / 32 },
  { "small_gicp_source.ply", 0.1 },
}

local rank, rank_count = mpi.get_rank(), mpi.get_rank_count()
local key_count = tonumber(arg[1]) // rank_count * rank_count
cuhash.device "cpu"
cuhash.threads(1)

---@return fun(...: string|number)
local function start_table(...) return rank == 0 and format.start_table(...) or function() end end

---@param rows cuhash.Buffer
---@return cuhash.Buffer
local function slice_for_rank(rows)
  return rows:slice(#rows * rank // rank_count + 1, #rows * (rank + 1) // rank_count)
end

---The median time of the slowest rank. All ranks must run `action` equally often.
---@param action fun()
---@param setup? fun()
---@return number
local function measure_ranks(action, setup)
  local times = {}
  for run = 1, RUN_COUNT do
    if setup then setup() end
    mpi.agree(true)
    local start = cuhash.clock()
    action()
    local seconds = cuhash.clock() - start
    mpi.agree(true)
    times[run] = native.reduce_max(seconds)
  end
  return measure.get_median(times)
end

---@param action fun()
---@return number seconds on rank 0, while the others sleep
local function measure_root(action) return measure_ranks(rank == 0 and action or function() end) end

local print_row = start_table(("Sharded tables: %d ranks of one thread, %s keys"):format(rank_count,
  format.count(key_count)),
  "Input            ", "Operation ", "Time    ", "vs boost", "vs plain", "Bytes sent per key")

---@param input benchmark.Input
local function measure_input(input)
  local all_keys <close> = input.make_keys(key_count)
  local all_queries <close> = generate.queries(input, all_keys)
  local keys <close> = slice_for_rank(all_keys)
  local plain <close> = cuhash.build(all_keys)
  local sharded <close> = mpi.build_table(keys)
  local peer <close> = native.create(key_count // rank_count * 11 // 10)
  local function report(operation, seconds, peer_seconds, plain_seconds, bytes_per_key)
    print_row(input.name, operation, format.time(seconds), format.ratio(peer_seconds / seconds),
      format.ratio(plain_seconds / seconds), ("%.1f"):format(native.reduce_max(bytes_per_key)))
  end
  report("build", measure_ranks(function() mpi.build_table(keys):close() end),
    measure_ranks(function() peer:build(keys:pointer(), #keys) end, function() peer:clear() end),
    measure_root(function() cuhash.build(all_keys):close() end), sharded:stats().bytes_sent / #keys)

  for _, method in ipairs { "query", "neighbors" } do
    local is_query = method == "query"
    local total_queries <close> = all_queries:slice(1, is_query and key_count
      or math.min(key_count, MAX_KERNEL_QUERIES))
    local queries <close> = slice_for_rank(total_queries)
    local expected <close> = plain[method](plain, queries)
    local peer_rows <close> = cuhash.zeros(expected:shape())
    local initial_bytes = sharded:stats().bytes_sent
    local rows <close> = sharded[method](sharded, queries)
    local bytes_per_key = (sharded:stats().bytes_sent - initial_bytes) / #queries
    local plain_rows <close> = plain[method](plain, rank == 0 and total_queries or {})
    report(is_query and "query" or "kernel map",
      measure_ranks(function() sharded[method](sharded, queries, { out = rows }) end),
      measure_ranks(function()
        peer:neighbors(queries:pointer(), #queries, is_query and 1 or 3, peer_rows:pointer())
      end),
      measure_root(function() plain[method](plain, total_queries, { out = plain_rows }) end), bytes_per_key)
    mpi.agree(rows:equals(expected) and peer_rows:equals(expected), method .. " differs from a plain table's")
  end
end

for index = 1, 3 do
  measure_input(inputs.tuned[index])
  collectgarbage()
  cuhash.trim()
end

local directory = os.getenv "CUHASH_TEST_DATA"
if not directory then return end
print_row = start_table("The largest shard of real scans", "Scan                 ", "Keys    ", "Max / mean")
for _, scan in ipairs(SCANS) do
  local points = mpi.agree(cuhash.load(directory .. "/points/" .. scan[1], scan[3]))
  local sharded <close> = mpi.build_table(slice_for_rank(cuhash.voxelize(points, scan[2]).coords))
  print_row(scan[1], format.count(#sharded),
    format.ratio(native.reduce_max(sharded:stats().local_keys) * rank_count / #sharded))
end
