// Counts the runtime calls whose latency dominates a small operation on a GPU.
#include <cstdlib>

#include "emulator.h"

namespace emulator {
namespace {

CallCounts call_counts;

}  // namespace

CallCounts get_call_counts() {
  LockGuard guard(get_global_mutex());
  return call_counts;
}

void add_call_count(size_t CallCounts::*counter, size_t increment) {
  LockGuard guard(get_global_mutex());
  call_counts.*counter += increment;
}

bool uses_production_thresholds() noexcept {
  return getenv("CUHASH_EMULATE_PRODUCTION_THRESHOLDS");
}

}  // namespace emulator
