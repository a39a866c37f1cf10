// Uniform random numbers that depend only on the seed and the position. An item is an element.
#ifndef CUHASH_KERNELS_ARRAY_RANDOM_H
#define CUHASH_KERNELS_ARRAY_RANDOM_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

// The output function of SplitMix64.
CH_HOST_DEVICE uint64_t ch_mix_splitmix64(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL;
  return bits ^ bits >> 31;
}

// The high 64 bits of the product, from 32-bit multiplications, which vectorise.
CH_INLINE uint64_t ch_multiply_high(uint64_t a, uint64_t b) {
  uint64_t a_low = (uint32_t)a, a_high = a >> 32, b_low = (uint32_t)b, b_high = b >> 32;
  uint64_t middle = a_high * b_low + (a_low * b_low >> 32);
  return a_high * b_high + (middle >> 32) + ((a_low * b_high + (uint32_t)middle) >> 32);
}

typedef struct ch_random_job {
  ch_elements output;
  cuhash_number low, high;
  double min, max;      // the representable bounds, for a float type
  uint64_t mixed_seed;  // the initial state of SplitMix64
} ch_random_job;

CH_INLINE void ch_random_run(const ch_random_job *job, ch_run run) {
  const uint64_t gamma = 0x9E3779B97F4A7C15ULL;
  uint64_t bits[CH_LANE_COUNT], state = job->mixed_seed + (uint64_t)(run.first + 1) * gamma;
  uint64_t low = (uint64_t)job->low.integer, range = (uint64_t)job->high.integer - low;
  if (job->output.dtype == CUHASH_I32 && range <= UINT32_MAX) {
    ch_prefetch_elements(job->output, run);
    CH_FOR_EACH_LANE (lane, run) {
      ((uint32_t *)job->output.data)[ch_get_item_index(run, lane)] =
          (uint32_t)low + (uint32_t)ch_multiply_high(ch_mix_splitmix64(state), (uint32_t)range);
      state += CH_LANE_STRIDE * gamma;
    }
    return;
  }
  CH_FOR_EACH_LANE (lane, run) {
    bits[lane] = ch_mix_splitmix64(state);
    state += CH_LANE_STRIDE * gamma;
  }
  if (ch_is_float(job->output.dtype)) {
    double values[CH_LANE_COUNT];
    CH_FOR_EACH_LANE (lane, run) {
      double fraction = (double)(int64_t)(bits[lane] >> 11) * 0x1p-53;
      double value = job->low.real * (1 - fraction) + job->high.real * fraction;
      value = value < job->min ? job->min : value;
      values[lane] = value > job->max ? job->max : value;
    }
    ch_store_f64(job->output, values, run, nullptr);
  } else {
    int64_t values[CH_LANE_COUNT];
    CH_FOR_EACH_LANE (lane, run)
      values[lane] = (int64_t)(low + ch_multiply_high(bits[lane], range));
    ch_store_i64(job->output, values, false, run, nullptr);
  }
}
CH_DECLARE_ELEMENTWISE(random);

#endif
