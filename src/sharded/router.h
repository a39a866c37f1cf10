// Sends a rank's keys to their owners. It sorts one batch of keys at a time by destination, and
// sends each destination at most `quota` of them per round, which bounds what any rank receives.
#ifndef CUHASH_SRC_SHARDED_ROUTER_H
#define CUHASH_SRC_SHARDED_ROUTER_H

#include "kernels/sharded/owners.h"
#include "src/sharded/sharded.h"

typedef struct ch_batch {
  int64_t first, count;     // its range of the router's keys
  cuhash_groups groups;     // zeroed unless repeats were dropped; indices then refer to groups
  int64_t distinct_count;   // the number of groups, or else `count`
  int64_t item_count;       // an item is a key for one destination
  const uint32_t *indices;  // each item's key, on the device, by destination and then ascending
  cuhash_array keys;        // of the items, on the host
  int *starts;              // each destination's first item, and then `item_count`
  int64_t round_index, round_count;
} ch_batch;

typedef struct ch_router {
  ch_collective *collective;
  cuhash_array keys;
  ch_mark_window_owners_job window;  // zeroed if each key goes to its own owner
  int64_t batch_size, quota;
  const cuhash_storage *batch_mark;
  ch_batch batch;
  ch_round round;
} ch_router;

// `keys` is N x D, of any type and on any device. With a `stencil`, a key goes to each rank that
// its window touches.
ch_router ch_create_router(ch_call *call, ch_collective *collective, const cuhash_array *keys,
                           const ch_stencil *stencil, int64_t round_bytes);

// Plans the next round, after starting a new batch if the last is complete. That releases the
// scratch allocated since ch_create_router. A rank that has sent all its keys has empty batches.
// Returns false once all ranks have, or any has failed.
bool ch_begin_round(ch_call *call, ch_router *router);

// The batch's rows of `array`, as `dtype` on the call's device.
cuhash_array ch_convert_batch(ch_call *call, const ch_batch *batch, const cuhash_array *array,
                              cuhash_dtype dtype, const char *name);

static inline bool ch_is_first_round(const ch_batch *batch) { return batch->round_index == 0; }
static inline bool ch_is_last_round(const ch_batch *batch) {
  return batch->round_index + 1 >= batch->round_count;
}

#endif
