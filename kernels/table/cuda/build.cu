// The steps of a build: group the keys by region, size the regions, and fill them.
#include "kernels/table/cuda/fill.cuh"

namespace ch {
namespace {

constexpr uint32_t kMaxBuckets = kMaxDigits / 2, kSmallItemsPerThread = 2;

// Shared memory per key of a large region. Large regions have longer runs and less variance.
constexpr size_t kSharedBytesPerKey = 56;

class Builder {
 public:
  Builder(ch_call *call, ch_build_job *job) : call_(call), job_(job), readback_(call) {
    Device &device = get_device_state(call->context);
    if (!device.are_counters_zero)
      ch_fill_bytes(call, device.d_counters, 0, sizeof(DeviceCounters));
    device.are_counters_zero = false;
    input_ = {job->coords, job->input_rows,   job->count,
              job->codec,  device.d_counters, job->measures_box};
    if (job->points) input_.points = *job->points;
    if (job->count > kEstimateThreshold) {
      input_.sample_limit = (uint32_t)ch_min(((int64_t)kSampleRows << 32) / job->count, UINT32_MAX);
    }
    bool is_large = job->count > kMaxSmallBuildKeys &&
                    device.shared_bytes >= kMaxRegionKeys * kSharedBytesPerKey;
    keys_per_region_ = is_large ? kMaxRegionKeys : kMaxRegionKeys / 2;
    region_count_ = count_blocks(job->count, keys_per_region_);
    job->box = ch_make_empty_box();
    job->status = CH_BUILT;
  }

  void run() {
    bool should_split = job_->count > kSplitThreshold;
    if (should_split) {
      split_uniformly();
    } else if (job_->count > kMaxSmallBuildKeys) {
      group_keys<kItemsPerThread>();
    } else {
      group_keys<kSmallItemsPerThread>();
    }
    auto count = (double)job_->count;
    CardinalityEstimate estimate = {count, count, count};
    if (input_.sample_limit) {
      launch(call_, estimate_cardinality_kernel, {kEstimateBlocks, kEstimateThreads},
             readback_.expect_words(kBuildWordCount));
      if (!wait_for_counters()) return;
      estimate = estimate_cardinality(readback_, input_.sample_limit);
      if (should_split && readback_[kOverflowWord]) split_exactly();
    }
    if (should_split) {
      launch(call_, group_records_kernel,
             {source_.tile_count, kSortThreads, sizeof(SortStorage<kItemsPerThread>)},
             source_.buckets, source_.records);
    }
    fill_regions(estimate);
  }

 private:
  template <uint32_t Items>
  void group_keys() {
    source_.tile_count = count_blocks(job_->count, TileSorter<Items>::kSize);
    source_.records.runs = allocate_runs(call_, source_.tile_count, TileSorter<Items>::kSize,
                                         region_count_, &source_.records.row);
    launch(call_,
           job_->points ? group_keys_kernel<kFromPoints, Items>
                        : CH_KERNEL_FOR_DIMS(job_->codec.dims, group_keys_kernel, Items),
           {source_.tile_count, kSortThreads, sizeof(SortStorage<Items>)}, input_, source_.records);
  }

  // Hashes distribute nearly all inputs so uniformly that bucket sizes need no counting pass.
  void split_uniformly() {
    auto regions_per_bucket =
        (uint32_t)ch_max(kRegionsPerBucket, count_blocks(region_count_, kMaxBuckets));
    uint32_t count = count_blocks(region_count_, regions_per_bucket);
    regions_per_bucket = count_blocks(region_count_, count);
    uint32_t tiles_per_bucket =
        count_blocks(job_->count + job_->count / 8, (int64_t)count * kTileSize) + 1;
    region_count_ = count * regions_per_bucket;
    source_.tile_count = count * tiles_per_bucket;
    source_.records.runs = allocate_runs(call_, source_.tile_count, kTileSize, regions_per_bucket,
                                         &source_.records.row);
    split(count, tiles_per_bucket, nullptr);
  }

