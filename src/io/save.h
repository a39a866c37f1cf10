// State and helpers shared by the formats' save functions.
#ifndef CUHASH_SRC_IO_SAVE_H
#define CUHASH_SRC_IO_SAVE_H

#include "src/array/array.h"
#include "src/io/names.h"
#include "src/support/writer.h"

// Of the values in a column, NaNs excluded.
typedef struct ch_column_statistics {
  double min, max;    // min > max if there is no value
  int decimal_count;  // digits after the point that represent every value, up to CH_MAX_DECIMALS
} ch_column_statistics;

enum { CH_MAX_DECIMALS = 9 };

// The array that is saved, or one of its fields.
typedef struct ch_saved_array {
  char input_name[CUHASH_MAX_FIELD_NAME + 1];
  char name[CUHASH_MAX_FIELD_NAME + 1];  // in the file
  cuhash_array values;        // the current chunk; between calls, only its type and row shape
  cuhash_dtype stored_dtype;  // initially that of `values`; a format may change it
  double color_factor;        // unless 0, a value is stored as floor(value * factor + color_bias)
  double color_bias;
  bool needs_statistics;  // set by a format's `plan`, for an array of up to 3 columns
  ch_column_statistics statistics[3];
  bool has_nan, exceeds_f32;  // also statistics
} ch_saved_array;

typedef struct ch_save_state {
  const char *path, *format;
  cuhash_header header;
  ch_saved_array *arrays;  // the array, and then its fields
  int array_count;
  ch_name_index field_names;
  int64_t row_count;          // of the file, or -1 while it is unknown
  int64_t written_row_count;  // before the current block
  cuhash_array faces;         // F x 3 i32 from 0, in host memory; zeroed for a point cloud
  ch_writer file;
  cuhash_storage *allocations;

  // Set by the format:
  bool needs_row_count;
  char delimiter;                           // 0 for binary records
  int color_indices[4], normal_indices[3];  // into `arrays`, or 0; the fourth color is alpha
  void *format_state;
} ch_save_state;

typedef void ch_save_function(ch_call *call, ch_save_state *state);

// `arrays` holds a block of at least one row, in host memory and in the stored types.
typedef void ch_write_rows_function(ch_call *call, ch_save_state *state, const cuhash_array *arrays,
                                    int array_count);

typedef struct ch_format_writer {
  ch_save_function *plan;  // checks the arrays' names and shapes, and sets the `needs_` flags
  ch_save_function
      *begin;  // writes the header, once the row count and statistics it needs are known
  ch_write_rows_function *write_rows;
  ch_save_function *finish;  // may be NULL
  ch_save_function *save;    // instead of all the others, for a format that cannot stream
  bool supports_faces;
} ch_format_writer;

// `dtype` or, for f16, bf16 and bool, which few formats support, a type that holds all its values.
static inline cuhash_dtype ch_get_portable_dtype(cuhash_dtype dtype) {
  if (dtype == CUHASH_F16 || dtype == CUHASH_BF16) return CUHASH_F32;
  return dtype == CUHASH_BOOL ? CUHASH_U8 : dtype;
}

static inline int64_t ch_get_saved_row_bytes(const cuhash_array *array) {
  return ch_get_row_width(array) * (int64_t)cuhash_dtype_size(array->dtype);
}

// Zeroed host memory that is freed with the state.
void *ch_allocate_with_state(ch_call *call, ch_save_state *state, int64_t count, size_t size);

// Sorts `field_names` after a change of names, and rejects duplicates.
void ch_index_field_names(ch_call *call, ch_save_state *state);

__attribute__((format(printf, 3, 4))) void ch_write_text(ch_call *call, ch_save_state *state,
                                                         const char *format, ...);

// Requires that each array is N or N x C, within CUHASH_MAX_COLUMNS in total. With
// `requires_positions`, the first must be N x 3.
bool ch_check_tabular_shapes(ch_call *call, const ch_save_state *state, bool requires_positions);

typedef struct ch_column_name {
  char text[CUHASH_MAX_FIELD_NAME + 16];
} ch_column_name;

// The name of a column of an array: x, y or z, the field's name, or that with the suffix _1, _2 and
// so on. Fails if it duplicates a field's name.
ch_column_name ch_format_column_name(ch_call *call, const ch_save_state *state, int array_index,
                                     int64_t column);

// `input`, which holds rows of that array, in host memory and in its `stored_dtype`.
cuhash_array ch_convert_stored_rows(ch_call *call, const ch_save_state *state, int array_index,
                                    cuhash_array input);

// Write the arrays' rows interleaved: in little-endian byte order, or as text with `delimiter`.
ch_write_rows_function ch_write_records, ch_write_text_rows;

// ---- point_fields.c

// The index of the one-column field called `name` or else of one that differs only in case, blanks
// and underscores, or 0.
int ch_find_saved_field(const ch_save_state *state, const char *name);

// Adds `rows` to the array's statistics.
void ch_update_statistics(ch_call *call, ch_saved_array *array, const cuhash_array *rows);

// Sets `color_indices`, and requests statistics for channels whose type is not `stored_dtype`.
void ch_find_colors(ch_save_state *state, cuhash_dtype stored_dtype);

// Renames the channels and scales them to u8 or u16. Clears `color_indices` instead if the values
// are not those of colors.
void ch_choose_color_conversion(ch_call *call, ch_save_state *state, cuhash_dtype stored_dtype);
cuhash_array ch_convert_color(ch_call *call, const ch_saved_array *array, const cuhash_array *rows);

// The `plan` that PLY and PCD share: positions, ASCII names, portable types, colors and normals.
bool ch_plan_point_cloud(ch_call *call, ch_save_state *state, const char *const normal_names[3]);

#endif
