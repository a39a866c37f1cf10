// Reads fixed-size binary records: straight into the result where no conversion is needed, and
// otherwise through a cache-sized buffer for each thread.
#include "kernels/runtime/parallel.h"
#include "src/io/reader.h"

enum {
  BUFFER_BYTES = 128 << 10,
  MAX_BUFFER_BYTES = 1 << 20,  // a longer record is read in segments
  TASK_BYTES = 2 << 20,
  MIN_COLUMN_MAJOR_ROWS = 1024,  // for each pread, to amortize the system call
  MAX_SKIPPED_BYTES = 2048       // copying more than this costs more than another pread
};

typedef struct fill_job {
  cuhash_reader *reader;
  ch_read_buffer *buffers;
  int64_t first_row;  // in the file
  uint64_t *error_index;
} fill_job;

// Rows of the result, and the buffer of the thread that fills them.
typedef struct row_range {
  const fill_job *job;
  ch_read_buffer *buffer;
  int64_t begin, end;
} row_range;

static int64_t get_stored_size(const ch_binding *binding) {
  return (int64_t)cuhash_dtype_size(binding->column->stored_dtype);
}

// The file offset of `row` of the result, for a column at `column_offset`.
static uint64_t get_file_offset(const fill_job *job, int64_t column_offset, int64_t stride,
                                int64_t row) {
  return job->reader->records_offset + (uint64_t)(column_offset + (job->first_row + row) * stride);
}

// Whether the binding's rows are the same contiguous bytes in the file and in the result.
static bool is_verbatim(const cuhash_reader *reader, const ch_binding *binding) {
  const ch_column *column = binding->column;
  return !reader->is_big_endian && !column->bits && !column->scale &&
         column->stored_dtype == binding->dtype && binding->stride == column->stride &&
         binding->stride == binding->count * get_stored_size(binding);
}

static void read_verbatim(row_range range, const ch_binding *binding) {
  cuhash_reader *reader = range.job->reader;
  int error = ch_input_try_read(
      &reader->file,
      get_file_offset(range.job, binding->column->offset, binding->stride, range.begin),
      binding->destination + range.begin * binding->stride,
      (size_t)((range.end - range.begin) * binding->stride));
  if (error) __atomic_store_n(&reader->read_error, error, __ATOMIC_RELAXED);
}

// The elements of `binding` from `first`, of which there are `count`.
static ch_binding slice_binding(const ch_binding *binding, int64_t first, int64_t count) {
  ch_binding slice = *binding;
  if (binding->column->scale) slice.column += first;
  slice.destination += first * (int64_t)cuhash_dtype_size(binding->dtype);
  slice.count = count;
  return slice;
}

// For records that are longer than the buffer.
static void read_segments(row_range range, const ch_binding *binding) {
  const fill_job *job = range.job;
  int64_t size = get_stored_size(binding), segment_count = BUFFER_BYTES / size;
  for (int64_t row = range.begin; row < range.end; row++) {
    for (int64_t first = 0; first < binding->count; first += segment_count) {
      ch_binding segment =
          slice_binding(binding, first, ch_min(segment_count, binding->count - first));
      uint64_t offset = get_file_offset(job, binding->column->offset + first * size,
                                        binding->column->stride, row);
      const unsigned char *bytes = ch_read_buffer_fetch(
          range.buffer, offset, (size_t)(segment.count * size), MAX_SKIPPED_BYTES);
      if (!bytes) return;
      ch_decode_binding(job->reader, &segment, bytes, row, 1, job->error_index);
    }
  }
}

// Plane 0 interleaves its columns. Any other has one column, whose offset is the plane's.
static void read_plane(row_range range, const ch_binding *bindings,
                       const ch_binding *bindings_end) {
  const fill_job *job = range.job;
  const ch_column *column = bindings->column;
  int64_t stride = column->stride, plane_offset = column->plane ? column->offset : 0;
  if (!stride) return;
  if (bindings + 1 == bindings_end && is_verbatim(job->reader, bindings)) {
    read_verbatim(range, bindings);
    return;
  }
  if (stride > (int64_t)range.buffer->capacity) {
    for (const ch_binding *binding = bindings; binding < bindings_end; binding++) {
      read_segments(range, binding);
    }
    return;
  }
  int64_t block_rows = ch_max(BUFFER_BYTES / stride, 1);
  for (int64_t row = range.begin; row < range.end; row += block_rows) {
    int64_t row_count = ch_min(block_rows, range.end - row);
    const unsigned char *bytes =
        ch_read_buffer_fetch(range.buffer, get_file_offset(job, plane_offset, stride, row),
                             (size_t)(row_count * stride), 0);
    if (!bytes) return;
    if (column->plane) {
      ch_decode_binding(job->reader, bindings, bytes, row, row_count, job->error_index);
    } else {
      ch_decode_records(job->reader, (ch_records){bytes}, row, row_count, job->error_index);
    }
  }
}

// The row-major index, within a row, of the element that Fortran order stores at `position`.
static int64_t get_row_major_index(const cuhash_array *shape, int64_t position) {
  if (shape->rank == 2) return position;
  int64_t index = 0;
  for (int axis = 1; axis < shape->rank; axis++) {
    index = index * shape->shape[axis] + position % shape->shape[axis];
    position /= shape->shape[axis];
  }
  return index;
}

