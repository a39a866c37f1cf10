// Stores 32-bit integers in 1, 2 or 4 bytes, as unsigned offsets from their column's minimum.
#ifndef CUHASH_SRC_SUPPORT_NARROW_H
#define CUHASH_SRC_SUPPORT_NARROW_H

#include "src/array/array.h"

typedef struct ch_narrowing {
  int width;  // bytes in an offset: 1, 2 or 4
  int64_t column_count;
  const int32_t *minima;  // one for each column, in host memory; NULL for zeros
} ch_narrowing;

// The narrowest width that holds every offset up to `max_offset`.
static inline int ch_get_narrow_width(uint64_t max_offset) {
  return max_offset <= UINT8_MAX ? 1 : max_offset <= UINT16_MAX ? 2 : 4;
}

static inline cuhash_dtype ch_get_narrow_dtype(int width) {
  return width == 1 ? CUHASH_U8 : width == 2 ? CUHASH_U16 : CUHASH_U32;
}

// The narrowest encoding of N or N x C i32 `values` on the call's device or the host. `minima`,
// which the result points to, and `maxima`, which may be NULL, each hold one row. If N is 0,
// `minima` is zeroed and the width is 1.
ch_narrowing ch_choose_narrowing(ch_call *call, const cuhash_array *values, int32_t *minima,
                                 int32_t *maxima);

// Both work in host memory, on the context's threads. The narrow side need not be aligned. Offsets
// are not checked: they are truncated to the width, and sums wrap around at 32 bits.
void ch_narrow_values(ch_call *call, void *destination, const int32_t *source, int64_t row_count,
                      ch_narrowing narrowing);
void ch_widen_values(ch_call *call, int32_t *destination, const void *source, int64_t row_count,
                     ch_narrowing narrowing);

#endif
