// The non-owning view of a table that kernels take by value.
#ifndef CUHASH_KERNELS_TABLE_LOOKUP_H
#define CUHASH_KERNELS_TABLE_LOOKUP_H

#include "codec.h"

typedef struct ch_view {
  ch_layout layout;
  ch_codec codec;
  // A wide table's layout stores positions in these arrays. If `rows` is NULL, position equals row.
  const int32_t *coords, *rows;
} ch_view;

CH_INLINE int32_t ch_get_wide_row(const ch_view *view, int32_t position) {
  return view->rows ? view->rows[position] : position;
}

// Returns the row at `position` of a wide table if the key stored there equals `key`, otherwise -1.
CH_INLINE int32_t ch_verify_key(const ch_view *view, ch_key_format format, const int32_t *key,
                                int32_t position) {
  if (position < 0) return -1;
  const int32_t *stored_key = view->coords + (int64_t)position * format.dims;
  int32_t difference = 0;
  for (int axis = 0; axis < format.dims; axis++) difference |= stored_key[axis] ^ key[axis];
  return difference ? -1 : ch_get_wide_row(view, position);
}

// Returns the zero-based row of `key`, or -1.
CH_INLINE int32_t ch_find_row(const ch_view *view, ch_key_format format, const int32_t *key) {
  if (!ch_is_key_in_box(&view->codec, format, key)) return -1;
  uint64_t code = ch_encode_key(&view->codec, format, key);
  int32_t value =
      ch_get_cell_row(&view->layout, ch_find_brick(&view->layout, code), ch_get_cell(code));
  return format.wide ? ch_verify_key(view, format, key, value) : value;
}

#endif
