// The operations that instruction sets without mask registers share. A mask is a vector there.
typedef ch_simd_vector ch_lane_mask;  // all ones in an active lane
typedef int32_t ch_signed_vector __attribute__((vector_size(sizeof(ch_simd_vector))));
typedef float ch_float_vector __attribute__((vector_size(sizeof(ch_simd_vector))));

CH_INLINE ch_lane_mask ch_simd_test_zero(ch_lane_mask mask, ch_simd_vector vector) {
  return mask & (ch_simd_vector)(vector == 0);
}
CH_INLINE ch_lane_mask ch_simd_test_nonzero(ch_lane_mask mask, ch_simd_vector vector) {
  return mask & (ch_simd_vector)(vector != 0);
}

CH_INLINE ch_lane_mask ch_simd_test_less(ch_lane_mask mask, ch_simd_vector vector, uint32_t bound) {
  return mask & (ch_simd_vector)(vector < bound);
}

CH_INLINE ch_lane_mask ch_simd_test_sign(ch_simd_vector vector) {
  return (ch_lane_mask)((ch_signed_vector)vector >> 31);
}

CH_INLINE ch_lane_mask ch_make_prefix_mask(int64_t count) {
  return (ch_lane_mask)((ch_signed_vector)ch_simd_iota(0) <
                        (int32_t)ch_min(count, CH_SIMD_LANE_COUNT));
}

// From the exponent of a float, whose bias is one short of a multiple of 32.
CH_INLINE ch_simd_vector ch_simd_find_bit(ch_simd_vector vector) {
  return (((ch_simd_vector) __builtin_convertvector((ch_signed_vector)vector, ch_float_vector) >>
           23) +
          1) &
         31;
}
