// Operations that inline code implements differently in C and in CUDA.
#ifndef CUHASH_KERNELS_RUNTIME_PORTABLE_H
#define CUHASH_KERNELS_RUNTIME_PORTABLE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
// CH_INLINE is for kernels and loops; CH_HOST_DEVICE is also for the host code that launches them.
#define CH_INLINE static __device__ __forceinline__
#define CH_HOST_DEVICE static __host__ __device__ __forceinline__
#define CH_UNROLL _Pragma("unroll")

CH_INLINE int ch_popcount(uint32_t bits) { return __popc(bits); }
CH_INLINE int ch_count_trailing_zeros(uint32_t bits) { return __ffs((int)bits) - 1; }
CH_INLINE void ch_atomic_min(uint64_t *target, uint64_t value) {
  // Reading first avoids contention on one address when many items are invalid.
  if (value < *(volatile uint64_t *)target) atomicMin((unsigned long long *)target, value);
}
CH_INLINE void ch_atomic_add(uint64_t *target, uint64_t value) {
  atomicAdd((unsigned long long *)target, value);
}
CH_INLINE int32_t ch_atomic_compare_exchange(int32_t *target, int32_t expected, int32_t value) {
  return atomicCAS(target, expected, value);
}
CH_INLINE int32_t ch_atomic_load(const int32_t *source) {
  return *(const volatile int32_t *)source;
}
CH_INLINE void ch_atomic_store(int32_t *target, int32_t value) {
  *(volatile int32_t *)target = value;
}
// A GPU hides latency with other threads.
CH_INLINE void ch_prefetch(const void *) {}
#else
#define CH_INLINE static inline __attribute__((always_inline))
#define CH_HOST_DEVICE CH_INLINE
#define CH_UNROLL _Pragma("GCC unroll 4")

CH_INLINE int ch_popcount(uint32_t bits) { return __builtin_popcount(bits); }
CH_INLINE int ch_count_trailing_zeros(uint32_t bits) { return __builtin_ctz(bits); }
CH_INLINE void ch_atomic_min(uint64_t *target, uint64_t value) {
  uint64_t current = __atomic_load_n(target, __ATOMIC_RELAXED);
  while (value < current && !__atomic_compare_exchange_n(target, &current, value, true,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
CH_INLINE void ch_atomic_add(uint64_t *target, uint64_t value) {
  __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}
// Returns the previous value of `target`.
CH_INLINE int32_t ch_atomic_compare_exchange(int32_t *target, int32_t expected, int32_t value) {
  __atomic_compare_exchange_n(target, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
CH_INLINE int32_t ch_atomic_load(const int32_t *source) {
  return __atomic_load_n(source, __ATOMIC_RELAXED);
}
CH_INLINE void ch_atomic_store(int32_t *target, int32_t value) {
  __atomic_store_n(target, value, __ATOMIC_RELAXED);
}
CH_INLINE void ch_prefetch(const void *address) { __builtin_prefetch(address); }
#endif

CH_INLINE void ch_prefetch_bytes(const void *start, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += 64) ch_prefetch((const char *)start + offset);
}

__extension__ typedef __int128 ch_int128;

CH_HOST_DEVICE int64_t ch_min(int64_t a, int64_t b) { return a < b ? a : b; }
CH_HOST_DEVICE int64_t ch_max(int64_t a, int64_t b) { return a > b ? a : b; }
CH_HOST_DEVICE int64_t ch_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// For a positive divisor.
CH_HOST_DEVICE int64_t ch_floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

// Maps a 32-bit fixed-point fraction to [0, range).
CH_HOST_DEVICE uint32_t ch_scale_to_range(uint32_t fraction, uint32_t range) {
  return (uint32_t)((uint64_t)fraction * range >> 32);
}

#endif
