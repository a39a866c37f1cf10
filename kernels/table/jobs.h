// The parameters of a table build and a query, and the sizing that both back ends share.
#ifndef CUHASH_KERNELS_TABLE_JOBS_H
#define CUHASH_KERNELS_TABLE_JOBS_H

#include "kernels/runtime/call.h"
#include "kernels/runtime/target.h"
#include "kernels/table/lookup.h"
#include "kernels/table/points.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ch_box {
  int32_t low[CH_MAX_INLINE_AXES], high[CH_MAX_INLINE_AXES];
} ch_box;

CH_HOST_DEVICE ch_box ch_make_empty_box(void) {
  ch_box box = {{INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX},
                {INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN}};
  return box;
}

CH_HOST_DEVICE void ch_expand_box(ch_box *box, int axis, int32_t low, int32_t high) {
  box->low[axis] = low < box->low[axis] ? low : box->low[axis];
  box->high[axis] = high > box->high[axis] ? high : box->high[axis];
}

CH_HOST_DEVICE ch_box ch_merge_boxes(ch_box a, ch_box b) {
  for (int axis = 0; axis < CH_MAX_INLINE_AXES; axis++)
    ch_expand_box(&a, axis, b.low[axis], b.high[axis]);
  return a;
}

// Whether the codec's bit fields distinguish all bricks in `box`.
CH_HOST_DEVICE bool ch_is_box_encodable(const ch_box *box, const ch_codec *codec) {
  bool fits = true;
  for (int axis = 0; axis < codec->dims; axis++) {
    int shift = ch_get_brick_shift(codec->dims, axis);
    fits &= (int64_t)(box->high[axis] >> shift) - (box->low[axis] >> shift) <=
            (int64_t)codec->inline_axes[axis].mask;
  }
  return fits;
}

typedef enum ch_build_status {
  CH_BUILT,
  CH_BOX_TOO_LARGE,     // `box` bounds enough of the keys to exceed the codec's fields
  CH_REGION_OVERFLOW,   // a region was full, or exceeded its probe limit
  CH_ROW_LIST_OVERFLOW  // `row_list_size` exceeds `row_capacity`
} ch_build_status;

// One build attempt, with `count` >= 1. The members from `status` on are outputs.
typedef struct ch_build_job {
  const int32_t *coords;
  const int32_t *input_rows;  // ascending; NULL to use the keys' positions
  int64_t count;
  ch_codec codec;
  bool measures_box;              // computes `box`; only for narrow keys of 3 or 4 axes
  double slots_per_brick;         // the inverse of the target load factor
  bool allow_high_load;           // permits 1.55 slots per brick, for 4.8 bytes of slots per key
  int64_t row_capacity;           // 0 to have it estimated
  const ch_point_source *points;  // on a GPU, what the first pass computes `coords` from; or NULL

  ch_build_status status;
  ch_box box;
  ch_layout layout;
  cuhash_storage *slots, *rows;  // the caller releases these for every `status`
  int64_t key_count, brick_count, row_list_size;
} ch_build_job;

// Sets the dimensions of `job->layout`. `brick_count` and `key_count` are means per region.
void ch_size_regions(ch_build_job *job, uint32_t region_count, double brick_count,
                     double key_count);

// Allocates the slots and the row list. `row_list_size` is the estimated number of cells in
// multi-cell bricks.
bool ch_allocate_layout(ch_call *call, ch_build_job *job, double row_list_size);

typedef struct ch_query_job {
  ch_view view;
  const int32_t *coords;
  int32_t *out;
  int64_t count;
  size_t table_bytes;
  int base;
  bool may_block;  // permits synchronising and allocating
} ch_query_job;

#ifdef __cplusplus
}
#endif

// Both require `job->count` >= 1.
CH_DECLARE_KERNEL(ch_build_layout, ch_build_job *job);
CH_DECLARE_KERNEL(ch_query_layout, const ch_query_job *job);

#endif