// For a matrix of few rows: a buffer holds many columns, and each row takes a run from them.
static void read_short_columns(row_range range, const ch_binding *binding) {
  const fill_job *job = range.job;
  int64_t size = get_stored_size(binding), row_count = range.end - range.begin;
  ch_column transposed = *binding->column;
  transposed.stride = job->reader->row_count * size;
  int64_t block_count = BUFFER_BYTES / transposed.stride;
  for (int64_t first = 0; first < binding->count; first += block_count) {
    int64_t count = ch_min(block_count, binding->count - first);
    const unsigned char *bytes = ch_read_buffer_fetch(
        range.buffer, get_file_offset(job, first * transposed.stride, size, range.begin),
        (size_t)((count - 1) * transposed.stride + row_count * size), 0);
    for (int64_t row = range.begin; bytes && row < range.end; row++, bytes += size) {
      ch_binding run = slice_binding(binding, first, 1);
      run.column = &transposed;
      run.destination += row * binding->stride;
      run.stride = (int64_t)cuhash_dtype_size(binding->dtype);
      uint64_t error_index = CH_NO_ERROR_INDEX;
      ch_decode_binding(job->reader, &run, bytes, 0, count, &error_index);
      if (error_index != CH_NO_ERROR_INDEX) ch_atomic_min(job->error_index, (uint64_t)row);
    }
  }
}

static void read_column_major(row_range range, const ch_binding *binding) {
  const fill_job *job = range.job;
  const cuhash_reader *reader = job->reader;
  int64_t size = get_stored_size(binding), row_count = range.end - range.begin;
  if (reader->stored_array.rank == 2 && binding->count > reader->row_count &&
      reader->row_count * size <= MAX_SKIPPED_BYTES) {
    read_short_columns(range, binding);
    return;
  }
  bool reads_ahead =
      binding->count > 1 && (reader->row_count - row_count) * size <= MAX_SKIPPED_BYTES;
  for (int64_t position = 0; position < binding->count; position++) {
    uint64_t offset = get_file_offset(
        job, binding->column->offset + position * reader->row_count * size, size, range.begin);
    const unsigned char *bytes = ch_read_buffer_fetch(
        range.buffer, offset, (size_t)(row_count * size), reads_ahead ? BUFFER_BYTES : 0);
    if (!bytes) return;
    ch_binding element =
        slice_binding(binding, get_row_major_index(&reader->stored_array, position), 1);
    ch_decode_binding(reader, &element, bytes, range.begin, row_count, job->error_index);
  }
}

// Blocks of rows keep the result in the cache from one column to the next.
static void fill_column_major(const void *argument, int64_t begin, int64_t end, int worker) {
  const fill_job *job = argument;
  const cuhash_reader *reader = job->reader;
  int64_t row_bytes = ch_max(reader->bindings->stride, get_stored_size(reader->bindings));
  int64_t block_rows = ch_max(BUFFER_BYTES / row_bytes, MIN_COLUMN_MAJOR_ROWS);
  for (int64_t row = begin; row < end; row += block_rows) {
    row_range range = {job, job->buffers + worker, row, ch_min(row + block_rows, end)};
    for (int i = 0; i < reader->binding_count; i++) read_column_major(range, reader->bindings + i);
  }
}

static void fill_row_major(const void *argument, int64_t begin, int64_t end, int worker) {
  const fill_job *job = argument;
  const ch_binding *bindings = job->reader->bindings,
                   *bindings_end = bindings + job->reader->binding_count;
  while (bindings < bindings_end) {
    const ch_binding *next = ch_find_plane_bindings(job->reader, bindings->column->plane + 1);
    read_plane((row_range){job, job->buffers + worker, begin, end}, bindings, next);
    bindings = next;
  }
}

void ch_fill_from_records(ch_call *call, cuhash_reader *reader, int64_t first, int64_t row_count) {
  int64_t row_bytes = 0, buffer_bytes = 0;
  for (const ch_binding *binding = reader->bindings;
       binding < reader->bindings + reader->binding_count; binding++) {
    int64_t stride = binding->column->stride;
    row_bytes = ch_max(row_bytes, ch_max(binding->stride, stride));
    if (reader->binding_count == 1 && !reader->is_fortran && is_verbatim(reader, binding)) continue;
    bool fits_buffer = stride <= MAX_BUFFER_BYTES;
    buffer_bytes = ch_max(buffer_bytes, ch_max(BUFFER_BYTES, fits_buffer ? stride : 0));
  }
  if (!row_bytes) return;
  int64_t task_rows =
      ch_max(TASK_BYTES / row_bytes, reader->is_fortran ? MIN_COLUMN_MAJOR_ROWS : 1);
  int thread_count = ch_choose_thread_count(call, row_count, task_rows);
  const cuhash_storage *scratch_mark = call->scratch;
  uint64_t error_index = CH_NO_ERROR_INDEX;
  fill_job job = {
      reader,
      ch_allocate_read_buffers(call, &reader->file, &reader->read_error, thread_count,
                               (size_t)ch_min(buffer_bytes, (int64_t)reader->file.size)),
      first, &error_index};
  if (!job.buffers) return;
  ch_parallel_for(call, thread_count, row_count, task_rows,
                  reader->is_fortran ? fill_column_major : fill_row_major, &job);
  ch_rewind_scratch(call, scratch_mark);
  ch_check_conversion(call, reader, first, error_index);
}
