// The offsets of a neighbourhood.
#ifndef CUHASH_SRC_TABLE_STENCIL_H
#define CUHASH_SRC_TABLE_STENCIL_H

#include "src/array/array.h"

// A validated cuhash_kernel, over all axes of the keys: a batch axis has size and stride 1.
typedef struct ch_stencil {
  int dims, batch_axis_count, count;
  bool transposed;
  const int32_t *custom_offsets;  // count x spatial axes, in host memory; NULL for a box
  int32_t size[CUHASH_MAX_DIMS], dilation[CUHASH_MAX_DIMS], stride[CUHASH_MAX_DIMS];
  int32_t period[CUHASH_MAX_DIMS];  // consecutive offsets that are equal on the axis
} ch_stencil;

bool ch_init_stencil(ch_call *call, ch_stencil *stencil, const cuhash_kernel *kernel, int dims,
                     bool batched);
int32_t ch_get_stencil_offset(const ch_stencil *stencil, int offset_index, int axis);

// Returns the count x dims offsets, in host scratch.
cuhash_array ch_list_offsets(ch_call *call, const ch_stencil *stencil);

// Fills `values` for all `dims` axes from `input`: positive integers for the spatial axes.
bool ch_expand_per_axis(ch_call *call, int32_t *values, cuhash_integers input,
                        int32_t default_value, int dims, bool batched, const char *name);

#endif
