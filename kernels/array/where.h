// Selects each element from one of two operands. An item is an element of the result.
#ifndef CUHASH_KERNELS_ARRAY_WHERE_H
#define CUHASH_KERNELS_ARRAY_WHERE_H

#include "kernels/array/operands.h"
#include "kernels/runtime/target.h"

// `mask` has 1-byte elements. The other operands have the type of `output`.
typedef struct ch_where_job {
  ch_elements output;
  ch_broadcast_operand mask, if_true, if_false;
  int64_t width;
} ch_where_job;

// Elements are copied as integers of their size, whatever their type.
#define CH_DEFINE_SELECT(function, type, integer_dtype, lane_type, load)                     \
  CH_INLINE void function(const ch_where_job *job, const int32_t *mask, ch_run run) {        \
    ch_broadcast_operand if_true = job->if_true, if_false = job->if_false;                   \
    if_true.elements.dtype = if_false.elements.dtype = integer_dtype;                        \
    lane_type true_values[CH_LANE_COUNT], false_values[CH_LANE_COUNT];                       \
    load(true_values, &if_true, job->width, &run);                                           \
    load(false_values, &if_false, job->width, &run);                                         \
    ch_prefetch_elements(job->output, run);                                                  \
    CH_FOR_EACH_LANE (lane, run) {                                                           \
      lane_type a = true_values[lane], b = false_values[lane];                               \
      ((type *)job->output.data)[ch_get_item_index(run, lane)] = (type)(mask[lane] ? a : b); \
    }                                                                                        \
  }
// NOLINTBEGIN(clang-analyzer-core.*): segments cover every lane
CH_DEFINE_SELECT(ch_select_8_bits, uint8_t, CUHASH_U8, int32_t, ch_load_operand_i32)
CH_DEFINE_SELECT(ch_select_16_bits, uint16_t, CUHASH_U16, int32_t, ch_load_operand_i32)
CH_DEFINE_SELECT(ch_select_32_bits, int32_t, CUHASH_I32, int32_t, ch_load_operand_i32)
CH_DEFINE_SELECT(ch_select_64_bits, int64_t, CUHASH_I64, int64_t, ch_load_operand_i64)
// NOLINTEND(clang-analyzer-core.*)

CH_INLINE void ch_where_run(const ch_where_job *job, ch_run run) {
  ch_broadcast_operand mask_bytes = {{job->mask.elements.data, CUHASH_U8}, job->mask.broadcast};
  int32_t mask[CH_LANE_COUNT];
  ch_load_operand_i32(mask, &mask_bytes, job->width, &run);
  switch (ch_get_dtype_size(job->output.dtype)) {
    case 1: ch_select_8_bits(job, mask, run); break;
    case 2: ch_select_16_bits(job, mask, run); break;
    case 4: ch_select_32_bits(job, mask, run); break;
    default: ch_select_64_bits(job, mask, run);
  }
}
CH_DECLARE_ELEMENTWISE(where);

#endif
