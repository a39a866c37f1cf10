// Encodes keys, and reads the codes back by region.
#include "kernels/cpu/shared_bounds.h"
#include "kernels/table/cpu/build.h"
#include "kernels/table/cpu/encode.h"

// Filtering one region's codes from all codes costs about an eighth of sorting them.
enum { MAX_FILTERED_KEYS = 1500000, MAX_FILTER_THREADS = 8, FILTERED_TILE_SIZE = 2048 };
enum {
  SORTED_REGION_KEYS = 32768,
  MAX_REGIONS = 2048,
  MAX_SORTED_TILE_SIZE = 65536,
  REGIONS_PER_THREAD = 4
};

CH_INLINE uint32_t get_region(uint32_t high, uint32_t region_count) {
  return ch_get_region((uint64_t)high << 32, region_count);
}

typedef struct partition_task {
  ch_partition partition;
  uint32_t *scratch;  // one tile of codes per worker, if tiles are sorted
  ch_box *box;
} partition_task;

static void merge_shared_box(ch_box *shared, ch_box *local, int dims) {
  ch_merge_shared_bounds(shared->low, shared->high, local->low, local->high, dims);
}

static void sort_tile(const ch_partition *partition, const uint32_t *restrict low,
                      const uint32_t *restrict high, int64_t tile, int64_t count) {
  const int32_t *input_rows = partition->job->input_rows;
  ch_record *restrict records = partition->records;
  int64_t first = tile * partition->tile_size;
  uint32_t cursor[MAX_REGIONS], region_count = partition->region_count, next = (uint32_t)first;
  memset(cursor, 0, region_count * sizeof *cursor);
  for (int64_t i = 0; i < count; i++) {
    // The scatter below writes in an order that the hardware prefetcher cannot predict.
    if (i % 4 == 0) __builtin_prefetch(records + first + i, 1, 2);
    cursor[get_region(high[i], region_count)]++;
  }
  for (uint32_t region = 0; region < region_count; region++) {
    uint32_t size = cursor[region];
    partition->starts[region * partition->tile_count + tile] = cursor[region] = next;
    next += size;
  }
  partition->starts[region_count * partition->tile_count + tile] = next;
  for (int64_t i = 0; i < count; i++) {
    records[cursor[get_region(high[i], region_count)]++] =
        (ch_record){low[i], high[i], (uint32_t)(input_rows ? input_rows[first + i] : first + i)};
  }
}

// Stops once the box is too large.
static void partition_tiles(const void *argument, int64_t begin, int64_t end, int worker) {
  const partition_task *task = argument;
  const ch_partition *partition = &task->partition;
  const ch_build_job *job = partition->job;
  int64_t size = partition->tile_size;
  ch_box box = ch_make_empty_box();
  if (job->measures_box) merge_shared_box(task->box, &box, job->codec.dims);
  for (int64_t tile = begin;
       tile < end && (!job->measures_box || ch_is_box_encodable(&box, &job->codec)); tile++) {
    int64_t first = tile * size, count = ch_min(size, job->count - first);
    uint32_t *low = partition->records ? task->scratch + 2 * size * worker : partition->low + first;
    uint32_t *high = partition->records ? low + size : partition->high + first;
    for (int64_t i = 0; i < count; i += CH_BATCH_SIZE) {
      ch_encode_batch(low + i, high + i, nullptr, &box, &job->codec,
                      job->coords + (first + i) * job->codec.dims,
                      (int)ch_min(CH_BATCH_SIZE, count - i));
    }
    if (partition->records) sort_tile(partition, low, high, tile, count);
  }
  if (job->measures_box) merge_shared_box(task->box, &box, job->codec.dims);
}

static ch_partition plan_partition(ch_call *call, const ch_build_job *job,
                                   ch_stack_scratch *stack_scratch, int thread_count) {
  ch_partition self = {.job = job, .tile_size = FILTERED_TILE_SIZE};
  if (job->count <= MAX_FILTERED_KEYS && thread_count <= MAX_FILTER_THREADS) {
    int64_t length = ch_ceil_div(job->count, CH_SIMD_PADDING) * CH_SIMD_PADDING + CH_SIMD_PADDING;
    self.region_count = 1;
    self.tile_count = ch_ceil_div(job->count, self.tile_size);
    self.low = ch_get_scratch_words(call, stack_scratch, 2 * length);
    self.high = self.low ? self.low + length : NULL;
    return self;
  }
  int64_t region_count = ch_max(ch_ceil_div(job->count, SORTED_REGION_KEYS),
                                (int64_t)thread_count * REGIONS_PER_THREAD);
  self.region_count = (uint32_t)ch_min(region_count, MAX_REGIONS);
  // The smallest tile that gives each region a run of about 128 records.
  self.tile_size = ch_min(region_count * 128, MAX_SORTED_TILE_SIZE);
  self.tile_count = ch_ceil_div(job->count, self.tile_size);
  self.records = ch_allocate_scratch(call, job->count, sizeof *self.records);
  self.starts =
      ch_allocate_scratch(call, (self.region_count + 1) * self.tile_count, sizeof *self.starts);
  return self;
}

