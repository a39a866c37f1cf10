// Sums, counts and bounds. The elements are read as lines of `line_length`. An item is an offset in
// a line, and a plane reduces `lines_per_plane` lines. The order is fixed, so float sums are
// reproducible.
#ifndef CUHASH_KERNELS_ARRAY_REDUCE_H
#define CUHASH_KERNELS_ARRAY_REDUCE_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

// The meaning of `a` and `b` in a partial result.
typedef enum ch_array_reduction {
  CH_REDUCE_COUNT,          // the count in `a`
  CH_REDUCE_FLOAT_SUM,      // the sum in `a`
  CH_REDUCE_INTEGER_SUM,    // the sum is a + b * 2^32, so neither overflows
  CH_REDUCE_FLOAT_BOUNDS,   // min and max
  CH_REDUCE_INTEGER_BOUNDS  // likewise, with a u64's top bit flipped to make it signed
} ch_array_reduction;

typedef struct ch_partial_result {
  cuhash_number a, b;
} ch_partial_result;

CH_INLINE ch_partial_result ch_get_identity_partial(ch_array_reduction kind) {
  ch_partial_result partial = {{0}, {0}};
  if (kind == CH_REDUCE_FLOAT_BOUNDS) {
    partial.a.real = HUGE_VAL;
    partial.b.real = -HUGE_VAL;
  } else if (kind == CH_REDUCE_INTEGER_BOUNDS) {
    partial.a.integer = INT64_MAX;
    partial.b.integer = INT64_MIN;
  }
  return partial;
}

// Integers and floats have separate lanes because compilers do not vectorise unions.
typedef struct __attribute__((aligned(64))) ch_lane_accumulators {
  int64_t integer_a[CH_LANE_COUNT], integer_b[CH_LANE_COUNT];
  double real_a[CH_LANE_COUNT], real_b[CH_LANE_COUNT];
} ch_lane_accumulators;

CH_INLINE bool ch_is_float_reduction(ch_array_reduction kind) {
  return kind == CH_REDUCE_FLOAT_SUM || kind == CH_REDUCE_FLOAT_BOUNDS;
}

// NOLINTBEGIN(clang-analyzer-core.*): a clipped run has no more lanes than were set
CH_INLINE void ch_accumulate_integers(ch_array_reduction kind, int64_t *a, int64_t *b, int64_t x,
                                      int64_t y) {
  *a = kind == CH_REDUCE_INTEGER_BOUNDS ? ch_min(*a, x) : *a + x;
  *b = kind == CH_REDUCE_INTEGER_BOUNDS ? ch_max(*b, y) : *b + y;
}

CH_INLINE void ch_accumulate_floats(ch_array_reduction kind, double *a, double *b, double x,
                                    double y) {
  if (kind == CH_REDUCE_FLOAT_SUM) {
    *a += x;
  } else {
    *a = x < *a ? x : *a;
    *b = y > *b ? y : *b;
  }
}

CH_INLINE void ch_accumulate_partial(ch_array_reduction kind, ch_partial_result *accumulator,
                                     ch_partial_result next) {
  if (ch_is_float_reduction(kind)) {
    ch_accumulate_floats(kind, &accumulator->a.real, &accumulator->b.real, next.a.real,
                         next.b.real);
  } else {
    ch_accumulate_integers(kind, &accumulator->a.integer, &accumulator->b.integer, next.a.integer,
                           next.b.integer);
  }
}

// For a constant `dtype`, which avoids an intermediate array. Any lane may hold the count, and a
// 16-bit one is the fastest to add.
CH_INLINE void ch_load_and_accumulate(ch_array_reduction kind, ch_lane_accumulators *lanes,
                                      void *data, cuhash_dtype dtype, ch_run run) {
  ch_elements input = {data, dtype};
  ch_prefetch_elements(input, run);
  uint16_t count = 0;
  CH_FOR_EACH_LANE (lane, run) {
    double value = ch_get_element_f64(input, ch_get_item_index(run, lane));
    if (kind == CH_REDUCE_COUNT) {
      count += value != 0;
    } else {
      ch_accumulate_floats(kind, lanes->real_a + lane, lanes->real_b + lane, value, value);
    }
  }
  lanes->integer_a[0] += count;
}

CH_INLINE void ch_accumulate_line(ch_array_reduction kind, ch_lane_accumulators *lanes,
                                  ch_elements input, ch_run run) {
  int64_t *a = lanes->integer_a, *b = lanes->integer_b;
  if (CH_LANE_STRIDE == 1 && kind == CH_REDUCE_INTEGER_SUM && input.dtype == CUHASH_I32) {
    ch_prefetch_elements(input, run);
    CH_FOR_EACH_LANE (lane, run)
      a[lane] += ((const int32_t *)input.data)[ch_get_item_index(run, lane)];
    return;
  }
  if (kind == CH_REDUCE_INTEGER_SUM || kind == CH_REDUCE_INTEGER_BOUNDS) {
    int64_t values[CH_LANE_COUNT];
    ch_load_i64(values, input, run);
    int64_t sign_flip = input.dtype == CUHASH_U64 ? INT64_MIN : 0;
    int64_t high_mask = input.dtype == CUHASH_U64 ? (int64_t)UINT32_MAX : -1;
    if (kind == CH_REDUCE_INTEGER_SUM) {
      CH_FOR_EACH_LANE (lane, run) {
        ch_accumulate_integers(kind, a + lane, b + lane, values[lane] & UINT32_MAX,
                               values[lane] >> 32 & high_mask);
      }
    } else {
      CH_FOR_EACH_LANE (lane, run) {
        ch_accumulate_integers(kind, a + lane, b + lane, values[lane] ^ sign_flip,
                               values[lane] ^ sign_flip);
      }
    }
    return;
  }
  // A GPU loads first, to have the loads in flight together.
  if (CH_LANE_STRIDE == 1) {
    switch (input.dtype) {
#define CH_CASE(dtype) \
  case dtype: ch_load_and_accumulate(kind, lanes, input.data, dtype, run); return;
      CH_CASE(CUHASH_I32)
      CH_CASE(CUHASH_F32)
      CH_CASE(CUHASH_F64)
#undef CH_CASE
      default: break;
    }
  }
  double values[CH_LANE_COUNT];
  ch_load_f64(values, input, run);
  if (kind == CH_REDUCE_COUNT) {
    CH_FOR_EACH_LANE (lane, run) a[lane] += values[lane] != 0;
  } else {
    CH_FOR_EACH_LANE (lane, run) {
      ch_accumulate_floats(kind, lanes->real_a + lane, lanes->real_b + lane, values[lane],
                           values[lane]);
    }
  }
}