  void split_exactly() {
    input_.measures_box = false;
    input_.sample_limit = 0;
    split(source_.buckets.count, 0, source_.buckets.size);
  }

  void split(uint32_t count, uint32_t tiles_per_bucket, const uint32_t *sizes) {
    size_t word_count = 2 * (size_t)count + 1;
    auto *plan = (uint32_t *)ch_allocate_scratch(
        call_, 1, word_count * sizeof(uint32_t) + source_.tile_count * sizeof(uint16_t));
    if (!plan) return;
    source_.buckets = {count, plan, plan + count, (uint16_t *)(plan + word_count)};
    launch(call_, assign_tiles_kernel, {count, kSortThreads}, source_.buckets, tiles_per_bucket,
           sizes);
    launch(
        call_,
        job_->points ? split_kernel<kFromPoints, kItemsPerThread>
                     : CH_KERNEL_FOR_DIMS(job_->codec.dims, split_kernel, kItemsPerThread),
        {count_blocks(job_->count, kTileSize), kSortThreads, sizeof(SortStorage<kItemsPerThread>)},
        input_, source_.buckets, source_.records);
  }

  // Waits for the kernel's counters, and returns whether the build can continue.
  bool wait_for_counters() {
    if (!readback_.wait()) return false;
    get_device_state(call_->context).are_counters_zero = true;
    job_->box = ch_merge_boxes(job_->box, read_box(readback_));
    if (job_->measures_box && !ch_is_box_encodable(&job_->box, &job_->codec))
      job_->status = CH_BOX_TOO_LARGE;
    return job_->status == CH_BUILT;
  }

  // `row_list_size` is the mean per region. The margin assumes bricks of up to 32 rows.
  RegionCapacity choose_capacity(double row_list_size) const {
    RegionCapacity capacity = {
        64, (uint32_t)fmin(row_list_size + 4 * sqrt(32 * row_list_size), kMaxSharedRows) / 4 * 4};
    while (capacity.entry_count < job_->layout.slots_per_region * 3 / 2 &&
           capacity.entry_count < 2 * keys_per_region_) {
      capacity.entry_count *= 2;
    }
    return capacity;
  }

  void fill_regions(CardinalityEstimate estimate) {
    auto get_region_mean = [&](double total) {
      return fmin(total, (double)job_->count) / region_count_;
    };
    ch_size_regions(job_, region_count_, get_region_mean(estimate.brick_count),
                    get_region_mean(estimate.key_count));
    if (!ch_allocate_layout(call_, job_, estimate.row_list_size)) return;
    uint32_t run_count = source_.tile_count / (uint32_t)ch_max(source_.buckets.count, 1);
    while (run_count << (source_.log2_threads_per_run + 1) <= kFillThreads)
      source_.log2_threads_per_run++;
    FillParams params = {source_, job_->layout,
                         choose_capacity(get_region_mean(estimate.row_list_size)),
                         (uint32_t)job_->row_capacity, readback_.expect_words(kBuildWordCount)};
    size_t shared_bytes =
        kBatchSize * sizeof(uint32_t) + get_region_shared_bytes(params.layout, params.capacity);
    launch(call_, fill_kernel, {region_count_, kFillThreads, shared_bytes}, params);
    if (!wait_for_counters()) return;
    job_->brick_count = readback_[kBrickCountWord];
    job_->row_list_size = readback_[kRowListSizeWord];
    job_->key_count = job_->row_list_size + readback_[kSingleCellCountWord];
    if (job_->row_list_size > job_->row_capacity) job_->status = CH_ROW_LIST_OVERFLOW;
    if (readback_[kOverflowWord]) job_->status = CH_REGION_OVERFLOW;
  }

  ch_call *call_;
  ch_build_job *job_;
  Readback readback_;
  BuildInput input_ = {};
  RecordSource source_ = {};
  uint32_t keys_per_region_, region_count_;
};

}  // namespace

CH_DEFINE_KERNEL(ch_build_layout, ch_build_job *job) {
  job->layout = {};
  Builder(call, job).run();
}

}  // namespace ch
