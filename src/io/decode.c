// Decodes binary records into the bindings, in blocks of rows that fit in the cache.
#include "kernels/array/convert.h"
#include "kernels/array/move.h"
#include "kernels/runtime/parallel.h"
#include "src/io/reader.h"

enum { BLOCK_BYTES = 16 << 10 };

CH_INLINE void copy_each_row(char *destination, int64_t destination_stride,
                             const unsigned char *source, int64_t source_stride, int64_t row_count,
                             size_t size) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < row_count; i++) {
    memcpy(destination + i * destination_stride, source + i * source_stride, size);
  }
}

void ch_copy_strided_rows(void *destination, int64_t destination_stride, const void *source,
                          int64_t source_stride, int64_t row_count, int64_t size) {
  if (destination_stride == size && source_stride == size) {
    memcpy(destination, source, (size_t)(row_count * size));
    return;
  }
  switch (size) {
#define CH_CASE(unit)                                                                       \
  case unit:                                                                                \
    copy_each_row(destination, destination_stride, source, source_stride, row_count, unit); \
    break;
    CH_FOR_EACH_UNIT_SIZE(CH_CASE)
#undef CH_CASE
    default:
      copy_each_row(destination, destination_stride, source, source_stride, row_count,
                    (size_t)size);
  }
}

static void swap_bytes(void *values, int count, int64_t size) {
  uint16_t *values16 = values;
  uint32_t *values32 = values;
  uint64_t *values64 = values;
  for (int i = 0; size == 2 && i < count; i++) values16[i] = __builtin_bswap16(values16[i]);
  for (int i = 0; size == 4 && i < count; i++) values32[i] = __builtin_bswap32(values32[i]);
  for (int i = 0; size == 8 && i < count; i++) values64[i] = __builtin_bswap64(values64[i]);
}

// Elements with a constant stride in both the file and the result.
typedef struct strided_copy {
  cuhash_context *host;
  const ch_column *column;
  const unsigned char *source;
  char *destination;
  int64_t source_stride, destination_stride;
  cuhash_dtype dtype;
  bool swaps_bytes;
} strided_copy;

// Returns the first lane of `source` that is finite but became infinite in `converted`, or
// CH_NO_ERROR_INDEX. The first loops vectorize, and rarely find an infinity.
static uint64_t find_overflow(ch_elements converted, ch_elements source, ch_run run) {
  int has_infinity = 0;
  if (converted.dtype == CUHASH_F32) {
    const float *values = converted.data;
    CH_FOR_EACH_LANE (lane, run) has_infinity |= fabsf(values[lane]) == INFINITY;
  } else if (converted.dtype == CUHASH_F16 || converted.dtype == CUHASH_BF16) {
    const uint16_t *bits = converted.data,
                   infinity = converted.dtype == CUHASH_F16 ? 0x7c00 : 0x7f80;
    CH_FOR_EACH_LANE (lane, run) has_infinity |= (bits[lane] & 0x7fff) == infinity;
  }
  for (int lane = 0; has_infinity && lane < run.count; lane++) {
    if (ch_overflows_float(ch_get_element_f64(source, lane), converted.dtype))
      return (uint64_t)lane;
  }
  return CH_NO_ERROR_INDEX;
}

// Returns the index of the first element that `dtype` cannot represent, or CH_NO_ERROR_INDEX.
static uint64_t decode_run(const strided_copy *copy, int64_t first, int count) {
  const ch_column *column = copy->column;
  uint64_t raw[CH_LANE_COUNT], converted[CH_LANE_COUNT], error_index = CH_NO_ERROR_INDEX;
  double scaled[CH_LANE_COUNT];
  ch_run run = {.count = count};
  ch_elements values = {raw, column->stored_dtype};
  int64_t size = (int64_t)cuhash_dtype_size(values.dtype);
  ch_copy_strided_rows(raw, size, copy->source + first * copy->source_stride, copy->source_stride,
                       count, size);
  if (copy->swaps_bytes) swap_bytes(raw, count, size);
  if (column->bits) {
    uint8_t *bytes = values.data, mask = (uint8_t)((1 << column->bits) - 1);
    CH_FOR_EACH_LANE (lane, run) bytes[lane] = (uint8_t)(bytes[lane] >> column->shift) & mask;
  }
  if (column->scale) {
    ch_load_f64(scaled, values, run);
    for (int lane = 0; column->has_no_data && lane < count; lane++) {
      if (scaled[lane] == column->no_data) scaled[lane] = NAN;
    }
    CH_FOR_EACH_LANE (lane, run) scaled[lane] = scaled[lane] * column->scale + column->origin;
    values = (ch_elements){scaled, CUHASH_F64};
  }
  if (values.dtype != copy->dtype) {
    ch_convert_job job = {{converted, copy->dtype}, values, &error_index};
    // The back end's loop is compiled for the CPU's SIMD extensions, and this file is not.
    CH_LAUNCH(&(ch_call){.context = copy->host}, convert, job, count);
    if (ch_is_float(copy->dtype)) error_index = find_overflow(job.output, values, run);
    values = job.output;
  }
  size = (int64_t)cuhash_dtype_size(values.dtype);
  ch_copy_strided_rows(copy->destination + first * copy->destination_stride,
                       copy->destination_stride, values.data, size, count, size);
  return error_index == CH_NO_ERROR_INDEX ? error_index : error_index + (uint64_t)first;
}

static uint64_t decode_elements(const strided_copy *copy, int64_t count) {
  uint64_t error_index = CH_NO_ERROR_INDEX;
  for (int64_t offset = 0; offset < count && error_index == CH_NO_ERROR_INDEX;
       offset += CH_LANE_COUNT) {
    error_index = decode_run(copy, offset, (int)ch_min(CH_LANE_COUNT, count - offset));
  }
  return error_index;
}

