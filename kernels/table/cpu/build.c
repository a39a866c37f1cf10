// The CPU build's steps, and the cardinality estimate that sizes the table.
#include "kernels/table/cpu/build.h"

enum {
  KEYS_PER_THREAD = 32768,
  MAX_UNSAMPLED_KEYS = 4096,
  MIN_SAMPLE_SIZE = 4096,
  MAX_SAMPLE_SIZE = 65536
};

// Small tables get a lower load factor: they still fit in cache, and have far fewer collisions.
enum { SMALL_TABLE_KEYS = 500000, SMALL_TABLE_SLOTS = 49152 };

// Each thread has `bin_count` bins for bricks, followed by `bin_count` bins for keys.
typedef struct sample_task {
  const ch_partition *partition;
  uint8_t *bins;
  int64_t bin_count, range_count, sampled_range_count;  // the first hash ranges are sampled
} sample_task;

static void mark_bins(const void *argument, int64_t begin, int64_t end, int worker) {
  const sample_task *self = argument;
  uint32_t bin_count = (uint32_t)self->bin_count;
  uint8_t *restrict brick_bins = self->bins + 2 * self->bin_count * worker;
  uint8_t *restrict key_bins = brick_bins + bin_count;
  ch_region_reader reader;
  for (int64_t range = 0; range < self->sampled_range_count; range++) {
    ch_init_region_reader(&reader, self->partition, range, self->range_count);
    reader.tile = begin;
    reader.end_tile = end;
    for (int read_count; (read_count = ch_read_region(&reader));) {
      for (int i = 0; i < read_count; i++) {
        brick_bins[ch_get_home(reader.low[i], bin_count)] = 1;
        key_bins[ch_scale_to_range(reader.low[i] * 0x9E3779B1U, bin_count)] = 1;
      }
    }
  }
}

// Linear counting: estimates the number of distinct values from the fraction of empty bins.
static double estimate_distinct_count(uint8_t *bins, int64_t bin_count, int thread_count) {
  for (int worker = 1; worker < thread_count; worker++) {
    for (int64_t i = 0; i < bin_count; i++) bins[i] |= bins[2 * bin_count * worker + i];
  }
  int32_t marked_count = 0;
  for (int64_t i = 0; i < bin_count; i++) marked_count += bins[i];
  return -(double)bin_count * log((double)ch_max(bin_count - marked_count, 1) / (double)bin_count);
}

typedef struct cardinality_estimate {
  double brick_count, key_count;  // means per region
} cardinality_estimate;

// Any hash range is a uniform sample of the bricks, so a small one sizes every region.
static cardinality_estimate estimate_cardinality(ch_call *call, const ch_partition *partition,
                                                 int thread_count) {
  int64_t count = partition->job->count, region_count = partition->region_count;
  double rows_per_region = (double)count / (double)region_count;
  if (count <= MAX_UNSAMPLED_KEYS) return (cardinality_estimate){rows_per_region, rows_per_region};
  int64_t sample_size = ch_min(ch_max(count / 16, MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE);
  int64_t range_count = partition->records ? region_count : count / sample_size;
  int64_t sampled_range_count = ch_ceil_div(sample_size, ch_ceil_div(count, range_count)),
          bin_count = 2 * count / range_count * sampled_range_count;
  const cuhash_storage *mark = call->scratch;
  if (partition->records) thread_count = 1;  // sorted records need no filtering, so this is fast
  sample_task task = {partition, ch_allocate_scratch(call, 2L * thread_count, (size_t)bin_count),
                      bin_count, range_count, sampled_range_count};
  if (!task.bins) return (cardinality_estimate){};
  memset(task.bins, 0, 2 * (size_t)(bin_count * thread_count));
  ch_parallel_for(call, thread_count, partition->tile_count,
                  ch_ceil_div(partition->tile_count, thread_count), mark_bins, &task);
  double scale = (double)range_count / (double)(sampled_range_count * region_count),
         sampled_brick_count = estimate_distinct_count(task.bins, bin_count, thread_count);
  // Adds two standard errors, which matters when the sample has few bricks.
  double safety_factor = 1 + 2 / sqrt(sampled_brick_count + 1);
  cardinality_estimate estimate = {
      fmin((sampled_brick_count + 2) * safety_factor * scale, rows_per_region),
      fmin((estimate_distinct_count(task.bins + bin_count, bin_count, thread_count) + 64) *
               safety_factor * scale,
           rows_per_region)};
  ch_rewind_scratch(call, mark);
  return estimate;
}

// Unsorted codes can be divided among any number of regions, at the cost of one pass over all codes
// per region. Up to MAX_REGIONS reduce a region's slots and lists to about the cache size.
static void choose_region_count(ch_partition *partition, cardinality_estimate *estimate,
                                int thread_count) {
  enum { REGION_BYTES = 8 << 20, MAX_REGIONS = 4 };
  double bytes = 2 * sizeof(ch_slot) * estimate->brick_count +
                 8 * (estimate->key_count - estimate->brick_count);
  int64_t min_region_count = ch_min((int64_t)(bytes / REGION_BYTES) + 1, MAX_REGIONS);
  partition->region_count = (uint32_t)(ch_ceil_div(min_region_count, thread_count) * thread_count);
  estimate->brick_count /= partition->region_count;
  estimate->key_count /= partition->region_count;
}

CH_DEFINE_KERNEL(ch_build_layout, ch_build_job *job) {
  // Threads read each other's codes, so even already running threads can slow a smaller build.
  bool is_parallel = job->count >= 10L * KEYS_PER_THREAD;
  int thread_count = is_parallel ? ch_choose_thread_count(call, job->count, KEYS_PER_THREAD) : 1;
  ch_stack_scratch stack_scratch;
  ch_partition partition = ch_partition_keys(call, job, &stack_scratch, thread_count);
  if (!ch_is_ok(call)) return;
  if (job->measures_box && !ch_is_box_encodable(&job->box, &job->codec)) {
    job->status = CH_BOX_TOO_LARGE;
    return;
  }
  cardinality_estimate estimate = estimate_cardinality(call, &partition, thread_count);
  if (!partition.records) choose_region_count(&partition, &estimate, thread_count);
  double region_count = partition.region_count, brick_count = estimate.brick_count;
  double growth_factor =
      fmin(SMALL_TABLE_SLOTS / (brick_count * region_count * job->slots_per_brick),
           job->count <= MAX_UNSAMPLED_KEYS ? 1.5 : 2);
  if (estimate.key_count * region_count < SMALL_TABLE_KEYS) {
    ch_size_regions(job, partition.region_count, brick_count * fmax(growth_factor, 1), 0);
  } else {
    ch_size_regions(job, partition.region_count, brick_count, estimate.key_count);
  }
  double extra_cell_count =
      (estimate.key_count - brick_count + estimate.key_count / 8) * job->slots_per_brick * 0.55 +
      4096;
  if (ch_allocate_layout(call, job,
                         fmin(estimate.key_count, 2 * extra_cell_count) * region_count)) {
    ch_fill_regions(call, job, &partition, ch_min((int64_t)extra_cell_count, job->count),
                    thread_count);
  }
}
