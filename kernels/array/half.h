// Conversions to and from the two 16-bit float types, which differ only in their number of fraction
// bits. Converting directly from a double avoids double rounding.
#ifndef CUHASH_KERNELS_ARRAY_HALF_H
#define CUHASH_KERNELS_ARRAY_HALF_H

#include "kernels/runtime/portable.h"

enum {
  CH_F16_FRACTION_BITS = 10,
  CH_BF16_FRACTION_BITS = 7,
  CH_F64_FRACTION_BITS = 52,
  CH_F64_BIAS = 1023
};

CH_INLINE uint64_t ch_get_double_bits(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

CH_INLINE double ch_make_double_from_bits(uint64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

CH_INLINE double ch_make_power_of_two(int64_t exponent) {
  return ch_make_double_from_bits((uint64_t)(exponent + CH_F64_BIAS) << CH_F64_FRACTION_BITS);
}

CH_INLINE float ch_make_float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// A float holds every value of both, and a vector has twice as many of those as of doubles.
CH_INLINE float ch_widen_half(uint16_t half, int fraction_bits) {
  if (fraction_bits == CH_BF16_FRACTION_BITS) return ch_make_float_from_bits((uint32_t)half << 16);
  const uint32_t infinity = 0x7c00, min_normal = 0x400, rebias = (127 - 15) << 23;
  uint32_t magnitude = half & 0x7fffU, sign = (half & 0x8000U) << 16, subnormal;
  uint32_t normal = (magnitude << 13) + (magnitude >= infinity ? 2 * rebias : rebias);
  float scaled = (float)(int32_t)magnitude * 0x1p-24F;
  memcpy(&subnormal, &scaled, sizeof subnormal);
  return ch_make_float_from_bits((magnitude < min_normal ? subnormal : normal) | sign);
}

CH_INLINE uint16_t ch_narrow_half(double value, int fraction_bits) {
  int64_t max_exponent = 0x7fff >> fraction_bits, bias = max_exponent / 2,
          infinity = max_exponent << fraction_bits;
  int64_t exponent =
      (int64_t)(ch_get_double_bits(fabs(value)) >> CH_F64_FRACTION_BITS) - CH_F64_BIAS;
  exponent = ch_min(ch_max(exponent, 1 - bias), bias + 1);
  // Adding this rounds the value to even, and leaves its significand in the low bits of the sum.
  double rounding_constant = ch_make_power_of_two(exponent - fraction_bits + CH_F64_FRACTION_BITS);
  int64_t significand = (int64_t)(ch_get_double_bits(fabs(value) + rounding_constant) -
                                  ch_get_double_bits(rounding_constant));
  int64_t half = ch_min(((exponent + bias - 1) << fraction_bits) + significand, infinity);
  if (value != value) half = infinity | 1 << (fraction_bits - 1);
  return (uint16_t)((uint64_t)half | ch_get_double_bits(value) >> 63 << 15);
}

#endif
