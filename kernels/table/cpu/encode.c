// Encodes a batch of keys in several short loops: one long dependency chain of multiplications and
// shuffles would stall the vector units.
#include "kernels/table/cpu/encode.h"

typedef struct __attribute__((aligned(64))) partial_hashes {
  uint32_t low[CH_BATCH_SIZE], high[CH_BATCH_SIZE];  // not yet finished
  uint32_t cell[CH_BATCH_SIZE], is_inside[CH_BATCH_SIZE];
} partial_hashes;

// Up to four consecutive axes of a batch of keys, one array per axis.
typedef struct __attribute__((aligned(64))) key_columns {
  int32_t axes[CH_MAX_INLINE_AXES][CH_BATCH_SIZE];
} key_columns;

// Transposes the first `axis_count` values of `key_count` rows, `dims` apart. Only AVX-512 has a
// fast permutation across vectors, so elsewhere each row is loaded like a slot.
CH_INLINE void load_columns(key_columns *restrict columns, const int32_t *restrict coords,
                            int64_t dims, int axis_count, int64_t key_count) {
  int64_t i = 0;
  if (dims > CH_MAX_INLINE_AXES || (CH_SIMD_LANE_COUNT < 16 && dims > 2)) {
    static const uint32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    // The load of a shorter row extends into the next one.
    for (; i + CH_SIMD_LANE_COUNT + (dims < CH_MAX_INLINE_AXES) <= key_count;
         i += CH_SIMD_LANE_COUNT) {
      ch_slot_vectors rows =
          ch_load_slots((const char *)(coords + i * dims), lanes, (size_t)dims * sizeof *coords);
      ch_simd_vector vectors[] = {rows.low, rows.high, rows.mask, rows.base};
      for (int axis = 0; axis < axis_count; axis++)
        ch_simd_store((uint32_t *)columns->axes[axis] + i, vectors[axis]);
    }
  }
  for (; i < key_count; i++) {
    for (int axis = 0; axis < axis_count; axis++) columns->axes[axis][i] = coords[i * dims + axis];
  }
}

// Up to four consecutive axes of a batch of keys that are `dims` apart.
typedef struct axis_group {
  const int32_t *coords;
  int dims, axis_count;
  bool is_first, is_last;
} axis_group;

// The inline axes of `codec` describe `group`. Expands `box` to include the keys, or if `box` is
// NULL, tests them against the codec's bounds.
CH_INLINE void add_axes(partial_hashes *restrict hashes, const ch_codec *codec, bool wide,
                        axis_group group, int64_t key_count, ch_box *box) {
  key_columns columns;
  load_columns(&columns, group.coords, group.dims, group.axis_count, key_count);
  ch_key_format format = {group.axis_count, wide};
  for (int64_t i = 0; i < key_count; i++) {
    ch_hash hash =
        group.is_first ? ch_split_hash(codec->seed) : (ch_hash){hashes->low[i], hashes->high[i]};
    uint32_t cell = 0, is_inside = group.is_first ? 1 : hashes->is_inside[i];
    for (int axis = 0; axis < group.axis_count; axis++) {
      int32_t coordinate = columns.axes[axis][i];
      int shift = group.is_last ? ch_get_brick_shift(group.axis_count, axis) : 0;
      hash = ch_add_to_hash(codec, format, hash, axis, coordinate >> shift);
      is_inside &= ch_is_brick_in_box(codec, format, axis, coordinate >> shift);
      cell = ch_add_to_cell(cell, coordinate, shift);
      if (box) ch_expand_box(box, axis, coordinate, coordinate);
    }
    hashes->low[i] = hash.low;
    hashes->high[i] = hash.high;
    if (!box) hashes->is_inside[i] = is_inside;
    if (group.is_last) hashes->cell[i] = cell;
  }
}

// Hashes `axis_count` axes of every key, from `first_axis` on. For keys of more than four axes.
CH_INLINE void add_external_axes(partial_hashes *hashes, const ch_codec *codec,
                                 ch_key_format format, const int32_t *coords, int64_t key_count,
                                 int first_axis, int axis_count, bool is_last) {
  ch_codec part = {};
  for (int axis = 0; !format.wide && axis < axis_count; axis++)
    part.inline_axes[axis] = codec->external_axes[first_axis + axis];
  add_axes(hashes, &part, format.wide,
           (axis_group){coords + first_axis, format.dims, axis_count, false, is_last}, key_count,
           nullptr);
}

// Expands `box`, or if it is NULL, sets `hashes->is_inside`.
CH_INLINE void start_hashes(partial_hashes *hashes, const ch_codec *codec, ch_key_format format,
                            const int32_t *coords, int64_t key_count, ch_box *box) {
  if (format.dims <= CH_MAX_INLINE_AXES) {
    add_axes(hashes, codec, format.wide, (axis_group){coords, format.dims, format.dims, true, true},
             key_count, box);
    return;
  }
  for (int64_t i = 0; i < key_count; i++) {
    hashes->low[i] = ch_split_hash(codec->seed).low;
    hashes->high[i] = ch_split_hash(codec->seed).high;
    hashes->is_inside[i] = 1;
  }
  int last_group_axis = format.dims - CH_MAX_INLINE_AXES;
  for (int first_axis = 0; first_axis < last_group_axis; first_axis += CH_MAX_INLINE_AXES) {
    switch (last_group_axis - first_axis) {
      case 1:
        add_external_axes(hashes, codec, format, coords, key_count, first_axis, 1, false);
        break;
      case 2:
        add_external_axes(hashes, codec, format, coords, key_count, first_axis, 2, false);
        break;
      case 3:
        add_external_axes(hashes, codec, format, coords, key_count, first_axis, 3, false);
        break;
      default: add_external_axes(hashes, codec, format, coords, key_count, first_axis, 4, false);
    }
  }
  add_external_axes(hashes, codec, format, coords, key_count, last_group_axis, CH_MAX_INLINE_AXES,
                    true);
}

// Writes the halves of each key's code.
CH_INLINE void finish_codes(uint32_t *restrict low, uint32_t *restrict high,
                            const partial_hashes *restrict hashes, ch_key_format format,
                            int64_t key_count) {
  for (int64_t i = 0; i < key_count; i++) {
    ch_hash hash = ch_finish_hash(format, (ch_hash){hashes->low[i], hashes->high[i]});
    low[i] = hash.low ^ hashes->cell[i];
    high[i] = hash.high;
  }
}

CH_INLINE void encode_batch(uint32_t *low, uint32_t *high, uint32_t *is_inside, ch_box *box,
                            const ch_codec *shared_codec, const int32_t *coords, int count,
                            ch_key_format format) {
  const ch_codec codec = *shared_codec;
  partial_hashes hashes;
  if (box && !format.wide && (format.dims == 3 || format.dims == 4)) {
    ch_box local_box = *box;
    start_hashes(&hashes, &codec, format, coords, count, &local_box);
    *box = local_box;
  } else {
    start_hashes(&hashes, &codec, format, coords, count, nullptr);
    if (is_inside) memcpy(is_inside, hashes.is_inside, (size_t)count * sizeof *is_inside);
  }
  finish_codes(low, high, &hashes, format, count);
}

void ch_encode_batch(uint32_t *low, uint32_t *high, uint32_t *is_inside, ch_box *box,
                     const ch_codec *codec, const int32_t *coords, int count) {
  CH_WITH_KEY_FORMAT(codec, encode_batch, low, high, is_inside, box, codec, coords, count)
}
