// Copies fixed-size units of rows, whatever their element type.
#ifndef CUHASH_KERNELS_ARRAY_MOVE_H
#define CUHASH_KERNELS_ARRAY_MOVE_H

#include "kernels/runtime/portable.h"

// The sizes of a unit in bytes.
#define CH_FOR_EACH_UNIT_SIZE(X) X(24) X(16) X(12) X(8) X(6) X(4) X(3) X(2) X(1)
enum { CH_MAX_UNIT_SIZE = 24 };

CH_HOST_DEVICE int ch_get_unit_alignment(int unit_size) {
  return unit_size % 4 == 0 ? 4 : 2 - unit_size % 2;
}

#define CH_MOVE_AS(type)                                            \
  type words[CH_MAX_UNIT_SIZE / 4];                                 \
  for (int i = 0; i < word_count; i++)                              \
    words[i] = ((const type *)input)[input_index * word_count + i]; \
  for (int i = 0; i < word_count; i++) ((type *)output)[output_index * word_count + i] = words[i];

CH_INLINE void ch_move_unit(void *output, int64_t output_index, const void *input,
                            int64_t input_index, int unit_size) {
  int word_count = unit_size / ch_get_unit_alignment(unit_size);
  if (ch_get_unit_alignment(unit_size) == 1) {
    CH_MOVE_AS(uint8_t)
  } else if (ch_get_unit_alignment(unit_size) == 2) {
    CH_MOVE_AS(uint16_t)
  } else {
    CH_MOVE_AS(uint32_t)
  }
}

#endif
