// Thresholds at which the CUDA back end changes its code path.
#pragma once

#include <cuda_runtime.h>
#include <stdint.h>

namespace ch {

// With CH_LOW_THRESHOLDS they are so low that small inputs reach every kernel. The emulator
// selects them when it is loaded, so a threshold is `const`, and only host code reads it.
#if defined CH_LOW_THRESHOLDS && defined CUDA_EMULATOR
#define CH_THRESHOLD(normal, low) (emulator::uses_production_thresholds() ? (normal) : (low))
#elif defined CH_LOW_THRESHOLDS
#define CH_THRESHOLD(normal, low) (low)
#else
#define CH_THRESHOLD(normal, low) (normal)
#endif

// The max L2 cache size that kernels assume.
const int64_t kMaxL2Bytes = CH_THRESHOLD(INT32_MAX, 48 << 10);

// Larger blocks return to the pool immediately. It can coalesce and split them, and a memory
// checker detects their use after free.
const uint64_t kMaxCachedBlockBytes = CH_THRESHOLD(64 << 20, 64);

}  // namespace ch