// NOLINTEND(clang-analyzer-core.*)

typedef struct ch_reduce_lines_job {
  ch_partial_result *output;  // one line per plane
  ch_elements input;
  ch_array_reduction kind;
  int64_t count, line_length, lines_per_plane;
} ch_reduce_lines_job;

CH_INLINE void ch_reduce_lines_as(const ch_reduce_lines_job *job, ch_run run,
                                  ch_array_reduction kind) {
  ch_lane_accumulators lanes;
  ch_partial_result identity = ch_get_identity_partial(kind);
  CH_FOR_EACH_LANE (lane, run) {
    lanes.integer_a[lane] = identity.a.integer;
    lanes.integer_b[lane] = identity.b.integer;
    lanes.real_a[lane] = identity.a.real;
    lanes.real_b[lane] = identity.b.real;
  }
  for (int64_t i = run.plane * job->lines_per_plane; i < (run.plane + 1) * job->lines_per_plane;
       i++) {
    ch_accumulate_line(kind, &lanes, job->input,
                       ch_clip_run(ch_shift_run(run, i * job->line_length), job->count));
  }
  CH_FOR_EACH_LANE (lane, run) {
    ch_partial_result *partial =
        job->output + run.plane * job->line_length + ch_get_item_index(run, lane);
    if (ch_is_float_reduction(kind)) {
      partial->a.real = lanes.real_a[lane];
      partial->b.real = lanes.real_b[lane];
    } else {
      partial->a.integer = lanes.integer_a[lane];
      partial->b.integer = lanes.integer_b[lane];
    }
  }
}

// With the kind as a constant, only its own lanes take a GPU's registers.
#define CH_REDUCTION_CASE(function, kind) \
  case kind: function(job, run, kind); break
#define CH_SWITCH_REDUCTION(function)                      \
  switch (job->kind) {                                     \
    CH_REDUCTION_CASE(function, CH_REDUCE_COUNT);          \
    CH_REDUCTION_CASE(function, CH_REDUCE_FLOAT_SUM);      \
    CH_REDUCTION_CASE(function, CH_REDUCE_INTEGER_SUM);    \
    CH_REDUCTION_CASE(function, CH_REDUCE_FLOAT_BOUNDS);   \
    CH_REDUCTION_CASE(function, CH_REDUCE_INTEGER_BOUNDS); \
  }

CH_INLINE void ch_reduce_lines_run(const ch_reduce_lines_job *job, ch_run run) {
  CH_SWITCH_REDUCTION(ch_reduce_lines_as);
}
CH_DECLARE_ELEMENTWISE(reduce_lines);

// Reduces the `count` partial results of an earlier pass to one shorter line.
typedef struct ch_reduce_partials_job {
  ch_partial_result *output;
  const ch_partial_result *input;
  ch_array_reduction kind;
  int64_t count, line_length;
} ch_reduce_partials_job;

// The number of loads in flight together.
enum { CH_PARTIALS_PER_BATCH = 8 };

CH_INLINE void ch_reduce_partials_as(const ch_reduce_partials_job *job, ch_run run,
                                     ch_array_reduction kind) {
  CH_FOR_EACH_LANE (lane, run) {
    ch_partial_result partial = ch_get_identity_partial(kind), batch[CH_PARTIALS_PER_BATCH];
    for (int64_t index = ch_get_item_index(run, lane); index < job->count;) {
      CH_UNROLL for (int i = 0; i < CH_PARTIALS_PER_BATCH; i++, index += job->line_length) {
        batch[i] = index < job->count ? job->input[index] : ch_get_identity_partial(kind);
      }
      CH_UNROLL for (int i = 0; i < CH_PARTIALS_PER_BATCH; i++)
          ch_accumulate_partial(kind, &partial, batch[i]);
    }
    job->output[ch_get_item_index(run, lane)] = partial;
  }
}

CH_INLINE void ch_reduce_partials_run(const ch_reduce_partials_job *job, ch_run run) {
  CH_SWITCH_REDUCTION(ch_reduce_partials_as);
}
CH_DECLARE_ELEMENTWISE(reduce_partials);

// The bounds of N x D i32 keys. CPU only.
CH_DECLARE_KERNEL(ch_find_key_bounds, const cuhash_array *keys, cuhash_number *min,
                  cuhash_number *max);

#endif
