// Vectors of `ch_real`, to which C's arithmetic and comparisons apply. A node's eight boxes fill a
// 256-bit vector of f32, so AVX-512 uses that width too.
#ifndef CUHASH_KERNELS_SEARCH_CPU_VECTORS_H
#define CUHASH_KERNELS_SEARCH_CPU_VECTORS_H

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "kernels/search/distance.h"

#ifdef __AVX2__
#define VECTOR_BYTES 32
#define INTRINSIC_PREFIX _mm256
#else
#define VECTOR_BYTES 16
#define INTRINSIC_PREFIX _mm
#endif

#if CH_REAL_BITS == 32
typedef int32_t real_bits;
#define INTRINSIC(name) CH_EXPAND_AND_JOIN(INTRINSIC_PREFIX, name##_ps)
#else
typedef int64_t real_bits;
#define INTRINSIC(name) CH_EXPAND_AND_JOIN(INTRINSIC_PREFIX, name##_pd)
#endif

enum { LANE_COUNT = VECTOR_BYTES / sizeof(ch_real) };

// They may be unaligned. A comparison gives an integer_vector, with -1 where it holds.
typedef ch_real real_vector __attribute__((vector_size(VECTOR_BYTES), aligned(4)));
typedef real_bits integer_vector __attribute__((vector_size(VECTOR_BYTES), aligned(4)));
typedef float f32_vector __attribute__((vector_size(LANE_COUNT * 4), aligned(4)));
typedef int32_t i32_vector __attribute__((vector_size(LANE_COUNT * 4), aligned(4)));

#define FOR_EACH_VECTOR(first, count) \
  _Pragma("GCC unroll 8") for (int first = 0; (first) < (count); (first) += LANE_COUNT)

#define FOR_EACH_BIT(bit, mask)                                                   \
  for (uint32_t bit##_remaining = (mask), bit = 0;                                \
       bit##_remaining && (bit = (uint32_t)__builtin_ctz(bit##_remaining), true); \
       bit##_remaining &= bit##_remaining - 1)

CH_INLINE real_vector broadcast_real(ch_real value) { return value - (real_vector){}; }

CH_INLINE integer_vector get_lane_indices() {
  static const real_bits indices[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  return *(const integer_vector *)indices;
}

// Replaces the lanes of `bits` with NaN.
CH_INLINE real_vector invalidate_lanes(real_vector values, uint32_t bits) {
  integer_vector lane_bits = 1 << get_lane_indices();
  return (real_vector)((integer_vector)values | ((lane_bits & (real_bits)bits) == lane_bits));
}

// As ch_load_real.
CH_INLINE real_vector load_reals(const void *array, bool is_f64, int64_t index) {
  if (CH_REAL_BITS == 64 && is_f64) return *(const real_vector *)((const ch_real *)array + index);
  return __builtin_convertvector(*(const f32_vector *)((const float *)array + index), real_vector);
}

// select_min and select_max give `b` where either is NaN.
#ifdef __SSE2__
CH_INLINE real_vector select_min(real_vector a, real_vector b) { return INTRINSIC(min)(a, b); }
CH_INLINE real_vector select_max(real_vector a, real_vector b) { return INTRINSIC(max)(a, b); }
CH_INLINE real_vector compute_roots(real_vector squares) { return INTRINSIC(sqrt)(squares); }
CH_INLINE uint32_t get_lane_bits(integer_vector mask) {
  return (uint32_t)INTRINSIC(movemask)((real_vector)mask);
}
#else
CH_INLINE real_vector select_min(real_vector a, real_vector b) {
  for (int lane = 0; lane < LANE_COUNT; lane++) a[lane] = a[lane] < b[lane] ? a[lane] : b[lane];
  return a;
}
CH_INLINE real_vector select_max(real_vector a, real_vector b) { return -select_min(-a, -b); }
CH_INLINE real_vector compute_roots(real_vector squares) {
  for (int lane = 0; lane < LANE_COUNT; lane++) squares[lane] = CH_SQRT(squares[lane]);
  return squares;
}
CH_INLINE uint32_t get_lane_bits(integer_vector mask) {
  uint32_t bits = 0;
  for (int lane = 0; lane < LANE_COUNT; lane++) bits |= (uint32_t)(mask[lane] & 1) << lane;
  return bits;
}
#endif

// The min of all lanes, in every lane. No lane may be NaN.
CH_INLINE real_vector reduce_min(real_vector v) {
#if VECTOR_BYTES * 8 / CH_REAL_BITS == 8
  v = select_min(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));
  v = select_min(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5));
  return select_min(v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6));
