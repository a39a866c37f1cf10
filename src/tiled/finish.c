// Turns the spilled keys into tiles.
#include <fcntl.h>
#include <xxhash.h>

#include "src/tiled/output.h"
#include "src/tiled/writer.h"

enum { MAX_LEAF_COUNT = 4096, MIN_WRITE_BUFFER_BYTES = 8192, TILES_BETWEEN_REPORTS = 8 };

// The fraction of a tile that plans aim to fill, which leaves a margin for sampling error.
static const double target_fill = 0.75;

typedef struct finish_state {
  ch_call *call;
  cuhash_tiled_writer *writer;
  ch_writer_progress progress_state;
  ch_tile_file output;
  uint32_t node_count;
  uint64_t sample_count;
  uint64_t retained_size;  // of the spill file, if the finish fails
} finish_state;

// For each leaf of a plan, its keys and its tile index, which is -1 if the keys exceed one tile.
typedef struct leaf_job {
  finish_state *owner;
  const ch_chain *chains;
  int32_t *tiles;
} leaf_job;

// ---- Tiles

static void compact_selected(ch_keyed_rows *list, const ch_selection *selection) {
  size_t key_bytes = (size_t)list->dims * sizeof *list->keys;
  list->count = 0;
  for (int64_t word = 0; word < selection->word_count; word++) {
    for (uint32_t bits = selection->bits[word]; bits; bits &= bits - 1) {
      int64_t source = word * CH_WORD_BITS + ch_count_trailing_zeros(bits);
      memmove(list->keys + list->count * list->dims, list->keys + source * list->dims, key_bytes);
      list->rows[list->count++] = list->rows[source];
    }
  }
}

// Rows ascend, so a table of the list picks the first of each key.
static void remove_duplicates(ch_call *call, ch_keyed_rows *list) {
  const cuhash_storage *mark = call->scratch;
  cuhash_array keys = ch_view_keys(list);
  ch_index index;
  ch_index_build(call, &index, &keys, nullptr, list->count);
  if (ch_is_ok(call) && index.key_count < list->count) {
    ch_selection first_rows = ch_index_select(call, &index);
    if (ch_is_ok(call)) compact_selected(list, &first_rows);
  }
  ch_index_release(&index);
  ch_rewind_scratch(call, mark);
}

// Returns NULL if the leaf has more than keys_per_tile distinct keys. Duplicates are unlimited,
// since they are removed whenever the list is full.
static void *encode_leaf(ch_call *call, const void *argument, int64_t leaf) {
  const leaf_job *job = argument;
  const cuhash_tiled_writer *writer = job->owner->writer;
  ch_chain chain = job->chains[leaf];
  int64_t max_key_count = writer->limits.keys_per_tile;
  int64_t capacity = ch_min(max_key_count * 3 / 2 + writer->limits.keys_per_block, chain.count);
  ch_keyed_rows list = ch_allocate_keyed_rows(call, capacity, writer->dims);
  while (ch_is_ok(call) && chain.count && list.count <= max_key_count) {
    ch_spill_read(call, &writer->spill, &chain, &list, capacity);
    remove_duplicates(call, &list);
  }
  ch_encoded_tile *tile =
      list.count <= max_key_count ? ch_allocate_scratch(call, 1, sizeof *tile) : nullptr;
  if (!tile) return nullptr;
  ch_block *block = &tile->record.block;
  tile->bytes = ch_encode_block(call, block, tile->box, &list, 0);
  if (!tile->bytes) return nullptr;
  tile->record.checksum = XXH3_64bits(tile->bytes, ch_get_block_bytes(block, list.dims));
  return tile;
}

static void write_leaf(ch_call *call, void *argument, int64_t leaf, const void *tile) {
  const leaf_job *job = argument;
  finish_state *self = job->owner;
  job->tiles[leaf] = tile ? ch_tile_file_add(call, &self->output, tile) : -1;
  if (!tile) return;
  self->progress_state.partitioned_count =
      self->progress_state.total;  // a single tile needs no partitioning
  self->progress_state.written_count += job->chains[leaf].count;
}

static leaf_job write_leaves(finish_state *self, const ch_chain *chains, int32_t count) {
  ch_call *call = self->call;
  leaf_job job = {self, chains, ch_allocate_scratch(call, count, sizeof(int32_t))};
  int thread_count = ch_choose_ordered_thread_count(call, self->progress_state.total,
                                                    self->writer->limits.max_thread_count);
  int32_t tiles_per_round = thread_count * TILES_BETWEEN_REPORTS;
  for (int32_t first = 0; ch_is_ok(call) && first < count; first += tiles_per_round) {
    ch_run_ordered_tasks(call, thread_count, first, ch_min(first + tiles_per_round, count),
                         (ch_ordered_tasks){encode_leaf, write_leaf, &job});
    ch_report_progress(call, &self->progress_state);
  }
  return job;
}

// ---- The tree

static void sample_chain(finish_state *self, ch_chain chain, uint64_t seed) {
  ch_call *call = self->call;
  cuhash_tiled_writer *writer = self->writer;
  const cuhash_storage *mark = call->scratch;
  int64_t bytes_per_key = ch_get_load_bytes_per_key(writer->dims);
  int64_t bytes = chain.count < writer->limits.sample_bytes / bytes_per_key
                      ? chain.count * bytes_per_key
                      : writer->limits.sample_bytes;
  ch_sample_init(call, &writer->sample, writer->dims, bytes, seed);
  ch_keyed_rows batch = ch_allocate_keyed_rows(call, writer->limits.keys_per_batch, writer->dims);
  for (; ch_is_ok(call) && chain.count; batch.count = 0) {
    ch_spill_read(call, &writer->spill, &chain, &batch, writer->limits.keys_per_batch);
    ch_sample_add(&writer->sample, batch.keys, batch.count);
  }
  ch_rewind_scratch(call, mark);
}

