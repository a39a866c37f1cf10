// Array metadata: types, shapes, slices and references.
#include <stdio.h>

#include "src/array/array.h"

const char *cuhash_dtype_name(cuhash_dtype dtype) {
  static const char *const names[] = {nullptr, "i8",  "i16", "i32",  "i64", "u8",  "u16",
                                      "u32",   "u64", "f16", "bf16", "f32", "f64", "bool"};
  return (unsigned)dtype <= CUHASH_BOOL ? names[dtype] : nullptr;
}

size_t cuhash_dtype_size(cuhash_dtype dtype) {
  return cuhash_dtype_name(dtype) ? ch_get_dtype_size(dtype) : 0;
}

cuhash_dtype ch_promote_dtypes(cuhash_dtype a, cuhash_dtype b) {
  if (a == CUHASH_F32 && b == CUHASH_F32) return CUHASH_F32;
  if (ch_is_float(a) || ch_is_float(b)) return CUHASH_F64;
  return ch_is_i32_subset(a) && ch_is_i32_subset(b) ? CUHASH_I32 : CUHASH_I64;
}

int64_t ch_get_row_width(const cuhash_array *array) {
  int64_t width = 1;
  for (int axis = 1; axis < array->rank; axis++) width *= array->shape[axis];
  return width;
}

int64_t cuhash_elements(const cuhash_array *array) {
  return array->dtype ? ch_get_row_count(array) * ch_get_row_width(array) : 0;
}

size_t cuhash_bytes(const cuhash_array *array) {
  return (size_t)cuhash_elements(array) * cuhash_dtype_size(array->dtype);
}

bool ch_has_same_shape(const cuhash_array *a, const cuhash_array *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

cuhash_label cuhash_describe(const cuhash_array *array) {
  cuhash_label label;
  const char *name = cuhash_dtype_name(array->dtype);
  int length = snprintf(label.text, sizeof label.text, "%s [", name ? name : "no type");
  for (int axis = 0; axis < array->rank && axis < CUHASH_MAX_RANK; axis++) {
    length += snprintf(label.text + length, sizeof label.text - (size_t)length, "%s%" PRId64,
                       axis ? " x " : "", array->shape[axis]);
  }
  (void)snprintf(label.text + length, sizeof label.text - (size_t)length, "]");
  return label;
}

cuhash_array cuhash_slice(const cuhash_array *array, int64_t first, int64_t count) {
  cuhash_array slice = *array;
  slice.shape[0] = first;
  if (slice.data) slice.data = (char *)slice.data + cuhash_bytes(&slice) * (slice.rank > 0);
  slice.shape[0] = count;
  return slice;
}

cuhash_array cuhash_retain(const cuhash_array *array) {
  ch_retain_storage(array->owner);
  return *array;
}

void cuhash_release(cuhash_array *array) {
  if (!array) return;
  cuhash_storage *owner = array->owner;
  *array = (cuhash_array){};
  ch_release_storage(owner);
}
