// Encodes columns as LAS point records, in tasks of rows that fit in the cache.
#include "kernels/runtime/parallel.h"
#include "src/io/las_save.h"

enum { TASK_ROWS = 512, ROWS_PER_THREAD = 8192, RETURNS_OFFSET = 14 };

typedef struct encode_job {
  const ch_las_encoder *encoder;
  const cuhash_array *arrays;
  int64_t first_row;
  unsigned char *records;
  ch_las_summary *summaries;  // one for each worker
  uint64_t *error_index;      // row * (target count + 1) + 0 for a position, or + 1 + target index
} encode_job;

// Rows of the arrays, and their records.
typedef struct row_range {
  int64_t first_row, row_count, stride;
  unsigned char *records;
} row_range;

// Rounds to the nearest integer, for a magnitude below 2^51, without a call to libm.
static inline double round_to_integer(double value) { return value + 0x1.8p52 - 0x1.8p52; }

// The encode functions return the index in the range of a row that cannot be stored, or -1.

static int64_t encode_positions(const ch_las_encoder *encoder, const cuhash_array *array,
                                row_range range, ch_las_summary *summary) {
  const double *positions = (const double *)array->data + 3 * range.first_row;
  int64_t error_row = -1;
  for (int axis = 0; axis < 3; axis++) {
    double inverse_scale = 1 / encoder->scale[axis], offset = encoder->offset[axis];
    int32_t min = summary->min[axis], max = summary->max[axis];
    for (int64_t row = 0; row < range.row_count; row++) {
      double rounded = round_to_integer((positions[3 * row + axis] - offset) * inverse_scale);
      if (!(rounded >= INT32_MIN && rounded <= INT32_MAX)) {
        range.row_count = error_row = row;
        break;
      }
      int32_t stored = (int32_t)rounded;
      min = stored < min ? stored : min;
      max = stored > max ? stored : max;
      memcpy(range.records + row * range.stride + 4 * axis, &stored, sizeof stored);
    }
    summary->min[axis] = min;
    summary->max[axis] = max;
  }
  return error_row;
}

static bool encode_value(const ch_column *column, double value, unsigned char *destination) {
  cuhash_dtype dtype = column->stored_dtype;
  size_t size = cuhash_dtype_size(dtype);
  bool is_missing = column->has_no_data && isnan(value);
  if (column->scale) value = (value - column->origin) / column->scale;
  if (column->scale && !ch_is_float(dtype)) value = nearbyint(value);
  if (column->has_no_data && value == column->no_data) return false;
  if (is_missing) value = column->no_data;
  if (ch_is_float(dtype)) {
    float narrowed = (float)value;
    memcpy(destination, dtype == CUHASH_F32 ? (const void *)&narrowed : &value, size);
    return true;
  }
  bool is_signed = dtype < CUHASH_U8;
  double limit =
      2.0 * (double)(1ULL << ((column->bits ? column->bits : 8 * (int)size) - is_signed - 1));
  if (!(value >= (is_signed ? -limit : 0) && value < limit)) return false;
  uint64_t stored = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
  if (column->bits) {
    *destination |= (unsigned char)(stored << column->shift);
  } else {
    memcpy(destination, &stored, size);
  }
  return (is_signed ? (double)(int64_t)stored : (double)stored) == value;
}

static int64_t encode_field(const ch_las_target *target, const cuhash_array *array,
                            row_range range) {
  const ch_column *column = &target->column;
  int64_t width = array->rank == 2 ? array->shape[1] : 1,
          size = (int64_t)cuhash_dtype_size(array->dtype),
          first = range.first_row * width + target->first_element;
  unsigned char *destination = range.records + column->offset;
  const unsigned char *source = (const unsigned char *)array->data + first * size;
  if (array->dtype == column->stored_dtype && !column->scale) {
    if (!column->bits) {
      ch_copy_strided_rows(destination, range.stride, source, width * size, range.row_count,
                           column->count * size);
      return -1;
    }
    unsigned all_bits = 0, shift = (unsigned)column->shift;
    for (int64_t row = 0; row < range.row_count; row++) all_bits |= source[row];
    for (int64_t row = 0; all_bits && row < range.row_count; row++) {
      destination[row * range.stride] |= (unsigned char)(source[row] << shift);
    }
    if (all_bits >> column->bits == 0) return -1;
  }
  ch_elements values = ch_get_elements(array);
  for (int64_t row = 0; row < range.row_count; row++) {
    double value = ch_get_element_f64(values, first + row * width);
    bool may_be_rounded = ch_is_64_bit_integer(array->dtype) && fabs(value) >= 0x1p53;
    if (may_be_rounded || !encode_value(column, value, destination + row * range.stride))
      return row;
  }
  return -1;
}

