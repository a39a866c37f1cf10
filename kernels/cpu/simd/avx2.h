// Vectors of eight lanes. Include simd.h, which describes the operations.
#include <immintrin.h>

CH_INLINE ch_simd_vector ch_simd_iota(uint32_t first) {
  return (ch_simd_vector){0, 1, 2, 3, 4, 5, 6, 7} + first;
}

#include "kernels/cpu/simd/vector_masks.h"

CH_INLINE uint32_t ch_get_mask_bits(ch_lane_mask mask) {
  return (uint32_t)_mm256_movemask_ps((__m256)mask);
}
CH_INLINE ch_simd_vector ch_simd_select(ch_lane_mask mask, ch_simd_vector if_true,
                                        ch_simd_vector if_false) {
  return (ch_simd_vector)_mm256_blendv_ps((__m256)if_false, (__m256)if_true, (__m256)mask);
}

CH_INLINE ch_simd_vector ch_simd_permute(ch_simd_vector vector, ch_simd_vector indices) {
  return (ch_simd_vector)_mm256_permutevar8x32_epi32((__m256i)vector, (__m256i)indices);
}

// The indices of a byte's set bits, in four bits each.
#define CH_PREPEND(byte, bit, rest) \
  ((rest) << 4 * ((byte) >> (bit) & 1) | (bit) * ((byte) >> (bit) & 1))
#define CH_PREPEND_FOUR(byte, bit, rest) \
  CH_PREPEND(                            \
      byte, bit,                         \
      CH_PREPEND(byte, (bit) + 1, CH_PREPEND(byte, (bit) + 2, CH_PREPEND(byte, (bit) + 3, rest))))
#define CH_SET_BIT_INDICES(byte) CH_PREPEND_FOUR(byte, 0, CH_PREPEND_FOUR(byte, 4, 0U))

// The number of a byte's set bits below each bit, in four bits each.
#define CH_COUNT_BIT(byte, bit) (((byte) >> (bit) & 1) * (0x11111110U << 4 * (bit)))
#define CH_COUNT_FOUR(byte, bit)                                                             \
  (CH_COUNT_BIT(byte, bit) + CH_COUNT_BIT(byte, (bit) + 1) + CH_COUNT_BIT(byte, (bit) + 2) + \
   CH_COUNT_BIT(byte, (bit) + 3))
#define CH_PREFIX_COUNTS(byte) (CH_COUNT_FOUR(byte, 0) + CH_COUNT_FOUR(byte, 4))

// A table of `F(byte)` for every byte.
#define CH_4_ENTRIES(F, n) F(n), F((n) + 1), F((n) + 2), F((n) + 3)
#define CH_16_ENTRIES(F, n) \
  CH_4_ENTRIES(F, n), CH_4_ENTRIES(F, (n) + 4), CH_4_ENTRIES(F, (n) + 8), CH_4_ENTRIES(F, (n) + 12)
#define CH_64_ENTRIES(F, n)                                                    \
  CH_16_ENTRIES(F, n), CH_16_ENTRIES(F, (n) + 16), CH_16_ENTRIES(F, (n) + 32), \
      CH_16_ENTRIES(F, (n) + 48)
#define CH_BYTE_TABLE(F) \
  {CH_64_ENTRIES(F, 0), CH_64_ENTRIES(F, 64), CH_64_ENTRIES(F, 128), CH_64_ENTRIES(F, 192)}

CH_INLINE void ch_simd_compress_store(uint32_t *destination, ch_lane_mask mask,
                                      ch_simd_vector vector) {
  static const uint32_t permutations[256] = CH_BYTE_TABLE(CH_SET_BIT_INDICES);
  ch_simd_vector indices = permutations[ch_get_mask_bits(mask)] >> ch_simd_iota(0) * 4;
  _mm256_storeu_si256((__m256i *)destination, (__m256i)ch_simd_permute(vector, indices));
}

CH_INLINE ch_simd_vector ch_simd_expand_load(ch_lane_mask mask, const uint32_t *source,
                                             ch_simd_vector if_false) {
  static const uint32_t permutations[256] = CH_BYTE_TABLE(CH_PREFIX_COUNTS);
  ch_simd_vector indices = permutations[ch_get_mask_bits(mask)] >> ch_simd_iota(0) * 4;
  ch_simd_vector entries = (ch_simd_vector)_mm256_loadu_si256((const __m256i *)source);
  return ch_simd_select(mask, ch_simd_permute(entries, indices), if_false);
}

