// Finds exact quantiles by sorting each column on the host, one column per task.
#include "kernels/cpu/sort.h"
#include "kernels/runtime/parallel.h"
#include "src/bins/bins.h"

static constexpr int64_t VALUES_PER_THREAD = 32768;

// XGBoost's margin around a column's extremes.
static constexpr double MARGIN = 1e-5F;

typedef struct fit_job {
  const float *values;
  int64_t row_count, column_count, max_bins;
  int64_t cut_capacity;  // per column, until compact_cuts
  uint32_t *keys;        // 2 * row_count per worker
  uint32_t *counts;
  float *uppers, *lowers;
  uint64_t *infinite_index;  // of the first infinite value
} fit_job;

// Keys are ordered as their values are. Adding zero makes -0 the same as 0.
static uint32_t encode_sort_key(float value) {
  uint32_t bits = 0;
  value += 0.0F;
  memcpy(&bits, &value, sizeof bits);
  return bits ^ (-(bits >> 31) | 1U << 31);
}

static float decode_sort_key(uint32_t key) {
  float value = 0;
  key = key >> 31 ? key ^ 1U << 31 : ~key;
  memcpy(&value, &key, sizeof value);
  return value;
}

static int64_t gather_keys(const fit_job *job, int64_t column, uint32_t *keys) {
  int64_t count = 0;
  for (int64_t index = column; index < job->row_count * job->column_count;
       index += job->column_count) {
    float value = job->values[index];
    if (isinf(value)) ch_atomic_min(job->infinite_index, (uint64_t)index);
    keys[count] = encode_sort_key(value);
    count += !isnan(value);
  }
  return count;
}

// With few enough distinct values each gets a bin. Returns the number of cuts, or -1 if not.
static int64_t cut_at_each_value(const uint32_t *sorted, int64_t count, int64_t max_bins,
                                 float *cuts) {
  int64_t cut_count = 0;
  for (int64_t i = 1; i < count; i++) {
    if (sorted[i] == sorted[i - 1]) continue;
    if (cut_count == max_bins - 1) return -1;
    cuts[cut_count++] = decode_sort_key(sorted[i]);
  }
  return cut_count;
}

static int64_t cut_at_quantiles(const uint32_t *sorted, int64_t count, int64_t max_bins,
                                float *cuts) {
  int64_t cut_count = 0;
  uint32_t previous = sorted[0];
  for (int64_t k = 1; k < max_bins; k++) {
    uint32_t key = sorted[k * count / max_bins];
    if (key != previous) cuts[cut_count++] = decode_sort_key(key);
    previous = key;
  }
  return cut_count;
}

static void fit_column(const fit_job *job, int64_t column, uint32_t *keys) {
  float *cuts = job->uppers + column * job->cut_capacity;
  int64_t count = gather_keys(job, column, keys), cut_count = 0;
  double max = MARGIN;
  job->lowers[column] = (float)MARGIN;
  if (count) {
    ch_sort_arrays input = {keys}, temporary = {keys + job->row_count};
    const uint32_t *sorted = ch_sort_pairs_serially(input, temporary, count, 32).keys;
    cut_count = cut_at_each_value(sorted, count, job->max_bins, cuts);
    if (cut_count < 0) cut_count = cut_at_quantiles(sorted, count, job->max_bins, cuts);
    double min = decode_sort_key(sorted[0]);
    job->lowers[column] = (float)(min - fabs(min) - MARGIN);
    max = decode_sort_key(sorted[count - 1]);
  }
  cuts[cut_count] = (float)(max + (fabs(max) + MARGIN));
  job->counts[column] = (uint32_t)cut_count + 1;
}

static void fit_columns(const void *argument, int64_t begin, int64_t end, int worker) {
  const fit_job *job = argument;
  for (int64_t j = begin; j < end; j++) fit_column(job, j, job->keys + worker * 2 * job->row_count);
}

// Turns `counts` into offsets, and moves each column's cuts to its offset.
static void compact_cuts(ch_call *call, const fit_job *job) {
  int64_t start = 0;
  for (int64_t j = 0; j < job->column_count; j++) {
    uint32_t count = job->counts[j];
    memmove(job->uppers + start, job->uppers + j * job->cut_capacity, count * sizeof(float));
    job->counts[j] = (uint32_t)start;
    start += count;
  }
  job->counts[job->column_count] = (uint32_t)start;
  ch_require(call, start <= CUHASH_MAX_BINS,
             "max_bins: %" PRId64 " gives %" PRId64 " bins in total, above the limit of %d",
             job->max_bins, start, CUHASH_MAX_BINS);
}

static cuhash_cuts *fit_cuts(ch_call *call, const cuhash_array *values, int32_t max_bins) {
  uint64_t infinite_index = CH_NO_ERROR_INDEX;
  fit_job job = {values->data, values->shape[0], values->shape[1], max_bins,
                 .infinite_index = &infinite_index};
  int64_t thread_count =
      ch_min(job.column_count,
             ch_choose_thread_count(call, job.row_count * job.column_count, VALUES_PER_THREAD));
  job.cut_capacity = ch_max(1, ch_min(max_bins, job.row_count));
  job.keys = ch_allocate_host_scratch(call, thread_count * 2 * job.row_count, sizeof *job.keys);
  job.counts = ch_allocate_host_scratch(call, job.column_count + 1, sizeof *job.counts);
  job.uppers =
      ch_allocate_host_scratch(call, job.column_count * job.cut_capacity, sizeof *job.uppers);
  job.lowers = ch_allocate_host_scratch(call, job.column_count, sizeof *job.lowers);
  if (!ch_is_ok(call)) return nullptr;
  ch_parallel_for(call, (int)thread_count, job.column_count, 1, fit_columns, &job);
  if (infinite_index != CH_NO_ERROR_INDEX) {
    ch_fail_infinite(call, (int64_t)infinite_index / job.column_count,
                     (int64_t)infinite_index % job.column_count);
  }
  compact_cuts(call, &job);
  cuhash_cut_list list = {(int32_t)job.column_count, job.counts, job.uppers, job.lowers, max_bins};
  return ch_create_cuts(call, &list, CUHASH_INVALID);
}

cuhash_status cuhash_cuts_fit(cuhash_context *context, const cuhash_array *values, int32_t max_bins,
                              cuhash_cuts **cuts, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_require(&call, cuts, "cuts must not be NULL");
  ch_require(&call, !max_bins || max_bins >= 2, "max_bins: at least 2 expected, got %d", max_bins);
  cuhash_array input = ch_convert_bin_input(&call, values, CUHASH_F32, "values");
  input = ch_prepare_host_operand(&call, &input, "values");
  if (ch_require(&call, input.shape[1] >= 1 && input.shape[1] <= CUHASH_MAX_BINS,
                 "values: 1 to %d columns expected, got %" PRId64, CUHASH_MAX_BINS,
                 input.shape[1])) {
    *cuts = fit_cuts(&call, &input, max_bins ? max_bins : CH_DEFAULT_BINS);
  }
  return ch_end_call(&call);
}
