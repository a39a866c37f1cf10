// Coarser tables of a table's keys, with which rays skip empty space. src/geometry builds them on
// first use. Edits only record what has changed, and the next ray cast applies it.
#ifndef CUHASH_SRC_TABLE_PYRAMID_H
#define CUHASH_SRC_TABLE_PYRAMID_H

#include "kernels/runtime/mutex.h"
#include "kernels/table/jobs.h"
#include "src/array/array.h"

enum { CH_MAX_COARSE_LEVELS = 9 };

// Zeroed, it is not built. `levels` and `box` cover every key but the pending ones, and may cover
// erased keys.
typedef struct ch_pyramid {
  cuhash_table *levels[CH_MAX_COARSE_LEVELS];
  int level_count;
  ch_box box;
  cuhash_storage *pending_keys;
  int64_t pending_count, erased_count;
} ch_pyramid;

void ch_release_pyramid(ch_pyramid *pyramid);

// Call it before `keys` are inserted into the table of `pyramid`, which has `key_count` keys.
void ch_record_insertion(ch_call *call, ch_pyramid *pyramid, const cuhash_array *keys,
                         int64_t key_count);

// Appends `keys` to the `*count` keys in `*storage`, which may be NULL. After a failure both are
// unchanged.
void ch_append_keys(ch_call *call, cuhash_storage **storage, int64_t *count,
                    const cuhash_array *keys);

#endif
