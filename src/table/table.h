// A table's structure, and the functions on it that other modules use.
#ifndef CUHASH_SRC_TABLE_TABLE_H
#define CUHASH_SRC_TABLE_TABLE_H

#include "kernels/table/jobs.h"
#include "src/table/grid.h"
#include "src/table/lookup.h"
#include "src/table/pyramid.h"

enum { CH_SLOTS, CH_ROW_LIST, CH_EXTERNAL_AXES, CH_WIDE_COORDS, CH_WIDE_ROWS, CH_INDEX_PART_COUNT };

// A hash index. A build makes it compact; the first insertion gives it spare capacity.
typedef struct ch_index {
  ch_view view;
  cuhash_storage *parts[CH_INDEX_PART_COUNT];
  int64_t key_count, brick_count, row_list_size;
  int64_t span;  // every value in the layout is below this
  // Increases whenever the keys or the layout may have changed. Unless it is 0, the row list may
  // have unused entries, and a slot may hold a brick with no cells.
  uint64_t edit_count;
  int64_t used_slot_count, max_used_slot_count;  // 0 in a compact index
} ch_index;

struct cuhash_table {
  cuhash_context *context;
  size_t references;
  ch_pyramid pyramid;
  ch_mutex pyramid_lock;  // held by a reader that updates `pyramid`
  ch_index index;
  int dims;
  bool batched;
  ch_grid grid;
  int64_t row_count;   // the next inserted key's row
  int64_t refit_cost;  // the keys that refits have rehashed, less a credit for each inserted key
  bool belongs_to_map;
};

// `rows` are the keys' ascending rows, all below `span`, or NULL for their positions. After a
// failure the index is zeroed.
void ch_index_build(ch_call *call, ch_index *index, const cuhash_array *keys, const int32_t *rows,
                    int64_t span);
// On a GPU, indexes the cells of one or more points, and writes them to `cells`, which is also
// `points->cells`. Returns false, with the index zeroed, after a failure or for a CH_INVALID_CELL.
bool ch_index_build_from_points(ch_call *call, ch_index *index, const cuhash_array *cells,
                                const ch_point_source *points);
void ch_index_release(ch_index *index);
size_t ch_get_index_bytes(const ch_index *index);

// Gives each axis a field of `bits[axis]` bits, at most CH_BRICK_BITS in total.
void ch_assign_fields(ch_axis *axes, int dims, const int *bits);
void ch_reseed_codec(ch_codec *codec);

static inline int64_t ch_count_index_slots(const ch_index *index) {
  return (int64_t)index->view.layout.region_count * index->view.layout.slots_per_region;
}

void ch_index_query(ch_call *call, const ch_index *index, const cuhash_array *keys, int32_t *out,
                    int base, bool may_wait);

// Writes the stencil->count x N neighbour map of `keys` to `out`.
void ch_map_index_neighbors(ch_call *call, const ch_index *index, const cuhash_array *keys,
                            const ch_stencil *stencil, int32_t *out, int base);

// Selects the layout's values: first rows, or a wide table's positions.
ch_selection ch_index_select(ch_call *call, const ch_index *index);

// Fills `coords` and `rows`, which have a row for each key, by ascending row.
void ch_index_keys(ch_call *call, const ch_index *index, const cuhash_array *coords,
                   const cuhash_array *rows, int base);

static inline ch_call ch_begin_table_read(const cuhash_table *table, cuhash_error *error) {
  return ch_begin_call(cuhash_table_context(table), error);
}

static inline bool ch_check_batched_dims(ch_call *call, int64_t dims, bool batched) {
  return ch_require(call, !batched || dims != 1,
                    "coords: batched keys need a batch column and at least one more");
}

#endif
