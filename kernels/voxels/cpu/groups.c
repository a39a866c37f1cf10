// Counts and reductions by group. Each thread owns a range of groups and reads every label, so it
// needs no atomics and adds each group's rows in order however many threads there are.
#include "kernels/table/cpu/probe.h"
#include "kernels/voxels/reduce.h"

// More threads than this would spend most of their time reading the others' labels.
enum { MAX_THREAD_COUNT = 8, TOTALS_PER_THREAD = 65536, PREFETCH_DISTANCE = 32, CHUNK_SIZE = 1024 };

// The rows of a chunk that belong to the groups from `begin` to `end`.
typedef struct owned_rows {
  uint32_t row[CHUNK_SIZE], group[CHUNK_SIZE + PREFETCH_DISTANCE];
  int count;
} owned_rows;

CH_INLINE void select_owned_rows(owned_rows *restrict owned, const ch_reduce_job *job,
                                 int64_t first, int row_count, int64_t begin, int64_t end) {
  int count = 0, has_other_groups = 0;
  const int32_t *restrict labels = job->labels + first;
  uint32_t first_group = (uint32_t)begin, group_count = (uint32_t)(end - begin),
           base = (uint32_t)job->base;
  for (int i = 0; i < row_count; i++) {
    owned->row[i] = (uint32_t)i;
    owned->group[i] = (uint32_t)labels[i] - base;
    has_other_groups |= owned->group[i] - first_group >= group_count;
  }
  for (int i = 0; has_other_groups && i < row_count; i++) {
    uint32_t group = owned->group[count] = (uint32_t)labels[i] - base;
    owned->row[count] = (uint32_t)i;
    count += group - first_group < group_count;
  }
  owned->count = has_other_groups ? count : row_count;
  for (int i = 0; i < PREFETCH_DISTANCE; i++) owned->group[owned->count + i] = first_group;
}

static void run_on_group_ranges(const ch_call *call, const ch_reduce_job *job, ch_task *task) {
  int64_t thread_count =
      ch_min(ch_choose_thread_count(call, job->group_count * job->width, TOTALS_PER_THREAD),
             MAX_THREAD_COUNT);
  ch_parallel_for(call, (int)thread_count, job->group_count,
                  ch_ceil_div(job->group_count, thread_count), task, job);
}

static void count_range(const void *argument, int64_t begin, int64_t end, int) {
  const ch_reduce_job *job = argument;
  int32_t *counts = (int32_t *)job->totals;
  memset(counts + begin, 0, (size_t)(end - begin) * sizeof *counts);
  owned_rows owned;
  for (int64_t first = 0; first < job->row_count; first += CHUNK_SIZE) {
    select_owned_rows(&owned, job, first, (int)ch_min(CHUNK_SIZE, job->row_count - first), begin,
                      end);
    for (int i = 0, count = owned.count; i < count; i++) {
      ch_prefetch(counts + owned.group[i + PREFETCH_DISTANCE]);
      counts[owned.group[i]]++;
    }
  }
}

CH_DEFINE_KERNEL(ch_count_labels, int32_t *counts, int64_t group_count, const int32_t *labels,
                 int64_t row_count, int base) {
  ch_reduce_job job = {.totals = (cuhash_number *)counts,
                       .labels = labels,
                       .row_count = row_count,
                       .width = 1,
                       .group_count = group_count,
                       .base = base};
  run_on_group_ranges(call, &job, count_range);
}

// Accesses the totals as doubles or int64, because compilers do not vectorise unions.
CH_INLINE void merge_row(void *restrict totals, ch_reduce_op merge, ch_elements values,
                         int64_t source, int64_t width) {
  double *floats = totals;
  int64_t *integers = totals;
  for (int64_t column = 0; column < width; column++) {
    cuhash_number operand = ch_load_reduce_operand(merge, values, source + column);
    if (merge < CH_INTEGER_SUM) {
      floats[column] = ch_combine_group_floats(merge, floats[column], operand.real);
    } else {
      integers[column] = ch_combine_group_integers(merge, integers[column], operand.integer);
    }
  }
}

