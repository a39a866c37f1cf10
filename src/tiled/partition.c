// Stably partitions a chain into one chain for each leaf of a plan. Each thread partitions a
// segment into its own chains, which are then joined.
#include "kernels/tiled/routes.h"
#include "src/tiled/writer.h"

// Progress is reported between rounds. A segment's last blocks are short, so it should be long.
enum { MIN_ROUND_COUNT = 8, MAX_SEGMENT_LENGTH = 1 << 23 };

typedef struct partition_job {
  cuhash_tiled_writer *writer;
  ch_split_plan plan;
  ch_chain *segments, *chains;
  int64_t capacity;  // of a write buffer, in keys
} partition_job;

typedef struct segment_writer {
  ch_call *call;
  ch_writer *spill;
  ch_keyed_rows *buffers;  // the keys of each leaf that are not yet spilled
  ch_chain *chains;
  int64_t capacity;
} segment_writer;

static void flush_buffer(const segment_writer *self, int32_t leaf) {
  ch_keyed_rows *buffer = self->buffers + leaf;
  if (buffer->count) ch_spill_write(self->call, self->spill, self->chains + leaf, buffer);
  buffer->count = 0;
}

CH_INLINE void scatter_batch(const segment_writer *self, ch_keyed_rows batch,
                             const int32_t *leaf_indices, int dims) {
  ch_keyed_rows *buffers = self->buffers;
  for (int64_t i = 0, capacity = self->capacity; i < batch.count; i++) {
    ch_keyed_rows *buffer = buffers + leaf_indices[i];
    int64_t count = buffer->count++;
    memcpy(buffer->keys + count * dims, batch.keys + i * dims, (size_t)dims * sizeof(int32_t));
    buffer->rows[count] = batch.rows[i];
    // The hardware prefetcher cannot track this many streams.
    int64_t prefetch_index = ch_min(count + 16, capacity - 1);
    __builtin_prefetch(buffer->keys + prefetch_index * dims, 1);
    __builtin_prefetch(buffer->rows + prefetch_index, 1);
    if (count + 1 == capacity) flush_buffer(self, leaf_indices[i]);
  }
}

static ch_keyed_rows *allocate_buffers(ch_call *call, int32_t leaf_count, int64_t capacity,
                                       int dims) {
  ch_keyed_rows *buffers = ch_allocate_scratch(call, leaf_count, sizeof *buffers);
  ch_keyed_rows storage = ch_allocate_keyed_rows(call, leaf_count * capacity, dims);
  for (int64_t leaf = 0; ch_is_ok(call) && leaf < leaf_count; leaf++) {
    int64_t first = leaf * capacity;
    buffers[leaf] =
        (ch_keyed_rows){storage.keys + first * dims, storage.rows + first, .dims = dims};
  }
  return buffers;
}

static void *partition_segment(ch_call *call, const void *argument, int64_t segment_index) {
  const partition_job *job = argument;
  cuhash_tiled_writer *writer = job->writer;
  int32_t leaf_count = job->plan.leaf_count;
  int64_t batch_capacity = writer->limits.keys_per_batch;
  segment_writer self = {call, &writer->spill,
                         allocate_buffers(call, leaf_count, job->capacity, writer->dims),
                         .capacity = job->capacity};
  self.chains = ch_allocate_chains(call, leaf_count);
  ch_keyed_rows batch = ch_allocate_keyed_rows(call, batch_capacity, writer->dims);
  ch_route_keys_job route = {ch_allocate_scratch(call, batch_capacity, sizeof(int32_t)), batch.keys,
                             job->plan.nodes, writer->dims};
  for (ch_chain remaining = job->segments[segment_index]; ch_is_ok(call) && remaining.count;
       batch.count = 0) {
    ch_spill_read(call, &writer->spill, &remaining, &batch, batch_capacity);
    CH_LAUNCH(call, route_keys, route, batch.count);
    if (ch_is_ok(call)) CH_WITH_DIMS(writer->dims, scatter_batch, &self, batch, route.tiles)
  }
  for (int32_t leaf = 0; ch_is_ok(call) && leaf < leaf_count; leaf++) flush_buffer(&self, leaf);
  return self.chains;
}

static void join_segment(ch_call *call, void *argument, int64_t, const void *segment_chains) {
  const partition_job *job = argument;
  for (int32_t leaf = 0; leaf < job->plan.leaf_count; leaf++) {
    ch_join_chains(call, &job->writer->spill, job->chains + leaf,
                   ((const ch_chain *)segment_chains)[leaf]);
  }
}

ch_chain_partition ch_create_partition(ch_call *call, ch_split_plan plan) {
  size_t chain_bytes = (size_t)plan.leaf_count * sizeof(ch_chain);
  size_t node_bytes = (size_t)ch_count_nodes(plan.leaf_count) * sizeof(ch_node);
  cuhash_storage *memory = ch_create_storage(call, call->context, 1, chain_bytes + node_bytes);
  if (!memory) return (ch_chain_partition){};
  plan.nodes = memcpy((char *)memory->data + chain_bytes, plan.nodes, node_bytes);
  return (ch_chain_partition){memory, plan, memset(memory->data, 0, chain_bytes)};
}

void ch_partition_chain(ch_call *call, cuhash_tiled_writer *writer, ch_chain chain,
                        const ch_chain_partition *partition, ch_writer_progress *progress_state) {
  if (!ch_is_ok(call)) return;
  const cuhash_storage *mark = call->scratch;
  const ch_writer_limits *limits = &writer->limits;
  int thread_count = ch_choose_ordered_thread_count(call, chain.count, limits->max_thread_count);
  int64_t length = ch_min(chain.count / thread_count / (progress_state ? MIN_ROUND_COUNT : 1) + 1,
                          MAX_SEGMENT_LENGTH);
  int64_t buffer_bytes = limits->partition_bytes / thread_count / partition->plan.leaf_count;
  size_t chain_bytes = (size_t)partition->plan.leaf_count * sizeof(ch_chain);
  partition_job job = {
      writer, partition->plan, ch_allocate_chains(call, thread_count),
      .capacity = ch_min(buffer_bytes / (4 * writer->dims + 8), limits->keys_per_block)};
  job.chains = ch_allocate_scratch(call, 1, chain_bytes);
  ch_copy_bytes(call, job.chains, partition->chains, chain_bytes, CH_ON_DEVICE);
  while (ch_is_ok(call) && chain.count) {
    int64_t initial_count = chain.count;
    for (int i = 0; i < thread_count; i++) {
      job.segments[i] = ch_split_chain(call, &writer->spill, &chain, length);
    }
    ch_run_ordered_tasks(call, thread_count, 0, thread_count,
                         (ch_ordered_tasks){partition_segment, join_segment, &job});
    if (!progress_state) continue;
    progress_state->partitioned_count += initial_count - chain.count;
    ch_report_progress(call, progress_state);
  }
  ch_copy_bytes(call, partition->chains, job.chains, chain_bytes, CH_ON_DEVICE);
  ch_rewind_scratch(call, mark);
}
