// Array operations that other modules build on. The arrays that they return live until the call
// ends, and are zeroed once it has failed.
#ifndef CUHASH_SRC_ARRAY_ARRAY_H
#define CUHASH_SRC_ARRAY_ARRAY_H

#include <inttypes.h>

#include "kernels/array/elements.h"
#include "kernels/array/select.h"
#include "kernels/runtime/call.h"

// ---- Shapes: arrays without memory

static inline cuhash_array ch_make_vector_shape(cuhash_dtype dtype, int64_t row_count) {
  return (cuhash_array){.dtype = dtype, .rank = 1, .shape = {row_count}};
}

static inline cuhash_array ch_make_matrix_shape(cuhash_dtype dtype, int64_t row_count,
                                                int64_t column_count) {
  return (cuhash_array){.dtype = dtype, .rank = 2, .shape = {row_count, column_count}};
}

static inline cuhash_array ch_replace_dtype(cuhash_array shape, cuhash_dtype dtype) {
  shape.dtype = dtype;
  return shape;
}

static inline int64_t ch_get_row_count(const cuhash_array *array) {
  return array->rank ? array->shape[0] : 1;
}

// Elements in a row.
int64_t ch_get_row_width(const cuhash_array *array);

bool ch_has_same_shape(const cuhash_array *a, const cuhash_array *b);

// The type of a sum of the two.
cuhash_dtype ch_promote_dtypes(cuhash_dtype a, cuhash_dtype b);

// ---- Arguments and results

bool ch_check_array(ch_call *call, const cuhash_array *array, const char *name);
bool ch_check_base(ch_call *call, int base);

// Requires that the caller's `out`, if it has memory, shares none with `operand`.
bool ch_check_no_overlap(ch_call *call, const cuhash_array *out, const cuhash_array *operand);

// A checked argument on the call's device, or in host memory.
cuhash_array ch_prepare_operand(ch_call *call, const cuhash_array *array, const char *name);
cuhash_array ch_prepare_host_operand(ch_call *call, const cuhash_array *array, const char *name);

// A checked argument as N x D, on its own device and with any number of rows.
cuhash_array ch_view_points(ch_call *call, const cuhash_array *points, const char *name);

// A checked argument as N x D on the call's device, in its own type.
cuhash_array ch_prepare_points(ch_call *call, const cuhash_array *points, const char *name);

// A checked argument of rank 1 or 2 as N x C on the call's device. Rank 1 is one column.
cuhash_array ch_prepare_matrix(ch_call *call, const cuhash_array *array, const char *name);

// A checked argument as N x D i32 on the call's device; 0 x 0 for no keys of any dimension.
cuhash_array ch_prepare_coords(ch_call *call, const cuhash_array *coords, const char *name);

// Uninitialised memory of that type and shape, on the call's device or the host.
cuhash_array ch_allocate_temporary(ch_call *call, cuhash_array shape);
cuhash_array ch_allocate_host_temporary(ch_call *call, cuhash_array shape);

// Memory for a result: the caller's, or new memory that `out` keeps if the call succeeds. With a
// NULL `out` it is an error.
cuhash_array ch_prepare_result(ch_call *call, cuhash_array *out, cuhash_array shape);

// Makes a result of an array that is already computed, in host memory or on the call's device. A
// temporary on the call's device becomes the result without a copy.
void ch_publish_result(ch_call *call, cuhash_array *out, const cuhash_array *array);

// ---- Steps, on arrays that are on the call's device

// `name` identifies `input` in the message for a value that is not representable.
void ch_convert_into(ch_call *call, const cuhash_array *output, const cuhash_array *input,
                     const char *name);

// The array itself when it has that type already.
cuhash_array ch_ensure_dtype(ch_call *call, const cuhash_array *array, cuhash_dtype dtype,
                             const char *name);

// One element as text, for a message.
cuhash_label ch_format_element(ch_call *call, const cuhash_array *array, int64_t index);

// `rows` holds i32 or i64 indices from `base`, none of which may be a miss or out of range.
void ch_gather_rows(ch_call *call, const cuhash_array *output, const cuhash_array *input,
                    const cuhash_array *rows, int base);

// Copies all of `input` into `output`, a matrix of the same type, starting at `first_column`.
void ch_write_columns(ch_call *call, const cuhash_array *output, int64_t first_column,
                      const cuhash_array *input);

int64_t ch_count_nonzero(ch_call *call, const cuhash_array *array);

// The f64 or i64 sum of each column, in host memory. It waits for the device. The order of the
// additions depends only on the shape of `matrix`.
cuhash_array ch_sum_columns(ch_call *call, const cuhash_array *matrix);

// Zeroed marks, to be set to 1 and passed to ch_select_marked, which waits for the member count. A
// caller that knows the count uses ch_select_marked_with_count, which does not wait.
uint8_t *ch_allocate_marks(ch_call *call, int64_t position_count);
ch_selection ch_select_marked(ch_call *call, const uint8_t *marks, int64_t position_count);
ch_selection ch_select_marked_with_count(ch_call *call, const uint8_t *marks,
                                         int64_t position_count, int64_t count);
ch_selection ch_select_nonzero(ch_call *call, const cuhash_array *mask);
void ch_list_members(ch_call *call, const cuhash_array *output, const ch_selection *selection,
                     int base);

// The item count of a kernel that lists a selection's members, at CH_BITS_PER_LIST_ITEM positions
// per item.
static inline int64_t ch_count_list_items(const ch_call *call, const ch_selection *selection) {
  return selection->word_count *
         (ch_is_ok(call) && call->context->device != CUHASH_CPU ? CH_WORD_BITS : 1);
}

#endif
