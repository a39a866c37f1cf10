// Lists the distinct cells along segments, a chunk of spans at a time.
#include "kernels/geometry/traverse.h"
#include "src/geometry/geometry.h"

// A span has at most about 3 * CH_SPAN_LENGTH cells, or 5 KB.
enum { CHUNK_SPANS_PER_THREAD = 1024, GPU_CHUNK_SPANS = 32768 };

// The cells so far. The first `distinct_count` are distinct.
typedef struct cell_list {
  cuhash_storage *storage;
  int64_t count, distinct_count;
  int dims;
} cell_list;

// Returns each segment's first span, and then the total, which is also stored in `span_count`.
static const int64_t *count_spans(ch_call *call, const ch_segments *segments, int64_t *span_count) {
  ch_count_spans_job job = {.segments = *segments};
  job.span_counts = ch_allocate_scratch(call, segments->count + 1, sizeof(int64_t));
  job.error_index = ch_create_error_index(call);
  job.inverted_max_length = ch_create_error_index(call);
  CH_LAUNCH_RAYS(call, count_spans, job, segments->count);
  int64_t error_index = ch_read_error_index(call, job.error_index);
  ch_require(call, error_index < 0,
             "origins, ends: segment %" PRId64 " has an endpoint in a cell beyond int32",
             error_index + 1);
  uint64_t inverted_max_length = UINT64_MAX;
  ch_copy_bytes(call, &inverted_max_length, job.inverted_max_length, sizeof(uint64_t), CH_DOWNLOAD);
  // A segment's cells are distinct, so the longest one bounds the result from below.
  ch_check_result_size(call, (double)~inverted_max_length, segments->grid.dims);
  *span_count = ch_scan_counts(call, job.span_counts, segments->count);
  return job.span_counts;
}

// The cells of the job's spans, in order and with duplicates.
static cuhash_array walk_chunk(ch_call *call, ch_walk_spans_job job) {
  int dims = job.spans.segments.grid.dims;
  ch_count_steps_job count = {ch_allocate_scratch(call, job.spans.count + 1, sizeof(int64_t)),
                              job.spans};
  CH_LAUNCH_RAYS(call, count_steps, count, job.spans.count);
  int64_t capacity = ch_scan_counts(call, count.step_counts, job.spans.count);
  job.cell_offsets = count.step_counts;
  cuhash_array candidates =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, capacity, dims));
  job.cells = candidates.data;
  job.marks = ch_allocate_marks(call, capacity);
  CH_DISPATCH(call, ch_walk_spans, &job);
  ch_selection marked = ch_select_marked(call, job.marks, capacity);
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I32, marked.count));
  cuhash_array cells =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, marked.count, dims));
  ch_list_members(call, &rows, &marked, 0);
  ch_gather_rows(call, &cells, &candidates, &rows, 0);
  return cells;
}

static cuhash_array list_distinct_cells(ch_call *call, const cell_list *list) {
  cuhash_array cells = ch_make_matrix_shape(CUHASH_I32, list->count, list->dims);
  if (!ch_is_ok(call) || !list->count) return ch_allocate_temporary(call, cells);
  cells.data = list->storage->data;
  cells.device = call->context->device;
  return ch_list_distinct_keys(call, &cells);
}

// Removing duplicates only once the list has doubled keeps the total time linear.
static void append_cells(ch_call *call, cell_list *list, const cuhash_array *cells) {
  enum { MIN_UNCHECKED_CELLS = 1 << 20 };
  int64_t count = list->count + ch_get_row_count(cells);
  if (list->count > 2 * list->distinct_count + MIN_UNCHECKED_CELLS || count > CUHASH_MAX_ROWS) {
    cuhash_array distinct = list_distinct_cells(call, list);
    list->count = 0;
    ch_append_keys(call, &list->storage, &list->count, &distinct);
    list->distinct_count = list->count;
  }
  ch_require(call, list->count + ch_get_row_count(cells) <= CUHASH_MAX_ROWS,
             "ends: the segments pass through more than %d cells", CUHASH_MAX_ROWS);
  ch_append_keys(call, &list->storage, &list->count, cells);
}

static void allocate_caches(ch_call *call, ch_walk_spans_job *job, int64_t span_count) {
  enum { MIN_CACHE_BITS = 4, MAX_CACHE_BITS = 16 };
  if (!ch_is_ok(call) || call->context->device != CUHASH_CPU) return;
  job->thread_count = ch_choose_thread_count(call, span_count, CHUNK_SPANS_PER_THREAD);
  job->cache_bits = MIN_CACHE_BITS;
  while (job->cache_bits < MAX_CACHE_BITS && span_count / job->thread_count >> job->cache_bits)
    job->cache_bits++;
  int64_t block_count = (int64_t)job->thread_count << job->cache_bits;
  job->caches = ch_allocate_scratch(call, block_count, sizeof *job->caches);
  ch_fill_bytes(call, job->caches, 0, (size_t)block_count * sizeof *job->caches);
}

static void walk_segments(ch_call *call, cell_list *list, const ch_segments *segments) {
  int64_t span_count = 0;
  ch_walk_spans_job job = {.spans = {*segments, count_spans(call, segments, &span_count)}};
  allocate_caches(call, &job, span_count);
  int64_t chunk_size = job.caches ? job.thread_count * CHUNK_SPANS_PER_THREAD : GPU_CHUNK_SPANS;
  const cuhash_storage *mark = call->scratch;
  for (; ch_is_ok(call) && job.spans.first < span_count; job.spans.first += chunk_size) {
    job.spans.count = ch_min(chunk_size, span_count - job.spans.first);
    cuhash_array cells = walk_chunk(call, job);
    append_cells(call, list, &cells);
    ch_rewind_scratch(call, mark);
  }
}

cuhash_status cuhash_traverse_rays(cuhash_context *context, const cuhash_array *origins,
                                   const cuhash_array *ends, const cuhash_grid *grid,
                                   cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_ray_arguments rays = ch_prepare_rays(&call, origins, ends, "ends");
  cell_list list = {.dims = rays.dims};
  if (ch_check_grid(&call, grid, rays.dims) && rays.count) {
    ch_segments segments = {rays.origins, rays.targets, rays.count,
                            ch_make_ray_grid(*grid, rays.dims)};
    walk_segments(&call, &list, &segments);
  }
  cuhash_array cells = list_distinct_cells(&call, &list);
  ch_publish_result(&call, out, &cells);
  ch_release_storage(list.storage);
  return ch_end_call(&call);
}
