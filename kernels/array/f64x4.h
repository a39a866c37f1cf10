// Four doubles: one vector on the CPU, where auto-vectorising small matrices costs many shuffles,
// and four registers on a GPU. They are passed by pointer, since baseline x86-64 has no ABI for
// them.
#ifndef CUHASH_KERNELS_ARRAY_F64X4_H
#define CUHASH_KERNELS_ARRAY_F64X4_H

#include "kernels/array/elements.h"

#ifdef __CUDACC__
typedef double ch_f64x4[4];

CH_INLINE void ch_add_scaled_f64x4(ch_f64x4 *sums, double scale, const ch_f64x4 *values) {
  CH_UNROLL for (int i = 0; i < 4; i++)(*sums)[i] += scale * (*values)[i];
}

// Loads `count` elements of f32 or f64 from `index`, at most 4, and zeroes the other lanes.
CH_INLINE void ch_load_f64x4(ch_f64x4 *values, ch_elements input, int64_t index, int count) {
  CH_UNROLL for (int i = 0; i < 4; i++)(*values)[i] =
      i < count ? ch_get_element_f64(input, index + i) : 0;
}

// Stores the first `count` lanes as f32 or f64.
CH_INLINE void ch_store_f64x4(ch_elements output, int64_t index, const ch_f64x4 *values,
                              int count) {
  for (int i = 0; i < count; i++) {
    if (output.dtype == CUHASH_F32) {
      ((float *)output.data)[index + i] = (float)(*values)[i];
    } else {
      ((double *)output.data)[index + i] = (*values)[i];
    }
  }
}
#else
typedef double ch_f64x4 __attribute__((vector_size(4 * sizeof(double))));
typedef float ch_f32x4 __attribute__((vector_size(4 * sizeof(float))));

CH_INLINE void ch_add_scaled_f64x4(ch_f64x4 *sums, double scale, const ch_f64x4 *values) {
  *sums += scale * *values;
}

#define CH_LOAD_LANES(source, count)                                          \
  {(source)[0], (count) > 1 ? (source)[1] : 0, (count) > 2 ? (source)[2] : 0, \
   (count) > 3 ? (source)[3] : 0}

CH_INLINE void ch_load_f64x4(ch_f64x4 *values, ch_elements input, int64_t index, int count) {
  if (input.dtype == CUHASH_F32) {
    ch_f32x4 floats = CH_LOAD_LANES((const float *)input.data + index, count);
    *values = __builtin_convertvector(floats, ch_f64x4);
  } else {
    *values = (ch_f64x4)CH_LOAD_LANES((const double *)input.data + index, count);
  }
}

CH_INLINE void ch_store_f64x4(ch_elements output, int64_t index, const ch_f64x4 *values,
                              int count) {
  if (output.dtype == CUHASH_F32) {
    ch_f32x4 floats = __builtin_convertvector(*values, ch_f32x4);
    for (int i = 0; i < count; i++) ((float *)output.data)[index + i] = floats[i];
  } else {
    for (int i = 0; i < count; i++) ((double *)output.data)[index + i] = (*values)[i];
  }
}
#endif

#endif
