---@meta cuhash.mpi

---Tables sharded over the processes of `mpiexec`. Every rank makes the same collective calls in the
---same order, and an error on one rank is raised on all.
---@class cuhash.Mpi
local mpi = {}

---A table of every rank's keys, with i64 rows. `#t` is the number of distinct keys on all ranks.
---@class cuhash.Sharded
---@operator len: integer
local Sharded = {}

---@class cuhash.RowOptions
---@field rows? cuhash.Values each key's row within this rank or chunk, ascending
---@field row_count? integer the rows that it numbers; by default up to its last key

---Returns the next keys, nil after the last, or nil and an error message.
---@alias cuhash.ChunkIterator fun(): cuhash.Values?, cuhash.RowOptions|string|nil

---@class cuhash.ShardedOptions: cuhash.BuildOptions, cuhash.RowOptions
---@field round_bytes? integer the bytes that this rank sends per round

---@class cuhash.ShardedStats
---@field keys integer of all ranks
---@field rows integer of all ranks
---@field local_keys integer
---@field bytes_sent integer from this rank to others, since the build began
---@field dims integer
---@field batched boolean
---@field device cuhash.Device
---@field size? number[]
---@field origin? number[]

---Returns this process's rank, from 0. It needs `require "cuhash.mpi"`, as all of these do.
---@return integer
function mpi.get_rank() end

---Returns the number of processes.
---@return integer
function mpi.get_rank_count() end

---Returns the GPU selected by this process's rank within its machine, or "cpu" without one.
---@return cuhash.Device
function mpi.get_device() end

---A collective `assert`: raises on all ranks if `value` is false or nil on any.
---@param value any
---@param message? any
---@param ... any
---@return any ... the arguments
function mpi.agree(value, message, ...) end

---Builds one table from every rank's `coords`, with rows numbered in rank order. Collective.
---@param coords cuhash.Values|cuhash.ChunkIterator
---@param options? cuhash.ShardedOptions
---@return cuhash.Sharded
function mpi.build_table(coords, options) end

---Returns the i64 row of each of this rank's keys, or 0 for a miss. Collective.
---@param coords cuhash.Values
---@param options? {out?: cuhash.Buffer, base?: 0|1}
---@return cuhash.Buffer
function Sharded:query(coords, options) end

---Returns whether each of this rank's keys is in the table. Collective.
---@param coords cuhash.Values
---@return cuhash.Buffer
function Sharded:contains(coords) end

---Returns the row of one key per rank, or nil. Collective.
---@param ... integer|integer[]
---@return integer?
function Sharded:find(...) end

---Returns the K x M i64 rows of each key's neighbours and the K offsets. Collective.
---@param coords cuhash.Values
---@param options? cuhash.NeighborOptions the kernel must be the same on all ranks
---@return cuhash.Buffer map
---@return cuhash.Buffer offsets
function Sharded:neighbors(coords, options) end

---Returns the distinct keys of this rank's shard, by ascending row. Collective.
---@return cuhash.Buffer coords
---@return cuhash.Buffer rows
function Sharded:get_local_keys() end

---Writes one tiled table, from rank 0. Collective.
---@param path string
---@param options? {memory?: cuhash.Budget}
---@return true?
---@return string? message
function Sharded:save(path, options) end

---Returns the table's counts, device and grid.
---@return cuhash.ShardedStats
function Sharded:stats() end

---Frees this rank's shard.
function Sharded:close() end

return mpi
