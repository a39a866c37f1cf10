// The writer's spill file: chains of blocks, each in the order of its rows. The links are on the
// disk, so a chain of any length takes the same memory. Threads may use different chains at once.
#ifndef CUHASH_SRC_TILED_SPILL_H
#define CUHASH_SRC_TILED_SPILL_H

#include "src/tiled/format.h"

typedef struct ch_chain {
  uint64_t first, last;  // file offsets of blocks
  int64_t count;         // keys
} ch_chain;

// In scratch.
ch_chain *ch_allocate_chains(ch_call *call, int32_t count);

// Adds at least one key as a block, or all of another chain. A failure leaves `chain` as it was.
void ch_spill_write(ch_call *call, ch_writer *spill, ch_chain *chain, const ch_keyed_rows *list);
void ch_join_chains(ch_call *call, const ch_writer *spill, ch_chain *chain, ch_chain suffix);

// Takes blocks from the front of `chain` until they hold `count` keys, or it ends.
ch_chain ch_split_chain(ch_call *call, const ch_writer *spill, ch_chain *chain, int64_t count);

// Moves blocks from the front of `chain` to the end of `list`, while they fit its capacity.
void ch_spill_read(ch_call *call, const ch_writer *spill, ch_chain *chain, ch_keyed_rows *list,
                   int64_t capacity);

#endif
