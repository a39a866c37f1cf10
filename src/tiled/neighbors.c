// Neighbour maps. Each offset of each centre is a separate key, which may lie in any tile, so every
// pass generates the keys one chunk at a time.
#include "src/tiled/tiled.h"

enum { CHUNK_BYTES = 4 << 20 };

typedef struct neighbor_work {
  ch_offset_keys_job job;
  int64_t center_count, offset_count;
} neighbor_work;

static void run_on_chunks(ch_call *call, ch_query_tiles_job query, const void *argument) {
  const neighbor_work *work = argument;
  const cuhash_storage *mark = call->scratch;
  ch_offset_keys_job job = work->job;
  int64_t *out = query.pass.out, max_key_count = CHUNK_BYTES / (4 * job.dims);
  // A chunk has all the offsets if they fit, since they access the same bricks.
  int64_t planes_per_chunk =
      ch_min(work->offset_count, ch_max(max_key_count / ch_min(work->center_count, 1024), 1));
  int64_t items_per_chunk = ch_min(work->center_count, max_key_count / planes_per_chunk);
  query.keys = job.keys =
      ch_allocate_scratch(call, planes_per_chunk * items_per_chunk * job.dims, sizeof *job.keys);
  query.is_valid = job.is_valid =
      ch_allocate_scratch(call, planes_per_chunk * items_per_chunk, sizeof *job.is_valid);
  query.pass.out_stride = work->center_count;
  query.pass.key_stride = items_per_chunk;
  for (int64_t first = 0; ch_is_ok(call) && first < work->center_count; first += items_per_chunk) {
    for (int64_t plane = 0; plane < work->offset_count; plane += planes_per_chunk) {
      int64_t count = ch_min(items_per_chunk, work->center_count - first);
      int64_t plane_count = ch_min(planes_per_chunk, work->offset_count - plane);
      query.pass.out = out + plane * work->center_count + first;
      job.pass = query.pass;
      job.centers = work->job.centers + first * job.dims;
      job.offsets = work->job.offsets + plane * job.dims;
      CH_LAUNCH_PLANES(call, offset_keys, job, count, plane_count);
      CH_LAUNCH_PLANES(call, query_tiles, query, count, plane_count);
    }
  }
  ch_rewind_scratch(call, mark);
}

void ch_map_tiled_neighbors(ch_call *call, void *tiled, const cuhash_array *keys,
                            const ch_stencil *stencil, const cuhash_array *map, int base) {
  if (!cuhash_elements(map)) return;
  cuhash_array offsets = ch_list_offsets(call, stencil);
  neighbor_work work = {
      {.centers = keys->data, .dims = stencil->dims, .transpose = stencil->transposed},
      ch_get_row_count(keys),
      stencil->count};
  work.job.offsets = ch_prepare_operand(call, &offsets, "offsets").data;
  work.job.strides =
      ch_upload_bytes(call, stencil->stride, (size_t)stencil->dims * sizeof(int32_t));
  ch_run_passes(call, tiled, map, base, run_on_chunks, &work);
}
