// The kernels that group points and finalise a reduction.
#ifndef CUHASH_KERNELS_VOXELS_GROUPS_H
#define CUHASH_KERNELS_VOXELS_GROUPS_H

#include "kernels/array/combine.h"
#include "kernels/array/select.h"
#include "kernels/runtime/target.h"
#include "kernels/table/points.h"
#include "kernels/voxels/reduce.h"

// `value` applies to all axes, unless `values` has one per axis.
typedef struct ch_per_axis {
  double value;
  const double *values;
} ch_per_axis;

CH_INLINE void ch_load_per_axis(double *values, ch_per_axis input, int64_t dims, ch_run run) {
  if (input.values) {
    ch_broadcast_operand row = {{(void *)input.values, CUHASH_F64}, CH_BROADCAST_ROW};
    ch_broadcast_f64(values, row, dims, run);
  } else {
    CH_FOR_EACH_LANE (lane, run) values[lane] = input.value;
  }
}

// An item is a coordinate. One that is not finite, or whose cell is beyond int32, sets
// `error_index`.
typedef struct ch_quantize_job {
  int32_t *cells;
  ch_elements points;
  ch_per_axis size, origin;
  int64_t dims;
  uint64_t *error_index;
} ch_quantize_job;

// Returns whether `value`, which is whole or not finite, fits. A NaN is stored as the min.
CH_INLINE bool ch_store_cell(int32_t *cell, double value) {
  double clamped = value > INT32_MIN ? value : INT32_MIN;
  clamped = clamped < INT32_MAX ? clamped : INT32_MAX;
  *cell = (int32_t)clamped;
  return clamped == value;
}

CH_INLINE void ch_quantize_run(const ch_quantize_job *job, ch_run run) {
  double values[CH_LANE_COUNT];
  int32_t *cells = job->cells;
  int64_t has_errors = 0;
  ch_load_f64(values, job->points, run);
  ch_prefetch_ahead(cells, sizeof *cells, run);
  if (job->size.values || job->origin.values) {
    double size[CH_LANE_COUNT], origin[CH_LANE_COUNT];
    ch_load_per_axis(size, job->size, job->dims, run);
    ch_load_per_axis(origin, job->origin, job->dims, run);
    CH_FOR_EACH_LANE (lane, run) {
      values[lane] = ch_quantize_value(values[lane], origin[lane], size[lane]);
      has_errors |= !ch_store_cell(cells + ch_get_item_index(run, lane), values[lane]);
    }
  } else {
    CH_FOR_EACH_LANE (lane, run) {
      values[lane] = ch_quantize_value(values[lane], job->origin.value, job->size.value);
      has_errors |= !ch_store_cell(cells + ch_get_item_index(run, lane), values[lane]);
    }
  }
  ch_elements output = {cells, CUHASH_I32};
  if (has_errors) ch_store_f64(output, values, run, job->error_index);
}
CH_DECLARE_ELEMENTWISE(quantize);

// An item is a point.
typedef struct ch_mark_finite_job {
  uint8_t *marks;
  ch_elements points;
  int64_t dims;
} ch_mark_finite_job;

CH_INLINE void ch_mark_finite_run(const ch_mark_finite_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    bool is_finite = true;
    for (int64_t axis = 0; axis < job->dims; axis++) {
      is_finite &= fabs(ch_get_element_f64(
                       job->points, ch_get_item_index(run, lane) * job->dims + axis)) < INFINITY;
    }
    job->marks[ch_get_item_index(run, lane)] = is_finite;
  }
}
CH_DECLARE_ELEMENTWISE(mark_finite);

// Scatters `input` to the members of a selection, and writes `miss` elsewhere. An item is a
// position.
typedef struct ch_expand_job {
  int32_t *output;
  const int32_t *input;
  ch_selection members;
  int32_t miss;
} ch_expand_job;

CH_INLINE void ch_expand_run(const ch_expand_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    bool is_member = job->members.bits[item >> 5] >> (item & 31) & 1;
    job->output[item] =
        is_member ? job->input[ch_count_members_before(&job->members, item)] : job->miss;
  }
}
CH_DECLARE_ELEMENTWISE(expand);

// Converts totals to results; `output` may alias `totals`. An item is a total.
typedef struct ch_finish_totals_job {
  ch_elements output;
  cuhash_number *totals;
  const cuhash_number *high_totals;  // with CH_LOW_SUM
  const int32_t *counts;             // for a mean
  int64_t width;
  ch_reduce_op merge;
  uint64_t *error_index;
} ch_finish_totals_job;

CH_INLINE void ch_finish_totals_run(const ch_finish_totals_job *job, ch_run run) {
  ch_prefetch_ahead(job->totals, sizeof *job->totals, run);
  if (job->merge < CH_INTEGER_SUM) {
    double values[CH_LANE_COUNT], counts[CH_LANE_COUNT];
    CH_FOR_EACH_LANE (lane, run) values[lane] = job->totals[ch_get_item_index(run, lane)].real;
    if (job->counts) {
      ch_broadcast_operand column = {{(void *)job->counts, CUHASH_I32}, CH_BROADCAST_COLUMN};
      ch_broadcast_f64(counts, column, job->width, run);
      // NOLINTNEXTLINE(clang-analyzer-core.*): the load writes every lane
      CH_FOR_EACH_LANE (lane, run) values[lane] /= counts[lane];
    }
    ch_store_f64(job->output, values, run, job->error_index);
    return;
  }
  int64_t values[CH_LANE_COUNT];
  CH_FOR_EACH_LANE (lane, run) {
    values[lane] =
        job->totals[ch_get_item_index(run, lane)].integer ^ ch_get_order_mask(job->output.dtype);
  }
  if (job->high_totals) {
    CH_FOR_EACH_LANE (lane, run) {
      int64_t item = ch_get_item_index(run, lane);
      ch_int128 total = values[lane] + (ch_int128)job->high_totals[item].integer * (1LL << 32);
      if (total != (int64_t)total) ch_atomic_min(job->error_index, (uint64_t)item);
      values[lane] = (int64_t)total;
    }
  }
  ch_store_i64(job->output, values, job->output.dtype == CUHASH_U64, run, job->error_index);
}
CH_DECLARE_ELEMENTWISE(finish_totals);

#endif