static void encode_range(const encode_job *job, row_range range, ch_las_summary *summary) {
  const ch_las_encoder *encoder = job->encoder;
  memset(range.records, 0, (size_t)(range.row_count * range.stride));
  for (int64_t row = 0; encoder->default_returns && row < range.row_count; row++) {
    range.records[row * range.stride + RETURNS_OFFSET] = encoder->default_returns;
  }
  for (int i = 0; i <= encoder->target_count; i++) {
    const ch_las_target *target = i ? encoder->targets + i - 1 : nullptr;
    int64_t error_row = target ? encode_field(target, job->arrays + target->array_index, range)
                               : encode_positions(encoder, job->arrays, range, summary);
    if (error_row < 0) continue;
    ch_atomic_min(job->error_index,
                  (uint64_t)((range.first_row + error_row) * (encoder->target_count + 1) + i));
  }
  int mask = encoder->las.format_id < CH_LAS_FIRST_EXTENDED ? 7 : 15;
  for (int64_t row = 0; row < range.row_count; row++) {
    summary->return_counts[range.records[row * range.stride + RETURNS_OFFSET] & mask]++;
  }
}

static void encode_rows(const void *argument, int64_t begin, int64_t end, int worker) {
  const encode_job *job = argument;
  int64_t stride = job->encoder->las.stride;
  ch_las_summary summary = job->summaries[worker];
  for (int64_t row = begin; row < end; row += TASK_ROWS) {
    row_range range = {job->first_row + row, ch_min(TASK_ROWS, end - row), stride,
                       job->records + row * stride};
    encode_range(job, range, &summary);
  }
  job->summaries[worker] = summary;
}

static void report_error(ch_call *call, const ch_save_state *state, const encode_job *job) {
  const ch_las_encoder *encoder = job->encoder;
  int64_t row = (int64_t)*job->error_index / (encoder->target_count + 1),
          index = (int64_t)*job->error_index % (encoder->target_count + 1),
          row_number = state->written_row_count + row + 1;
  if (!index) {
    const double *position = (const double *)job->arrays->data + 3 * row;
    ch_fail(call, CUHASH_INVALID,
            "row %" PRId64
            ": a .%s file cannot store the position (%.15g, %.15g, %.15g) with "
            "scale (%g, %g, %g) and offset (%.15g, %.15g, %.15g)",
            row_number, state->format, position[0], position[1], position[2], encoder->scale[0],
            encoder->scale[1], encoder->scale[2], encoder->offset[0], encoder->offset[1],
            encoder->offset[2]);
    return;
  }
  const ch_las_target *target = encoder->targets + index - 1;
  const cuhash_array *array = job->arrays + target->array_index;
  ch_fail(call, CUHASH_INVALID,
          "row %" PRId64
          ": LAS point format %d cannot store %.15g in the field '%s'; rescale, "
          "rename or omit the field",
          row_number, encoder->las.format_id,
          ch_get_element_f64(ch_get_elements(array),
                             row * ch_get_row_width(array) + target->first_element),
          ch_format_excerpt(ch_make_span(state->arrays[target->array_index].input_name)).text);
}

void ch_encode_las_records(ch_call *call, const ch_save_state *state, ch_las_encoder *encoder,
                           const cuhash_array *arrays, int64_t first_row, int64_t row_count,
                           unsigned char *records) {
  uint64_t error_index = CH_NO_ERROR_INDEX;
  int thread_count = ch_choose_thread_count(call, row_count, ROWS_PER_THREAD);
  ch_las_summary *summaries = ch_allocate_host_scratch(call, thread_count, sizeof *summaries);
  if (!summaries) return;
  for (int i = 0; i < thread_count; i++) summaries[i] = ch_make_empty_las_summary();
  encode_job job = {encoder, arrays, first_row, records, summaries, &error_index};
  ch_parallel_for(call, thread_count, row_count, 4 * TASK_ROWS, encode_rows, &job);
  if (error_index != CH_NO_ERROR_INDEX) report_error(call, state, &job);
  ch_las_summary *total = &encoder->summary;
  for (const ch_las_summary *part = summaries; part < summaries + thread_count; part++) {
    for (int axis = 0; axis < 3; axis++) {
      total->min[axis] = (int32_t)ch_min(total->min[axis], part->min[axis]);
      total->max[axis] = (int32_t)ch_max(total->max[axis], part->max[axis]);
    }
    for (int i = 0; i < 16; i++) total->return_counts[i] += part->return_counts[i];
  }
}
