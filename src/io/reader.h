// A format describes a file as columns. The reader binds the requested columns to output arrays,
// which it allocates, and the format's `fill` stores rows there, through ch_decode_records or
// ch_index_lines.
#ifndef CUHASH_SRC_IO_READER_H
#define CUHASH_SRC_IO_READER_H

#include "src/array/array.h"
#include "src/io/cells.h"
#include "src/support/read_buffer.h"

// Only numeric columns can be read.
typedef enum ch_column_content {
  CH_CONTENT_NUMERIC,
  CH_CONTENT_TEXT,
  CH_CONTENT_EMPTY,
  CH_CONTENT_LIST
} ch_column_content;

typedef struct ch_column {
  char name[CUHASH_MAX_FIELD_NAME + 1];
  bool is_named;  // by the file, rather than by its number
  ch_column_content content;
  ch_number_class number_class;      // of the sampled cells, in delimited text
  cuhash_dtype stored_dtype, dtype;  // in the file, and in the result
  int64_t offset, stride;  // in bytes, or in cells for text; `offset` is that of the first row
  int64_t count;           // elements in a row
  int plane;               // the index of its array of records, in a file that has several
  int shift, bits;         // a bit field, unless `bits` is 0
  double scale, origin;    // stored value * scale + origin, unless `scale` is 0
  bool has_no_data;        // only with a `scale`
  double no_data;          // the stored value that is read as NaN
} ch_column;

// The values, or one field.
typedef struct ch_reader_output {
  const char *name;
  cuhash_array shape;
  bool is_dtype_inferred;        // from `number_class`
  ch_number_class number_class;  // the max of the cells that have been parsed
  unsigned wider_class_mask;     // a bit for each greater class that the current fill has found
} ch_reader_output;

// Maps a column to elements of an output.
typedef struct ch_binding {
  const ch_column *column;
  int output;
  int64_t output_offset, count;  // in elements; `count` includes merged adjacent columns
  // Set for each fill:
  char *destination;  // NULL during type inference
  int64_t stride;
  cuhash_dtype dtype;
  bool may_widen;  // a cell of a greater class would change the output's class
} ch_binding;

typedef void ch_fill_function(ch_call *call, cuhash_reader *reader, int64_t first_row,
                              int64_t row_count);

// Passes each polygon of the file to `builder`, which mesh.h declares.
typedef struct ch_face_builder ch_face_builder;
typedef void ch_read_faces_function(ch_call *call, cuhash_reader *reader, ch_face_builder *builder);

struct cuhash_reader {
  cuhash_context *context;
  ch_input file;
  int read_error;  // the errno value of a failed read that has not been reported; threads set it
  ch_span head;    // the start of a text file, after any byte-order mark, while it is being opened
  uint64_t head_size;  // the file offset of head.end
  cuhash_storage *allocations;
  int64_t position;
  bool returns_header;

  // Set by the format:
  int64_t row_count;
  ch_column *columns;
  int column_count;
  uint64_t records_offset;  // the base of the column offsets, for the default `fill`
  bool is_big_endian, is_fortran, is_text, has_inferred_dtypes;
  cuhash_array stored_array;  // the dtype and shape, for a file that stores an array
  int array_column_count;     // the leading columns that belong to `stored_array`
  enum { CH_POSITIONS_NAMED_OR_ALL, CH_POSITIONS_NAMED_OR_FIRST, CH_POSITIONS_NAMED } position_rule;
  ch_fill_function *fill;
  void *state;
  void (*close)(void *state);
  ch_read_faces_function *read_faces;  // NULL for a file that is not a mesh
  const void *face_state;
  cuhash_header header;
  cuhash_storage *header_owner;  // of `header.crs` and `header.las`

  ch_reader_output *outputs;  // the values first
  ch_binding *bindings;       // sorted by plane, then by offset
  int output_count, binding_count;
};

// ---- For formats

// Fails with CUHASH_BAD_FILE, the path and the cause. Its value is false.
#define ch_reject_file(call, reader, format, ...) \
  ch_fail(call, CUHASH_BAD_FILE, "%.500s: " format, (reader)->file.path __VA_OPT__(, ) __VA_ARGS__)

// Applies ch_reject_file unless `condition` holds. Its value is whether the call has not failed.
#define ch_require_in_file(call, reader, condition, ...) \
  ch_make_discardable(ch_is_ok(call) && ((condition) || ch_reject_file(call, reader, __VA_ARGS__)))

// Host memory that is freed with the reader. ch_reader_allocate zeroes it.
void *ch_reader_allocate(ch_call *call, cuhash_reader *reader, int64_t count, size_t size);
void *ch_reader_allocate_uninitialized(ch_call *call, cuhash_reader *reader, int64_t count,
                                       size_t size);

// Transfers the reference to a new `storage` to the reader.
void ch_reader_adopt_storage(cuhash_reader *reader, cuhash_storage *storage);

// Adds a column of one element, named by its number if `length` is 0. The next call invalidates the
// result.
ch_column *ch_add_column(ch_call *call, cuhash_reader *reader, const char *name, size_t length,
                         cuhash_dtype dtype, int64_t offset);

// Checks that the file holds `row_count` records from `start`, and sets the reader's `row_count`
// and every column's `stride`.
bool ch_set_record_layout(ch_call *call, cuhash_reader *reader, size_t start, int64_t row_count,
                          int64_t stride);

// Describes a stored array of any rank, at `records_offset`. `array` gives its type and shape.
void ch_set_array_layout(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options,
                         const cuhash_array *array);

// Copies bytes that lie within the file. A failure zeroes them and sets `read_error`.
void ch_read_bytes(cuhash_reader *reader, uint64_t offset, void *destination, size_t size);

// A read buffer that is freed with the reader. Its `bytes` is NULL on failure.
ch_read_buffer ch_reader_create_buffer(ch_call *call, cuhash_reader *reader, size_t capacity);

// The first binding whose plane is at least `plane`, or the end of the bindings.
const ch_binding *ch_find_plane_bindings(const cuhash_reader *reader, int plane);

typedef struct ch_records {
  const unsigned char *bytes;
  int plane;
} ch_records;

// Stores `row_count` records through their plane's bindings, starting at `output_row`. An
// unrepresentable value lowers `error_index` to its output row. Thread-safe.
void ch_decode_records(const cuhash_reader *reader, ch_records records, int64_t output_row,
                       int64_t row_count, uint64_t *error_index);

// As ch_decode_records for one binding, whose first element is at `source`.
void ch_decode_binding(const cuhash_reader *reader, const ch_binding *binding,
                       const unsigned char *source, int64_t output_row, int64_t row_count,
                       uint64_t *error_index);
void ch_check_conversion(ch_call *call, const cuhash_reader *reader, int64_t first_row,
                         uint64_t error_index);

// Whether a finite `value` rounds to infinity in `dtype`.
static inline bool ch_overflows_float(double value, cuhash_dtype dtype) {
  double limit = dtype == CUHASH_F16    ? 0x1.ffep15
                 : dtype == CUHASH_BF16 ? 0x1.ffp127
                 : dtype == CUHASH_F32  ? 0x1.ffffffp127
                                        : INFINITY;
  return (fabs(value) >= limit) & (fabs(value) < INFINITY);
}

// Copies `row_count` rows of `size` bytes.
void ch_copy_strided_rows(void *destination, int64_t destination_stride, const void *source,
                          int64_t source_stride, int64_t row_count, int64_t size);

// ---- For reader.c

void ch_bind_columns(ch_call *call, cuhash_reader *reader, const cuhash_read_options *options);
ch_fill_function ch_fill_from_records;

#endif
