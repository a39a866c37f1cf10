// Updates a field on the CPU, one row at a time, while the slots of later rows are prefetched.
#include "kernels/map/update.h"

enum { PREFETCH_DISTANCE = 24, BATCH_SIZE = 256 };

// CH_REPLACE runs backwards, so that a key's first row is the last to be stored.
CH_INLINE void update_rows(ch_update_job job, cuhash_dtype dtype, ch_update_op op, int64_t width) {
  size_t row_bytes = (size_t)width * ch_get_dtype_size(dtype);
  job.width = width;
  for (int64_t i = 0; i < job.count; i++) {
    int64_t row = op == CH_REPLACE ? job.count - 1 - i : i;
    if (i + PREFETCH_DISTANCE < job.count) {
      int32_t later = job.slots[row + (op == CH_REPLACE ? -PREFETCH_DISTANCE : PREFETCH_DISTANCE)];
      const char *address = (const char *)job.field.data + (size_t)ch_unmark_row(later) * row_bytes;
      ch_prefetch(address);
      if (width > 1) ch_prefetch(address + row_bytes - 1);
    }
    int32_t slot = job.slots[row];
    for (int64_t column = 0; column < width; column++)
      ch_update_element(&job, dtype, op, slot, row, column);
  }
}

CH_INLINE void update_by_width(const ch_update_job *job, cuhash_dtype dtype, ch_update_op op) {
  switch (job->width) {
    case 1: update_rows(*job, dtype, op, 1); break;
    case 3: update_rows(*job, dtype, op, 3); break;
    default: update_rows(*job, dtype, op, job->width);
  }
}

CH_INLINE void update_by_op(const ch_update_job *job, cuhash_dtype dtype) {
  switch (job->op) {
    case CH_REPLACE: update_by_width(job, dtype, CH_REPLACE); break;
    case CH_ADD: update_by_width(job, dtype, CH_ADD); break;
    default: update_rows(*job, dtype, job->op, job->width);
  }
}

// Lists the slots first, because a test of each would mispredict.
static void fill_slots(const ch_update_job *job) {
  size_t row_bytes = (size_t)job->width * ch_get_dtype_size(job->field.dtype);
  int32_t slots[BATCH_SIZE];
  char *data = job->field.data;
  for (int64_t first = 0; first < job->count; first += BATCH_SIZE) {
    int count = 0;
    for (int64_t row = first, end = ch_min(first + BATCH_SIZE, job->count); row < end; row++) {
      slots[count] = ch_unmark_row(job->slots[row]);
      count += (job->slots[row] < 0) | (job->op == CH_FILL_ALL);
    }
    for (int i = 0; i < count && row_bytes == 1; i++) data[slots[i]] = (char)job->fill;
    for (int i = 0; i < count && row_bytes > 1; i++)
      memset(data + (size_t)slots[i] * row_bytes, job->fill, row_bytes);
  }
}

CH_DEFINE_KERNEL(ch_update_in_order, const ch_update_job *job) {
  (void)call;
  if (job->op >= CH_FILL_NEW) {
    fill_slots(job);
    return;
  }
  switch (job->field.dtype) {
    case CUHASH_I32: update_by_op(job, CUHASH_I32); break;
    case CUHASH_F32: update_by_op(job, CUHASH_F32); break;
    case CUHASH_F64: update_by_op(job, CUHASH_F64); break;
    default: update_rows(*job, job->field.dtype, job->op, job->width);
  }
}
