-- Sharded tables on two ranks. scripts/benchmark/mpi/ranks.lua measures and prints them.
local util = require "benchmark.util"

local TIMEOUT_SECONDS = 1800

---@param settings benchmark.Settings
return function(settings)
  if not package.searchpath("peers_boost_mpi", package.cpath) then
    return print "\nThe section mpi needs a build with MPI."
  end
  io.stdout:flush()
  assert(os.execute(("timeout %d mpiexec -n 2 lua5.4 %s %d </dev/null"):format(TIMEOUT_SECONDS,
    util.quote_argument(settings.source_directory .. "/scripts/benchmark/mpi/ranks.lua"),
    math.min(settings.max_row_count, 20000000))))
end