ch_partition ch_partition_keys(ch_call *call, ch_build_job *job, ch_stack_scratch *stack_scratch,
                               int thread_count) {
  partition_task task = {plan_partition(call, job, stack_scratch, thread_count), NULL, &job->box};
  const ch_partition *partition = &task.partition;
  const cuhash_storage *mark = call->scratch;
  if (partition->records)
    task.scratch =
        ch_allocate_scratch(call, 2 * partition->tile_size * thread_count, sizeof *task.scratch);
  job->box = ch_make_empty_box();
  if (ch_is_ok(call)) {
    ch_parallel_for(call, thread_count, partition->tile_count,
                    partition->records ? 1 : ch_ceil_div(partition->tile_count, thread_count),
                    partition_tiles, &task);
  }
  ch_rewind_scratch(call, mark);
  return task.partition;
}

// Advances by up to `max_count` unsorted codes. Returns their count, and stores the first one's
// position in `first`.
static int advance_reader(ch_region_reader *self, int max_count, uint32_t *first) {
  const ch_partition *partition = self->partition;
  int64_t position = self->tile * partition->tile_size + self->offset;
  int64_t end = ch_min(self->end_tile * partition->tile_size, partition->job->count);
  int count = (int)ch_min(max_count, end - position);
  *first = (uint32_t)position;
  self->offset += count;
  return count;
}

static int read_all_codes(ch_region_reader *self) {
  uint32_t first = 0;
  int count = advance_reader(self, 2 * CH_READ_SIZE, &first);
  self->low = self->partition->low + first;
  self->high = self->partition->high + first;
  for (int i = 0; i < count; i++) self->rows[i] = first + (uint32_t)i;
  return count;
}

// Returns the min high half of a code in `region`.
static uint64_t get_region_min(uint64_t region, uint64_t region_count) {
  return ((region << 32) + region_count - 1) / region_count;
}

static int filter_codes(ch_region_reader *self) {
  const uint32_t *low = self->partition->low, *high = self->partition->high;
  uint32_t region_min = (uint32_t)get_region_min(self->region, self->region_count), next = 0;
  uint32_t span = (uint32_t)(get_region_min(self->region + 1, self->region_count) - region_min);
  int64_t count = 0;
  for (int scan_count;
       count < CH_READ_SIZE && (scan_count = advance_reader(self, CH_READ_SIZE, &next));) {
    for (int64_t i = next, end = i + scan_count; i < end; i += CH_SIMD_LANE_COUNT) {
      ch_simd_vector highs = ch_simd_load(high + i);
      ch_lane_mask in_region =
          ch_simd_test_less(ch_make_prefix_mask(end - i), highs - region_min, span);
      if (CH_SIMD_LANE_COUNT == 4 && !ch_get_mask_bits(in_region)) continue;  // compressing is slow
      ch_simd_compress_store(self->copied_low + count, in_region, ch_simd_load(low + i));
      ch_simd_compress_store(self->copied_high + count, in_region, highs);
      ch_simd_compress_store(self->rows + count, in_region, ch_simd_iota((uint32_t)i));
      count += ch_count_mask_lanes(in_region);
    }
  }
  return (int)count;
}

static const ch_record *get_run_start(const ch_partition *partition, int64_t region, int64_t tile) {
  return partition->records + partition->starts[region * partition->tile_count + tile];
}

static void prefetch_run(const ch_partition *partition, int64_t region, int64_t tile) {
  const char *start = (const char *)get_run_start(partition, region, tile);
  int64_t bytes = (const char *)get_run_start(partition, region + 1, tile) - start;
  ch_prefetch_bytes(start, (size_t)ch_min(bytes + 63, 2048));
}

static int copy_runs(ch_region_reader *restrict self) {
  enum { PREFETCH_RUNS = 4 };
  const ch_partition *partition = self->partition;
  int count = 0;
  while (count < CH_READ_SIZE && self->tile < self->end_tile) {
    const ch_record *restrict next =
        get_run_start(partition, self->region, self->tile) + self->offset;
    int64_t remaining = get_run_start(partition, self->region + 1, self->tile) - next;
    int copy_count = (int)ch_min(remaining, CH_READ_SIZE);
    for (int i = 0; i < copy_count; i++) {
      self->copied_low[count + i] = next[i].low;
      self->copied_high[count + i] = next[i].high;
      self->rows[count + i] = next[i].row;
    }
    count += copy_count;
    self->offset += copy_count;
    if (copy_count < remaining) continue;
    self->offset = 0;
    if (++self->tile + PREFETCH_RUNS < self->end_tile) {
      prefetch_run(partition, self->region, self->tile + PREFETCH_RUNS);
    }
  }
  return count;
}

int ch_read_region(ch_region_reader *reader) {
  if (reader->partition->records) return copy_runs(reader);
  int count = reader->region_count == 1 ? read_all_codes(reader) : filter_codes(reader);
  const int32_t *input_rows = reader->partition->job->input_rows;
  for (int i = 0; input_rows && i < count; i++)
    reader->rows[i] = (uint32_t)input_rows[reader->rows[i]];
  return count;
}
