// Vectors of four lanes in the compiler's vector extensions, which become SSE2 or NEON. Include
// simd.h, which describes the operations.
#ifdef __SSE2__
#include <emmintrin.h>
#endif

CH_INLINE ch_simd_vector ch_simd_iota(uint32_t first) {
  return (ch_simd_vector){0, 1, 2, 3} + first;
}

#include "kernels/cpu/simd/vector_masks.h"

CH_INLINE ch_simd_vector ch_simd_select(ch_lane_mask mask, ch_simd_vector if_true,
                                        ch_simd_vector if_false) {
  return (if_true & mask) | (if_false & ~mask);
}

#ifdef __SSE2__
CH_INLINE uint32_t ch_get_mask_bits(ch_lane_mask mask) {
  return (uint32_t)_mm_movemask_ps((__m128)mask);
}

// SSE2 has no shift by lane, so this converts a float. 2^31 overflows to the right bits.
CH_INLINE ch_simd_vector ch_simd_make_bit(ch_simd_vector index) {
  return (ch_simd_vector)_mm_cvttps_epi32((__m128)((index + 127) << 23));
}

CH_INLINE ch_simd_vector ch_simd_scale_to_range(ch_simd_vector vector, uint32_t range) {
  __m128i ranges = _mm_set1_epi32((int)range);
  __m128i even = _mm_mul_epu32((__m128i)vector, ranges),
          odd = _mm_mul_epu32(_mm_srli_epi64((__m128i)vector, 32), ranges);
  return (ch_simd_vector)_mm_srli_epi64(even, 32) |
         ((ch_simd_vector)odd & (ch_simd_vector){0, ~0U, 0, ~0U});
}
#else
CH_INLINE uint32_t ch_get_mask_bits(ch_lane_mask mask) {
  mask &= (ch_simd_vector){1, 2, 4, 8};
  return mask[0] + mask[1] + mask[2] + mask[3];
}

CH_INLINE ch_simd_vector ch_simd_make_bit(ch_simd_vector index) { return 1U << index; }

CH_INLINE ch_simd_vector ch_simd_scale_to_range(ch_simd_vector vector, uint32_t range) {
  for (int lane = 0; lane < CH_SIMD_LANE_COUNT; lane++)
    vector[lane] = ch_scale_to_range(vector[lane], range);
  return vector;
}
#endif

// For each mask's bits, the active lanes before each lane, and then their total.
CH_INLINE const uint8_t *ch_get_prefix_counts(ch_lane_mask mask) {
#define CH_COUNTS(n)                                                       \
  {0, (n) % 2, (n) % 2 + (n) / 2 % 2, (n) % 2 + (n) / 2 % 2 + (n) / 4 % 2, \
   (n) % 2 + (n) / 2 % 2 + (n) / 4 % 2 + (n) / 8}
#define CH_4_COUNTS(n) CH_COUNTS(n), CH_COUNTS((n) + 1), CH_COUNTS((n) + 2), CH_COUNTS((n) + 3)
  static const uint8_t counts[16][8] = {CH_4_COUNTS(0), CH_4_COUNTS(4), CH_4_COUNTS(8),
                                        CH_4_COUNTS(12)};
  return counts[ch_get_mask_bits(mask)];
}

CH_INLINE int ch_count_mask_lanes(ch_lane_mask mask) {
  return ch_get_prefix_counts(mask)[CH_SIMD_LANE_COUNT];
}

CH_INLINE void ch_simd_compress_store(uint32_t *destination, ch_lane_mask mask,
                                      ch_simd_vector vector) {
  const uint8_t *positions = ch_get_prefix_counts(mask);
  destination[0] = vector[0];
  for (int lane = 1; lane < CH_SIMD_LANE_COUNT; lane++) destination[positions[lane]] = vector[lane];
}

CH_INLINE ch_simd_vector ch_simd_expand_load(ch_lane_mask mask, const uint32_t *source,
                                             ch_simd_vector if_false) {
  const uint8_t *positions = ch_get_prefix_counts(mask);
  return ch_simd_select(
      mask,
      (ch_simd_vector){source[0], source[positions[1]], source[positions[2]], source[positions[3]]},
      if_false);
}

CH_INLINE ch_simd_vector ch_simd_gather(const uint32_t *source, ch_simd_vector indices) {
  return (ch_simd_vector){source[indices[0]], source[indices[1]], source[indices[2]],
                          source[indices[3]]};
}

CH_INLINE ch_simd_vector ch_simd_popcount(ch_simd_vector vector) {
  vector -= vector >> 1 & 0x55555555;
  vector = (vector & 0x33333333) + (vector >> 2 & 0x33333333);
  vector = (vector + (vector >> 4)) & 0x0f0f0f0f;
  vector += vector >> 8;
  return (vector + (vector >> 16)) & 0x3f;
}

CH_INLINE ch_simd_vector ch_simd_permute(ch_simd_vector vector, ch_simd_vector indices) {
  return (ch_simd_vector){vector[indices[0]], vector[indices[1]], vector[indices[2]],
                          vector[indices[3]]};
}

CH_INLINE ch_simd_vector ch_simd_find_conflicts(const uint32_t *source) {
  ch_simd_vector vector, nearest = ch_simd_iota(0);
  memcpy(&vector, source, sizeof vector);
  for (uint32_t lane = 0; lane < CH_SIMD_LANE_COUNT - 1; lane++) {
    ch_lane_mask is_later_equal =
        (ch_lane_mask)((vector == source[lane]) & (ch_simd_iota(0) > lane));
    nearest = ch_simd_select(is_later_equal, (ch_simd_vector){0} + lane, nearest);
  }
  return nearest;
}

CH_INLINE ch_slot_vectors ch_transpose_slots(ch_slot_vectors input) {
  ch_simd_vector a = __builtin_shufflevector(input.low, input.high, 0, 4, 1, 5);
  ch_simd_vector b = __builtin_shufflevector(input.low, input.high, 2, 6, 3, 7);
  ch_simd_vector c = __builtin_shufflevector(input.mask, input.base, 0, 4, 1, 5);
  ch_simd_vector d = __builtin_shufflevector(input.mask, input.base, 2, 6, 3, 7);
  return (ch_slot_vectors){
      __builtin_shufflevector(a, c, 0, 1, 4, 5), __builtin_shufflevector(a, c, 2, 3, 6, 7),
      __builtin_shufflevector(b, d, 0, 1, 4, 5), __builtin_shufflevector(b, d, 2, 3, 6, 7)};
}

CH_INLINE ch_simd_vector ch_load_every_fourth_slot(const char *slots, const uint32_t *indices,
                                                   size_t scale, int first) {
  ch_simd_vector slot;
  memcpy(&slot, ch_get_slot_address(slots, indices, scale, first), sizeof slot);
  return slot;
}

CH_INLINE void ch_store_slots(char *slots, const uint32_t *offsets, ch_slot_vectors vectors) {
  ch_slot_vectors transposed = ch_transpose_slots(vectors);
  *(ch_simd_vector *)(slots + offsets[0]) = transposed.low;
  *(ch_simd_vector *)(slots + offsets[1]) = transposed.high;
  *(ch_simd_vector *)(slots + offsets[2]) = transposed.mask;
  *(ch_simd_vector *)(slots + offsets[3]) = transposed.base;
}