CH_INLINE ch_simd_vector ch_simd_gather(const uint32_t *source, ch_simd_vector indices) {
  return (ch_simd_vector)_mm256_i32gather_epi32((const int *)source, (__m256i)indices,
                                                sizeof *source);
}

// Looks up each nibble, and adds each lane's four bytes.
CH_INLINE ch_simd_vector ch_simd_popcount(ch_simd_vector vector) {
  const __m256i table =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
  __m256i byte_counts =
      _mm256_add_epi8(_mm256_shuffle_epi8(table, (__m256i)(vector & 0x0f0f0f0f)),
                      _mm256_shuffle_epi8(table, (__m256i)(vector >> 4 & 0x0f0f0f0f)));
  return (ch_simd_vector)_mm256_madd_epi16(_mm256_maddubs_epi16(byte_counts, _mm256_set1_epi8(1)),
                                           _mm256_set1_epi16(1));
}

// Broadcasts from memory are cheaper than permutations. A match scores above every lane's own
// index.
CH_INLINE ch_simd_vector ch_simd_find_conflicts(const uint32_t *source) {
  ch_simd_vector vector = (ch_simd_vector)_mm256_loadu_si256((const __m256i *)source);
  __m256i best = (__m256i)ch_simd_iota(0);
#pragma GCC unroll 7
  for (uint32_t lane = 0; lane < CH_SIMD_LANE_COUNT - 1; lane++) {
    ch_simd_vector score = (ch_simd_vector)(ch_simd_iota(0) > lane) & (CH_SIMD_LANE_COUNT + lane);
    best = _mm256_max_epu32(best, (__m256i)((ch_simd_vector)(vector == source[lane]) & score));
  }
  return (ch_simd_vector)best & (CH_SIMD_LANE_COUNT - 1);
}

CH_INLINE ch_simd_vector ch_simd_scale_to_range(ch_simd_vector vector, uint32_t range) {
  __m256i ranges = _mm256_set1_epi32((int)range);
  __m256i even = _mm256_mul_epu32((__m256i)vector, ranges);
  __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64((__m256i)vector, 32), ranges);
  return (ch_simd_vector)_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xaa);
}

// Transposes each half.
CH_INLINE ch_slot_vectors ch_transpose_slots(ch_slot_vectors input) {
  __m256i a = _mm256_unpacklo_epi32((__m256i)input.low, (__m256i)input.high);
  __m256i b = _mm256_unpackhi_epi32((__m256i)input.low, (__m256i)input.high);
  __m256i c = _mm256_unpacklo_epi32((__m256i)input.mask, (__m256i)input.base);
  __m256i d = _mm256_unpackhi_epi32((__m256i)input.mask, (__m256i)input.base);
  return (ch_slot_vectors){
      (ch_simd_vector)_mm256_unpacklo_epi64(a, c), (ch_simd_vector)_mm256_unpackhi_epi64(a, c),
      (ch_simd_vector)_mm256_unpacklo_epi64(b, d), (ch_simd_vector)_mm256_unpackhi_epi64(b, d)};
}

CH_INLINE ch_simd_vector ch_load_every_fourth_slot(const char *slots, const uint32_t *indices,
                                                   size_t scale, int first) {
  return (ch_simd_vector)_mm256_loadu2_m128i(
      (const __m128i *)ch_get_slot_address(slots, indices, scale, first + 4),
      (const __m128i *)ch_get_slot_address(slots, indices, scale, first));
}

#define CH_STORE_HALF(n)                                                                         \
  *(__m128i *)(slots + offsets[4 * (n)]) = _mm256_extracti128_si256((__m256i)transposed.low, n); \
  *(__m128i *)(slots + offsets[4 * (n) + 1]) =                                                   \
      _mm256_extracti128_si256((__m256i)transposed.high, n);                                     \
  *(__m128i *)(slots + offsets[4 * (n) + 2]) =                                                   \
      _mm256_extracti128_si256((__m256i)transposed.mask, n);                                     \
  *(__m128i *)(slots + offsets[4 * (n) + 3]) = _mm256_extracti128_si256((__m256i)transposed.base, n)

CH_INLINE void ch_store_slots(char *slots, const uint32_t *offsets, ch_slot_vectors vectors) {
  ch_slot_vectors transposed = ch_transpose_slots(vectors);
  CH_STORE_HALF(0);
  CH_STORE_HALF(1);
}
