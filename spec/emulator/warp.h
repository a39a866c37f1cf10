// Emulates operations on whole warps of 32 lanes. A lane yields until the others have arrived.
// Include cuda_runtime.h, which includes this.
#pragma once

#include <array>

namespace emulator {

[[noreturn]] void abort_with_message(const char *reason);

using WarpValues = std::array<uint64_t, 32>;

// Returns each lane's `value`. The result is valid until the calling lane's next warp operation.
inline const WarpValues &exchange_in_warp(unsigned mask, uint64_t value) {
  struct Warp {
    WarpValues values[2];  // a lane is at most one operation ahead of another
    unsigned arrival_count, operation_count;
  };
  static Warp warps[32];
  constexpr int kMaxYieldCount = 1 << 22;
  if (mask != ~0U) abort_with_message("a warp operation needs a mask of all lanes");
  Warp &warp = warps[threadIdx.x / 32];
  unsigned operation = warp.operation_count;
  warp.values[operation % 2][threadIdx.x % 32] = value;
  if (++warp.arrival_count == 32) {
    warp.arrival_count = 0;
    warp.operation_count++;
  }
  for (int yield_count = 0; warp.operation_count == operation; yield_count++) {
    if (yield_count == kMaxYieldCount) abort_with_message("a lane did not reach a warp operation");
    yield();
  }
  return warp.values[operation % 2];
}

}  // namespace emulator

inline void __syncwarp(unsigned mask) { emulator::exchange_in_warp(mask, 0); }

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  const emulator::WarpValues &values = emulator::exchange_in_warp(mask, predicate != 0);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < 32; lane++) bits |= (unsigned)values[lane] << lane;
  return bits;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source_lane) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof value);
  memcpy(&value, &emulator::exchange_in_warp(mask, bits)[source_lane & 31], sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, (int)(threadIdx.x % 32) ^ lane_mask);
}
