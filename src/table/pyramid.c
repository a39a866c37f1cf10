#include "src/table/pyramid.h"

void ch_release_pyramid(ch_pyramid *pyramid) {
  for (int level = 0; level < pyramid->level_count; level++)
    cuhash_table_free(pyramid->levels[level]);
  ch_release_storage(pyramid->pending_keys);
  *pyramid = (ch_pyramid){};
}

// Doubling the capacity makes a sequence of appends take linear time.
void ch_append_keys(ch_call *call, cuhash_storage **storage, int64_t *count,
                    const cuhash_array *keys) {
  if (!ch_is_ok(call) || !ch_get_row_count(keys)) return;
  size_t used_bytes = (size_t)(*count * keys->shape[1]) * sizeof(int32_t);
  size_t required_bytes = used_bytes + cuhash_bytes(keys);
  if (!*storage || (*storage)->bytes < required_bytes) {
    cuhash_storage *larger = ch_create_storage(call, call->context, 1, required_bytes + used_bytes);
    if (!larger) return;
    if (*storage) ch_copy_bytes(call, larger->data, (*storage)->data, used_bytes, CH_ON_DEVICE);
    ch_release_storage(*storage);
    *storage = larger;
  }
  if (ch_copy_bytes(call, (char *)(*storage)->data + used_bytes, keys->data, cuhash_bytes(keys),
                    CH_ON_DEVICE)) {
    *count += ch_get_row_count(keys);
  }
}

void ch_record_insertion(ch_call *call, ch_pyramid *pyramid, const cuhash_array *keys,
                         int64_t key_count) {
  if (!ch_is_ok(call) || !pyramid->level_count) return;
  // A rebuild costs no more than applying this many keys, and the limit bounds their memory.
  if (pyramid->pending_count + ch_get_row_count(keys) > key_count) {
    ch_release_pyramid(pyramid);
  } else {
    ch_append_keys(call, &pyramid->pending_keys, &pyramid->pending_count, keys);
  }
}
