// A map's structure: a table whose rows are slots, and an array for each field.
#ifndef CUHASH_SRC_MAP_MAP_H
#define CUHASH_SRC_MAP_MAP_H

#include "kernels/map/update.h"
#include "src/table/edit.h"

// The arrays that have a row per slot. Those of the fields come last.
enum { CH_FREE_SLOTS, CH_IS_USED, CH_FIRST_FIELD };

struct cuhash_map {
  cuhash_table *table;  // its `row_count` is the number of used and free slots
  int64_t capacity;     // the rows of each array
  int field_count;
  cuhash_storage *arrays[CH_FIRST_FIELD + CUHASH_MAX_MAP_FIELDS];  // NULL while `capacity` is 0
  cuhash_map_field fields[CUHASH_MAX_MAP_FIELDS];
};

static inline int64_t ch_count_free_slots(const cuhash_map *map) {
  return map->table->row_count - map->table->index.key_count;
}

// A view of the first `row_count` rows of one of the map's arrays.
cuhash_array ch_get_map_array(const cuhash_map *map, int array, int64_t row_count);

// Creates a map of `table`, whose reference it takes even on failure.
cuhash_map *ch_create_map(ch_call *call, const cuhash_map_options *options, cuhash_table *table);

// Stores `result` in `*map`, or frees it if the call has failed.
void ch_publish_map(ch_call *call, cuhash_map *result, cuhash_map **map);

// Grows the arrays to at least `slot_count` rows. After a failure they are unchanged.
void ch_reserve_slots(ch_call *call, cuhash_map *map, int64_t slot_count);

bool ch_check_field_index(ch_call *call, const cuhash_map *map, int field);

// Runs `job`, with `field` and `width` from one of the map's arrays. On a GPU, equal slots must be
// adjacent.
void ch_update_map_array(ch_call *call, const cuhash_map *map, int array, ch_update_job job);

#endif
