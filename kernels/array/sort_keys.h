// Encodes elements as unsigned radix sort keys of the same order. An item is an element.
#ifndef CUHASH_KERNELS_ARRAY_SORT_KEYS_H
#define CUHASH_KERNELS_ARRAY_SORT_KEYS_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

typedef struct ch_encode_sort_keys_job {
  ch_sort_arrays pairs;  // each key's low 32 bits, and its row
  uint32_t *high_keys;   // the high 32 bits for a 64-bit type; otherwise NULL
  ch_elements input;
  int base;
} ch_encode_sort_keys_job;

// Adding zero turns -0 into 0. Every NaN gets the max key.
#define CH_DEFINE_FLOAT_KEY(function, float_type, key_type)                  \
  CH_INLINE key_type function(float_type value) {                            \
    const key_type max_key = ~(key_type)0, sign = ~(max_key >> 1);           \
    value += 0;                                                              \
    key_type bits;                                                           \
    memcpy(&bits, &value, sizeof bits);                                      \
    return value != value ? max_key : bits ^ (bits & sign ? max_key : sign); \
  }
CH_DEFINE_FLOAT_KEY(ch_encode_f32_key, float, uint32_t)
CH_DEFINE_FLOAT_KEY(ch_encode_f64_key, double, uint64_t)

// Only as many low bits as the element has are significant in an integer's key.
CH_INLINE void ch_load_sort_keys(uint64_t *keys, ch_elements input, ch_run run) {
  if (ch_is_float(input.dtype)) {
    double values[CH_LANE_COUNT];
    ch_load_f64(values, input, run);
    if (input.dtype == CUHASH_F64) {
      CH_FOR_EACH_LANE (lane, run) keys[lane] = ch_encode_f64_key(values[lane]);
    } else {
      CH_FOR_EACH_LANE (lane, run) keys[lane] = ch_encode_f32_key((float)values[lane]);
    }
    return;
  }
  int64_t values[CH_LANE_COUNT];
  ch_load_i64(values, input, run);
  uint64_t sign = (uint64_t)(input.dtype <= CUHASH_I64) << (8 * ch_get_dtype_size(input.dtype) - 1);
  CH_FOR_EACH_LANE (lane, run) keys[lane] = (uint64_t)values[lane] ^ sign;
}

CH_INLINE void ch_encode_sort_keys_run(const ch_encode_sort_keys_job *job, ch_run run) {
  uint64_t keys[CH_LANE_COUNT];
  ch_load_sort_keys(keys, job->input, run);
  CH_FOR_EACH_LANE (lane, run) {
    int64_t index = ch_get_item_index(run, lane);
    job->pairs.keys[index] = (uint32_t)keys[lane];
    job->pairs.values[index] = (uint32_t)index + (uint32_t)job->base;
  }
  if (!job->high_keys) return;
  CH_FOR_EACH_LANE (lane, run)
    job->high_keys[ch_get_item_index(run, lane)] = (uint32_t)(keys[lane] >> 32);
}
CH_DECLARE_ELEMENTWISE(encode_sort_keys);

#endif
