// The writer spills its input as one chain, and samples it. Finishing partitions that chain into
// one for each leaf of a plan. A chain whose distinct keys fit a tile becomes one, and any other is
// sampled and partitioned recursively.
#ifndef CUHASH_SRC_TILED_WRITER_H
#define CUHASH_SRC_TILED_WRITER_H

#include "src/support/ordered_loop.h"
#include "src/tiled/sample.h"
#include "src/tiled/spill.h"

// Limits derived from the memory budget.
typedef struct ch_writer_limits {
  int64_t keys_per_block, keys_per_batch, keys_per_tile;  // a batch is one read
  int64_t sample_bytes, partition_bytes;
  int max_thread_count;  // each thread holds one tile
} ch_writer_limits;

// A plan, and a chain for each of its leaves.
typedef struct ch_chain_partition {
  cuhash_storage *memory;
  ch_split_plan plan;
  ch_chain *chains;
} ch_chain_partition;

struct cuhash_tiled_writer {
  cuhash_context *context;  // the CPU
  int64_t memory, row_count, key_count;
  int dims;
  bool batched;
  ch_grid grid;
  ch_writer_limits limits;
  ch_chain spilled;
  ch_sample sample;  // of all spilled keys; released if a failure invalidates it
  ch_chain_partition partition;
  uint64_t partitioned_size;  // of the spill file, where `spilled` starts
  // Buffers small batches until they fill a block.
  cuhash_storage *staging;
  int64_t staged_count;
  ch_writer spill, file;
};

// Fails if the writer is NULL or finished.
ch_call ch_begin_writing(cuhash_tiled_writer *writer, cuhash_error *error);

void ch_spill_staged(ch_call *call, cuhash_tiled_writer *writer);

typedef struct ch_writer_progress {
  cuhash_progress *report;
  void *user;
  int64_t partitioned_count, written_count, total;  // in rows
} ch_writer_progress;

static inline void ch_report_progress(ch_call *call, const ch_writer_progress *progress_state) {
  if (!progress_state->report) return;
  ch_require(call,
             progress_state->report(
                 progress_state->user,
                 (progress_state->partitioned_count + progress_state->written_count) / 2,
                 progress_state->total),
             "progress: the callback stopped the writer");
}

// Copies the plan, and gives its leaves empty chains.
ch_chain_partition ch_create_partition(ch_call *call, ch_split_plan plan);

// Adds the keys to their leaves' chains, or none if it fails. `progress_state` may be NULL.
void ch_partition_chain(ch_call *call, cuhash_tiled_writer *writer, ch_chain chain,
                        const ch_chain_partition *partition, ch_writer_progress *progress_state);

#endif