// The writer's own sample serves the first plan.
static ch_chain_partition plan_partition(finish_state *self, ch_chain chain) {
  cuhash_tiled_writer *writer = self->writer;
  const cuhash_storage *mark = self->call->scratch;
  if (!writer->sample.memory) sample_chain(self, chain, self->sample_count);
  self->sample_count++;
  int64_t target_key_count = (int64_t)((double)writer->limits.keys_per_tile * target_fill);
  int64_t max_leaf_count =
      ch_min(writer->limits.partition_bytes / MIN_WRITE_BUFFER_BYTES, MAX_LEAF_COUNT);
  ch_split_plan plan = ch_plan_splits(self->call, &writer->sample, writer->batched,
                                      target_key_count, (int32_t)max_leaf_count);
  ch_sample_release(&writer->sample);
  ch_chain_partition partition = ch_create_partition(self->call, plan);
  ch_rewind_scratch(self->call, mark);
  return partition;
}

// NOLINTBEGIN(misc-no-recursion): the depth is the tree's, and every level splits its keys
static void split_leaf(finish_state *self, uint32_t node_index, ch_chain chain);

// Copies a plan's subtree to `node_index` in the file's tree, splitting each leaf that has no tile.
static void copy_subtree(finish_state *self, uint32_t node_index, const ch_node *plan, ch_node node,
                         leaf_job leaves) {
  if (!ch_is_ok(self->call)) return;
  if (node.tile < 0) {
    uint32_t upper = self->node_count + 1;
    self->node_count += 2;
    ch_tile_file_set_node(self->call, &self->output, node_index,
                          (ch_node){node.cut, node.axis, upper, -1});
    copy_subtree(self, upper - 1, plan, plan[node.upper - 1], leaves);
    copy_subtree(self, upper, plan, plan[node.upper], leaves);
  } else if (leaves.tiles[node.tile] >= 0) {
    ch_tile_file_set_node(self->call, &self->output, node_index,
                          ch_make_leaf(node_index, leaves.tiles[node.tile]));
  } else {
    split_leaf(self, node_index, leaves.chains[node.tile]);
  }
}

static void write_partition(finish_state *self, uint32_t node_index,
                            const ch_chain_partition *partition) {
  const cuhash_storage *mark = self->call->scratch;
  leaf_job leaves = write_leaves(self, partition->chains, partition->plan.leaf_count);
  if (ch_is_ok(self->call))
    copy_subtree(self, node_index, partition->plan.nodes, partition->plan.nodes[0], leaves);
  ch_rewind_scratch(self->call, mark);
}

static void split_leaf(finish_state *self, uint32_t node_index, ch_chain chain) {
  ch_chain_partition partition = plan_partition(self, chain);
  ch_partition_chain(self->call, self->writer, chain, &partition, nullptr);
  write_partition(self, node_index, &partition);
  ch_release_storage(partition.memory);
}
// NOLINTEND(misc-no-recursion)

// The first chain's blocks are deallocated at once, so that the tiles can reuse their disk space
// and page cache.
static void partition_appended_keys(finish_state *self) {
  cuhash_tiled_writer *writer = self->writer;
  off_t start = (off_t)writer->partitioned_size, end = (off_t)writer->spill.size;
  if (!writer->partition.memory) writer->partition = plan_partition(self, writer->spilled);
  ch_partition_chain(self->call, writer, writer->spilled, &writer->partition,
                     &self->progress_state);
  if (!ch_is_ok(self->call)) return;
  writer->spilled = (ch_chain){};
  self->retained_size = writer->partitioned_size = writer->spill.size;
  (void)fallocate(writer->spill.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start,
                  end - start);
}

static void write_tiles(finish_state *self) {
  cuhash_tiled_writer *writer = self->writer;
  if (!writer->key_count) {
    ch_report_progress(self->call, &self->progress_state);
    return;
  }
  if (!writer->partition.memory) write_leaves(self, &writer->spilled, 1);
  if (self->output.header.tiles) {
    ch_tile_file_set_node(self->call, &self->output, 0, ch_make_leaf(0, 0));
  } else {
    partition_appended_keys(self);
    write_partition(self, 0, &writer->partition);
  }
}

cuhash_status cuhash_tiled_finish(cuhash_tiled_writer *writer, cuhash_progress *progress,
                                  void *user, cuhash_error *error) {
  ch_call call = ch_begin_writing(writer, error);
  ch_spill_staged(&call, writer);
  if (!ch_is_ok(&call)) return ch_end_call(&call);
  ch_tiled_header header = {.flags = writer->batched ? CH_TILED_BATCHED : 0,
                            .dims = (uint32_t)writer->dims,
                            .rows = writer->row_count};
  finish_state self = {
      &call,
      writer,
      {progress, user, writer->key_count - writer->spilled.count, 0, writer->key_count},
      ch_tile_file_begin(&call, &writer->file, header, &writer->grid),
      .node_count = 1,
      .retained_size = writer->spill.size};
  write_tiles(&self);
  ch_tile_file_end(&call, &self.output);
  if (ch_is_ok(&call)) {
    // Closed first, so that the kernel does not write back its dirty pages.
    ch_writer_discard(&writer->spill);
    ch_writer_commit(&call, &writer->file);
  } else {
    ch_writer_truncate(&writer->spill, self.retained_size);
    if (!ch_writer_truncate(&writer->file, 0)) ch_writer_discard(&writer->file);
  }
  return ch_end_call(&call);
}
