// The sizes at which builds and queries change path.
#pragma once

#include "kernels/cuda/tuning.cuh"

namespace ch {

// Up to this many keys, tiles and regions are small, so that every multiprocessor gets one.
const int64_t kMaxSmallBuildKeys = CH_THRESHOLD(262144, 4096);

// Above this key count, the cardinality estimate is worth a synchronisation.
const int64_t kEstimateThreshold = CH_THRESHOLD(300000, 3000);

// Above this key count, one sort would leave too few records per run, so keys are split into
// buckets first.
const int64_t kSplitThreshold = CH_THRESHOLD(2000000, 20000);

// Regions in each bucket of a split, unless that would make too many buckets.
const int64_t kRegionsPerBucket = CH_THRESHOLD(128, 8);

// The max rows of a region that are gathered in shared memory.
const double kMaxSharedRows = CH_THRESHOLD(4096, 1000);

// Up to this query count, slicing saves less than its launches and synchronisation cost.
const int64_t kSliceThreshold = CH_THRESHOLD(4000000, 5000);

}  // namespace ch
