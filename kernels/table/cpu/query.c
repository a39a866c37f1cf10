// CPU queries. Batches move through five stages, and each stage prefetches what the next one reads.
#include "kernels/table/cpu/encode.h"

enum { QUERIES_PER_THREAD = 16384, CHUNK_SIZE = 8192, STAGE_COUNT = 5 };

typedef struct batch {
  ch_probes probes;
  ch_cells cells;
  int64_t first;
} batch;

static void init_probes(batch *self, const ch_query_job *job) {
  int64_t dims = job->view.codec.dims;
  const int32_t *coords = job->coords + self->first * dims;
  if (job->count > CHUNK_SIZE) {
    ch_prefetch_bytes(coords + CH_BATCH_SIZE * dims, CH_BATCH_SIZE * (size_t)dims * sizeof *coords);
    ch_prefetch_bytes(job->out + self->first, CH_BATCH_SIZE * sizeof *job->out);
  }
  ch_init_key_probes(&self->probes, &job->view, coords, self->probes.count);
}

static void locate_cells(batch *self, const ch_layout *layout) {
  ch_finish_probes(&self->probes, layout);
  ch_locate_probed_cells(&self->cells, &self->probes, layout);
}

static void write_rows(batch *self, const ch_query_job *job) {
  const ch_view *view = &job->view;
  int32_t *out = job->out + self->first;
  ch_fetch_rows(out, &self->cells, self->probes.count, view->layout.rows,
                view->codec.wide ? 0 : job->base);
  if (view->codec.wide) {
    ch_prefetch_entries(view->coords, (size_t)view->codec.dims * sizeof(int32_t), out,
                        self->probes.count);
  }
}

// NOLINTBEGIN(clang-analyzer-core.*): it cannot see what vector stores write
CH_INLINE void verify_keys(const batch *self, const ch_query_job *job, ch_key_format format) {
  const ch_view view = job->view;
  const int32_t *coords = job->coords + self->first * format.dims;
  int32_t *out = job->out + self->first;
  uint32_t hits[CH_BATCH_SIZE + CH_SIMD_PADDING];
  int count = ch_list_hits(hits, out, self->probes.count);
  for (int i = 0; i < count; i++) {
    out[hits[i]] =
        ch_verify_key(&view, format, coords + (int64_t)hits[i] * format.dims, out[hits[i]]);
  }
  for (int lane = 0, lane_count = self->probes.count, base = job->base; lane < lane_count; lane++)
    out[lane] += base;
}
// NOLINTEND(clang-analyzer-core.*)

static void query_range(const void *argument, int64_t begin, int64_t end, int) {
  const ch_query_job *job = argument;
  const ch_codec *codec = &job->view.codec;
  batch ring[STAGE_COUNT], *stages[STAGE_COUNT];
  for (int stage = 0; stage < STAGE_COUNT; stage++)
    (stages[stage] = ring + stage)->probes.count = 0;
  for (int64_t first = begin; first < end + (STAGE_COUNT - 1) * CH_BATCH_SIZE;
       first += CH_BATCH_SIZE) {
    batch *new_batch = stages[STAGE_COUNT - 1];
    for (int stage = STAGE_COUNT - 1; stage > 0; stage--) stages[stage] = stages[stage - 1];
    stages[0] = new_batch;
    new_batch->first = first;
    new_batch->probes.count = (int)ch_max(ch_min(end - first, CH_BATCH_SIZE), 0);
    if (stages[0]->probes.count) init_probes(stages[0], job);
    if (stages[4]->probes.count && codec->wide)
      CH_WITH_KEY_FORMAT(codec, verify_keys, stages[4], job)
    if (stages[3]->probes.count) write_rows(stages[3], job);
    if (stages[2]->probes.count) locate_cells(stages[2], &job->view.layout);
    if (stages[1]->probes.count)
      ch_start_probes(&stages[1]->probes, &job->view.layout, &stages[0]->probes);
  }
}

CH_DEFINE_KERNEL(ch_query_layout, const ch_query_job *job) {
  int thread_count = ch_choose_thread_count(call, job->count, QUERIES_PER_THREAD);
  ch_parallel_for(call, thread_count, job->count,
                  ch_max(CHUNK_SIZE, job->count / thread_count / 256 / CHUNK_SIZE * CHUNK_SIZE),
                  query_range, job);
}
