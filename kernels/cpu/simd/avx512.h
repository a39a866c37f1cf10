// Vectors of sixteen lanes. Include simd.h, which describes the operations.
#include <immintrin.h>

typedef __mmask16 ch_lane_mask;

CH_INLINE ch_simd_vector ch_simd_iota(uint32_t first) {
  return (ch_simd_vector){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + first;
}

CH_INLINE ch_lane_mask ch_simd_test_zero(ch_lane_mask mask, ch_simd_vector vector) {
  return _mm512_mask_testn_epi32_mask(mask, (__m512i)vector, (__m512i)vector);
}

CH_INLINE ch_lane_mask ch_simd_test_nonzero(ch_lane_mask mask, ch_simd_vector vector) {
  return _mm512_mask_test_epi32_mask(mask, (__m512i)vector, (__m512i)vector);
}

CH_INLINE ch_lane_mask ch_simd_test_less(ch_lane_mask mask, ch_simd_vector vector, uint32_t bound) {
  return _mm512_mask_cmplt_epu32_mask(mask, (__m512i)vector, _mm512_set1_epi32((int)bound));
}

CH_INLINE ch_lane_mask ch_simd_test_sign(ch_simd_vector vector) {
  return _mm512_movepi32_mask((__m512i)vector);
}

CH_INLINE ch_lane_mask ch_make_prefix_mask(int64_t count) {
  return (ch_lane_mask)((1U << ch_min(count, CH_SIMD_LANE_COUNT)) - 1);
}

CH_INLINE uint32_t ch_get_mask_bits(ch_lane_mask mask) { return mask; }

CH_INLINE ch_simd_vector ch_simd_select(ch_lane_mask mask, ch_simd_vector if_true,
                                        ch_simd_vector if_false) {
  return (ch_simd_vector)_mm512_mask_mov_epi32((__m512i)if_false, mask, (__m512i)if_true);
}

CH_INLINE void ch_simd_compress_store(uint32_t *destination, ch_lane_mask mask,
                                      ch_simd_vector vector) {
  _mm512_storeu_si512(destination,
                      _mm512_mask_compress_epi32((__m512i)vector, mask, (__m512i)vector));
}

CH_INLINE ch_simd_vector ch_simd_expand_load(ch_lane_mask mask, const uint32_t *source,
                                             ch_simd_vector if_false) {
  return (ch_simd_vector)_mm512_mask_expand_epi32((__m512i)if_false, mask,
                                                  _mm512_loadu_si512(source));
}

CH_INLINE ch_simd_vector ch_simd_gather(const uint32_t *source, ch_simd_vector indices) {
  return (ch_simd_vector)_mm512_i32gather_epi32((__m512i)indices, source, sizeof *source);
}

CH_INLINE ch_simd_vector ch_simd_popcount(ch_simd_vector vector) {
  return (ch_simd_vector)_mm512_popcnt_epi32((__m512i)vector);
}

CH_INLINE ch_simd_vector ch_simd_permute(ch_simd_vector vector, ch_simd_vector indices) {
  return (ch_simd_vector)_mm512_permutexvar_epi32((__m512i)indices, (__m512i)vector);
}

CH_INLINE ch_simd_vector ch_simd_find_bit(ch_simd_vector vector) {
  return 31 - (ch_simd_vector)_mm512_lzcnt_epi32((__m512i)vector);
}

CH_INLINE ch_simd_vector ch_simd_scale_to_range(ch_simd_vector vector, uint32_t range) {
  __m512i ranges = _mm512_set1_epi32((int)range);
  __m512i even = _mm512_mul_epu32((__m512i)vector, ranges);
  __m512i odd = _mm512_mul_epu32(_mm512_srli_epi64((__m512i)vector, 32), ranges);
  return (ch_simd_vector)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
}

CH_INLINE ch_simd_vector ch_simd_find_conflicts(const uint32_t *source) {
  ch_simd_vector conflicts = (ch_simd_vector)_mm512_conflict_epi32(_mm512_loadu_si512(source));
  return ch_simd_select(ch_simd_test_nonzero(0xffff, conflicts), ch_simd_find_bit(conflicts),
                        ch_simd_iota(0));
}

// Transposes each quarter.
CH_INLINE ch_slot_vectors ch_transpose_slots(ch_slot_vectors input) {
  __m512i a = _mm512_unpacklo_epi32((__m512i)input.low, (__m512i)input.high);
  __m512i b = _mm512_unpackhi_epi32((__m512i)input.low, (__m512i)input.high);
  __m512i c = _mm512_unpacklo_epi32((__m512i)input.mask, (__m512i)input.base);
  __m512i d = _mm512_unpackhi_epi32((__m512i)input.mask, (__m512i)input.base);
  return (ch_slot_vectors){
      (ch_simd_vector)_mm512_unpacklo_epi64(a, c), (ch_simd_vector)_mm512_unpackhi_epi64(a, c),
      (ch_simd_vector)_mm512_unpacklo_epi64(b, d), (ch_simd_vector)_mm512_unpackhi_epi64(b, d)};
}

// Separate loads are faster than a gather instruction.
CH_INLINE ch_simd_vector ch_load_every_fourth_slot(const char *slots, const uint32_t *indices,
                                                   size_t scale, int first) {
  __m512i vector =
      _mm512_castsi128_si512(_mm_loadu_si128(ch_get_slot_address(slots, indices, scale, first)));
  vector = _mm512_inserti32x4(
      vector, _mm_loadu_si128(ch_get_slot_address(slots, indices, scale, first + 4)), 1);
  vector = _mm512_inserti32x4(
      vector, _mm_loadu_si128(ch_get_slot_address(slots, indices, scale, first + 8)), 2);
  return (ch_simd_vector)_mm512_inserti32x4(
      vector, _mm_loadu_si128(ch_get_slot_address(slots, indices, scale, first + 12)), 3);
}

#define CH_STORE_QUARTER(n)                                                                       \
  *(__m128i *)(slots + offsets[4 * (n)]) = _mm512_extracti32x4_epi32((__m512i)transposed.low, n); \
  *(__m128i *)(slots + offsets[4 * (n) + 1]) =                                                    \
      _mm512_extracti32x4_epi32((__m512i)transposed.high, n);                                     \
  *(__m128i *)(slots + offsets[4 * (n) + 2]) =                                                    \
      _mm512_extracti32x4_epi32((__m512i)transposed.mask, n);                                     \
  *(__m128i *)(slots + offsets[4 * (n) + 3]) =                                                    \
      _mm512_extracti32x4_epi32((__m512i)transposed.base, n)

CH_INLINE void ch_store_slots(char *slots, const uint32_t *offsets, ch_slot_vectors vectors) {
  ch_slot_vectors transposed = ch_transpose_slots(vectors);
  CH_STORE_QUARTER(0);
  CH_STORE_QUARTER(1);
  CH_STORE_QUARTER(2);
  CH_STORE_QUARTER(3);
}