// LAS positions, in one pass.
static void scale_triples(const strided_copy *copy, int64_t row_count) {
  const ch_column *axes = copy->column;
  typedef int32_t i32_pair __attribute__((vector_size(8)));
  typedef double f64_pair __attribute__((vector_size(16)));
  const f64_pair xy_scale = {axes[0].scale, axes[1].scale};
  const f64_pair xy_origin = {axes[0].origin, axes[1].origin};
  const double z_scale = axes[2].scale, z_origin = axes[2].origin;
  const strided_copy local_copy = *copy;
#pragma GCC unroll 4
  for (int64_t row = 0; row < row_count; row++) {
    i32_pair stored_xy;
    int32_t stored_z;
    memcpy(&stored_xy, local_copy.source + row * local_copy.source_stride, sizeof stored_xy);
    memcpy(&stored_z, local_copy.source + row * local_copy.source_stride + sizeof stored_xy,
           sizeof stored_z);
    f64_pair xy = __builtin_convertvector(stored_xy, f64_pair) * xy_scale + xy_origin;
    double z = stored_z * z_scale + z_origin;
    memcpy(local_copy.destination + row * local_copy.destination_stride, &xy, sizeof xy);
    memcpy(local_copy.destination + row * local_copy.destination_stride + sizeof xy, &z, sizeof z);
  }
}

// Returns the index of a row with an unrepresentable value, or CH_NO_ERROR_INDEX.
static uint64_t decode_rows(const ch_binding *binding, strided_copy copy, int64_t row_count) {
  const ch_column *column = binding->column;
  int64_t size = (int64_t)cuhash_dtype_size(column->stored_dtype);
  int64_t destination_size = (int64_t)cuhash_dtype_size(binding->dtype), count = binding->count;
  bool is_plain = !column->bits && !column->scale;
  if (is_plain && !copy.swaps_bytes && column->stored_dtype == binding->dtype) {
    ch_copy_strided_rows(copy.destination, copy.destination_stride, copy.source, copy.source_stride,
                         row_count, count * size);
    return CH_NO_ERROR_INDEX;
  }
  if (column->scale && count == 3 && column->stored_dtype == CUHASH_I32 &&
      binding->dtype == CUHASH_F64 &&
      !(column[0].has_no_data || column[1].has_no_data || column[2].has_no_data)) {
    scale_triples(&copy, row_count);
    return CH_NO_ERROR_INDEX;
  }
  bool is_contiguous = row_count == 1 || (copy.source_stride == count * size &&
                                          copy.destination_stride == count * destination_size);
  if (is_plain && is_contiguous) {
    copy.source_stride = size;
    copy.destination_stride = destination_size;
    uint64_t error_index = decode_elements(&copy, row_count * count);
    return error_index == CH_NO_ERROR_INDEX ? error_index : error_index / (uint64_t)count;
  }
  uint64_t error_index = CH_NO_ERROR_INDEX;
  for (int64_t i = 0; i < count; i++) {
    strided_copy element = copy;
    element.source += i * size;
    element.destination += i * destination_size;
    if (column->scale) element.column += i;
    ch_atomic_min(&error_index, decode_elements(&element, row_count));
  }
  return error_index;
}

void ch_decode_binding(const cuhash_reader *reader, const ch_binding *binding,
                       const unsigned char *source, int64_t output_row, int64_t row_count,
                       uint64_t *error_index) {
  if (!binding->count) return;
  strided_copy copy = {.host = reader->context->host,
                       .column = binding->column,
                       .source = source,
                       .destination = binding->destination + output_row * binding->stride,
                       .source_stride = binding->column->stride,
                       .destination_stride = binding->stride,
                       .dtype = binding->dtype,
                       .swaps_bytes = reader->is_big_endian};
  uint64_t error_row = decode_rows(binding, copy, row_count);
  if (error_row != CH_NO_ERROR_INDEX) ch_atomic_min(error_index, error_row + (uint64_t)output_row);
}

void ch_decode_records(const cuhash_reader *reader, ch_records records, int64_t output_row,
                       int64_t row_count, uint64_t *error_index) {
  const ch_binding *bindings = ch_find_plane_bindings(reader, records.plane);
  const ch_binding *bindings_end = ch_find_plane_bindings(reader, records.plane + 1);
  bool is_single_pass = bindings + 1 == bindings_end && !reader->is_big_endian &&
                        bindings->dtype == bindings->column->dtype;
  int64_t block_rows =
      is_single_pass ? row_count : ch_max(BLOCK_BYTES / ch_max(reader->bindings->stride, 16), 64);
  for (int64_t offset = 0; offset < row_count; offset += block_rows) {
    for (const ch_binding *binding = bindings; binding < bindings_end; binding++) {
      ch_decode_binding(reader, binding,
                        records.bytes + binding->column->offset + offset * binding->column->stride,
                        output_row + offset, ch_min(block_rows, row_count - offset), error_index);
    }
  }
}

void ch_check_conversion(ch_call *call, const cuhash_reader *reader, int64_t first,
                         uint64_t error_index) {
  cuhash_dtype dtype = reader->outputs->shape.dtype;
  ch_require_in_file(call, reader, error_index == CH_NO_ERROR_INDEX,
                     "row %" PRId64 " holds a value that is not %sin the range of %s",
                     first + (int64_t)error_index + 1, ch_is_float(dtype) ? "" : "an integer ",
                     cuhash_dtype_name(dtype));
}