#elif VECTOR_BYTES * 8 / CH_REAL_BITS == 4
  v = select_min(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
  return select_min(v, __builtin_shufflevector(v, v, 1, 0, 3, 2));
#else
  return select_min(v, __builtin_shufflevector(v, v, 1, 0));
#endif
}

// Bit `bit` of each of 16 bytes.
CH_INLINE uint32_t extract_bit_column(const uint8_t bytes[16], uint32_t bit) {
#ifdef __SSE2__
  return (uint32_t)_mm_movemask_epi8(
      _mm_slli_epi64(_mm_loadu_si128((const __m128i *)bytes), 7 - (int)bit));
#else
  uint32_t column = 0;
  for (int i = 0; i < 16; i++) column |= (bytes[i] >> bit & 1U) << i;
  return column;
#endif
}

// compress_reals and compress_rows store the lanes of `bits` contiguously, and may overwrite a
// whole vector. `destination` may precede `rows` in one array.
#ifdef __AVX2__
// The indices of a byte's set bits, in one byte each.
#define PACK_INDEX(byte, bit) \
  ((uint64_t)((byte) >> (bit) & 1) * (bit) << 8 * __builtin_popcount((byte) & ((1 << (bit)) - 1)))
#define PACK_INDICES(byte)                                                                 \
  (PACK_INDEX(byte, 1) | PACK_INDEX(byte, 2) | PACK_INDEX(byte, 3) | PACK_INDEX(byte, 4) | \
   PACK_INDEX(byte, 5) | PACK_INDEX(byte, 6) | PACK_INDEX(byte, 7))
#define PACK_4(n) \
  PACK_INDICES(n), PACK_INDICES((n) + 1), PACK_INDICES((n) + 2), PACK_INDICES((n) + 3)
#define PACK_16(n) PACK_4(n), PACK_4((n) + 4), PACK_4((n) + 8), PACK_4((n) + 12)
#define PACK_64(n) PACK_16(n), PACK_16((n) + 16), PACK_16((n) + 32), PACK_16((n) + 48)

CH_INLINE __m256i compress_words(__m256i words, uint32_t bits) {
  static const uint64_t indices[256] = {PACK_64(0), PACK_64(64), PACK_64(128), PACK_64(192)};
  return _mm256_permutevar8x32_epi32(
      words, _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(indices + bits))));
}

CH_INLINE void compress_reals(ch_real *destination, real_vector values, uint32_t bits) {
  static const uint8_t doubled_bits[16] = {0,   3,   12,  15,  48,  51,  60,  63,
                                           192, 195, 204, 207, 240, 243, 252, 255};
  *(real_vector *)destination =
      (real_vector)compress_words((__m256i)values, LANE_COUNT == 8 ? bits : doubled_bits[bits]);
}

CH_INLINE void compress_rows(uint32_t *destination, const uint32_t *rows, uint32_t bits) {
  if (LANE_COUNT == 8) {
    _mm256_storeu_si256((__m256i *)destination,
                        compress_words(_mm256_loadu_si256((const __m256i *)rows), bits));
  } else {
    __m256i words = _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)rows));
    _mm_storeu_si128((__m128i *)destination, _mm256_castsi256_si128(compress_words(words, bits)));
  }
}
#else
CH_INLINE void compress_reals(ch_real *destination, real_vector values, uint32_t bits) {
  for (int lane = 0; lane < LANE_COUNT; destination += bits >> lane++ & 1)
    *destination = values[lane];
}

CH_INLINE void compress_rows(uint32_t *destination, const uint32_t *rows, uint32_t bits) {
  for (int lane = 0; lane < LANE_COUNT; destination += bits >> lane++ & 1)
    *destination = rows[lane];
}
#endif

#endif