CH_INLINE void merge_rows(cuhash_number *totals, const owned_rows *owned, int64_t first,
                          ch_reduce_op merge, ch_elements values, int64_t width) {
  enum { MAX_PREFETCHED_COLUMNS = 64 };
  for (int i = 0, count = owned->count; i < count; i++) {
    const cuhash_number *future_totals = totals + owned->group[i + PREFETCH_DISTANCE] * width;
    ch_prefetch_bytes(future_totals,
                      (size_t)ch_min(width, MAX_PREFETCHED_COLUMNS) * sizeof *future_totals);
    ch_prefetch(future_totals + width - 1);
    merge_row(totals + owned->group[i] * width, merge, values, (first + owned->row[i]) * width,
              width);
  }
}

// Widths 1 and 3 have loops of their own.
CH_INLINE void merge_typed(const ch_reduce_job *job, const owned_rows *owned, int64_t first,
                           ch_reduce_op merge, cuhash_dtype dtype) {
  ch_elements values = {job->values.data, dtype};
  if (job->width == 1) {
    merge_rows(job->totals, owned, first, merge, values, 1);
  } else if (job->width == 3) {
    merge_rows(job->totals, owned, first, merge, values, 3);
  } else {
    merge_rows(job->totals, owned, first, merge, values, job->width);
  }
}

// Any dtype and operator, which are tested for each element.
static void merge_generic(const ch_reduce_job *job, const owned_rows *owned, int64_t first) {
  for (int i = 0; i < owned->count; i++) {
    cuhash_number *totals = job->totals + owned->group[i] * job->width;
    int64_t source = (first + owned->row[i]) * job->width;
    for (int64_t column = 0; column < job->width; column++) {
      totals[column] =
          ch_apply_reduce_op(job->merge, totals[column],
                             ch_load_reduce_operand(job->merge, job->values, source + column));
    }
  }
}

// Each operator that i32, i64, f32 or f64 can have is compiled with that dtype as a constant.
CH_INLINE void merge_chunk(const ch_reduce_job *job, const owned_rows *owned, int64_t first) {
#define MERGE_IF(type, operation)                                 \
  if (job->values.dtype == (type) && job->merge == (operation)) { \
    merge_typed(job, owned, first, operation, type);              \
    return;                                                       \
  }
  MERGE_IF(CUHASH_F32, CH_FLOAT_SUM)
  MERGE_IF(CUHASH_F32, CH_FLOAT_MIN)
  MERGE_IF(CUHASH_F32, CH_FLOAT_MAX)
  MERGE_IF(CUHASH_F64, CH_FLOAT_SUM)
  MERGE_IF(CUHASH_F64, CH_FLOAT_MIN)
  MERGE_IF(CUHASH_F64, CH_FLOAT_MAX)
  MERGE_IF(CUHASH_I32, CH_FLOAT_SUM)
  MERGE_IF(CUHASH_I32, CH_INTEGER_SUM)
  MERGE_IF(CUHASH_I32, CH_INTEGER_MIN)
  MERGE_IF(CUHASH_I32, CH_INTEGER_MAX)
  MERGE_IF(CUHASH_I64, CH_FLOAT_SUM)
  MERGE_IF(CUHASH_I64, CH_LOW_SUM)
  MERGE_IF(CUHASH_I64, CH_HIGH_SUM)
  MERGE_IF(CUHASH_I64, CH_INTEGER_MIN)
  MERGE_IF(CUHASH_I64, CH_INTEGER_MAX)
#undef MERGE_IF
  merge_generic(job, owned, first);
}

static void reduce_range(const void *argument, int64_t begin, int64_t end, int) {
  const ch_reduce_job job = *(const ch_reduce_job *)argument;
  cuhash_number identity = ch_get_reduce_identity(job.merge);
  for (int64_t i = begin * job.width; i < end * job.width; i++) job.totals[i] = identity;
  owned_rows owned;
  for (int64_t first = 0; first < job.row_count; first += CHUNK_SIZE) {
    select_owned_rows(&owned, &job, first, (int)ch_min(CHUNK_SIZE, job.row_count - first), begin,
                      end);
    merge_chunk(&job, &owned, first);
  }
}

CH_DEFINE_KERNEL(ch_reduce_groups, const ch_reduce_job *job) {
  run_on_group_ranges(call, job, reduce_range);
}
