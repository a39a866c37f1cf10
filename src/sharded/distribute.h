// The exchange of a build. In each step every rank reads its next chunk of keys, and then all send
// theirs to the owners, so the ranks read in parallel.
#ifndef CUHASH_SRC_SHARDED_DISTRIBUTE_H
#define CUHASH_SRC_SHARDED_DISTRIBUTE_H

#include "src/sharded/received.h"
#include "src/sharded/sharded.h"

typedef struct ch_key_source {
  cuhash_sharded_source read_chunk;
  void *user;
} ch_key_source;

// Sends all keys of `source`, and appends those that this rank owns to `received`, whose `dims` it
// sets. Returns the number of rows of this rank.
int64_t ch_distribute_keys(ch_call *call, ch_collective *collective, ch_key_source source,
                           const cuhash_sharded_options *options, ch_received_keys *received);

#endif
