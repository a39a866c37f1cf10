// A sharded table's structure.
#ifndef CUHASH_SRC_SHARDED_SHARDED_H
#define CUHASH_SRC_SHARDED_SHARDED_H

#include "src/sharded/collective.h"
#include "src/table/table.h"

struct cuhash_sharded {
  cuhash_context *context;
  cuhash_transport transport;
  cuhash_table *shard;  // maps a key to its position. It has the dims and the grid of all ranks
  cuhash_array rows;    // i64: -1, and then the row of each position, ascending
  int64_t key_count, row_count, round_bytes, bytes_sent;
};

// Begins a collective call on `table`, which may be NULL.
ch_call ch_begin_sharded_call(ch_collective *collective, cuhash_sharded *table, const char *name,
                              cuhash_error *error);
cuhash_status ch_end_sharded_call(ch_call *call, ch_collective *collective, cuhash_sharded *table);

// Fills `coords` and `rows` with the shard's distinct keys, by ascending row from 0.
void ch_list_shard_keys(ch_call *call, const cuhash_sharded *table, const cuhash_array *coords,
                        const cuhash_array *rows);

#endif
