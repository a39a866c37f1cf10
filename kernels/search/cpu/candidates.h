// A query's candidate neighbours, which vector comparisons collect and sort without branches.
#ifndef CUHASH_KERNELS_SEARCH_CPU_CANDIDATES_H
#define CUHASH_KERNELS_SEARCH_CPU_CANDIDATES_H

#include "kernels/search/cpu/packet.h"

enum {
  MAX_CANDIDATES = 600,
  CANDIDATE_CAPACITY = MAX_CANDIDATES + LEAF_SIZE + LANE_COUNT,
  MAX_TRIM_STEPS = 4
};

typedef struct candidate_list {
  ch_real squares[CANDIDATE_CAPACITY];
  uint32_t rows[CANDIDATE_CAPACITY];
} candidate_list;

// Appends the lanes that are at most `bound` to a list of `count` entries, and returns its new
// count.
CH_INLINE uint32_t append_candidates(candidate_list *list, uint32_t count, real_vector squares,
                                     const uint32_t *rows, ch_real bound) {
  uint32_t hits = get_lane_bits(squares <= bound);
  compress_reals(list->squares + count, squares, hits);
  compress_rows(list->rows + count, rows, hits);
  return count + (uint32_t)ch_popcount(hits);
}

// Ranking takes quadratic time, so this first lowers `bound` until few more than k candidates
// remain. Returns their count.
CH_INLINE uint32_t trim_candidates(candidate_list *list, uint32_t count, uint32_t k,
                                   ch_real *bound) {
  uint32_t target = (k + k / 8 + 4 + 7) / 8 * 8, low_count = 0;
  ch_real low = 0;
  for (int step = 0; step < MAX_TRIM_STEPS && count > target; step++) {
    *(real_vector *)(list->squares + count) = broadcast_real(NAN);
    ch_real fraction =
        ((ch_real)(k + target) / 2 - (ch_real)low_count) / (ch_real)(count - low_count);
    ch_real trial = low + (*bound - low) * fraction;
    uint32_t trial_count = 0;
    for (uint32_t first = 0; first < count; first += LANE_COUNT) {
      trial_count += (uint32_t)ch_popcount(
          get_lane_bits(*(const real_vector *)(list->squares + first) <= trial));
    }
    if (trial_count < k) {
      low = trial;
      low_count = trial_count;
      continue;
    }
    for (uint32_t first = 0, kept_count = 0; first < count; first += LANE_COUNT) {
      kept_count =
          append_candidates(list, kept_count, *(const real_vector *)(list->squares + first),
                            list->rows + first, trial);
    }
    count = trial_count;
    *bound = trial;
  }
  return count;
}

// Writes `list` to `sorted` in the order of ch_precedes. The bits of distances are ordered as
// integers, and a lower row counts as one less.
static void sort_candidates(candidate_list *restrict sorted, candidate_list *restrict list,
                            uint32_t count) {
  real_bits keys[CANDIDATE_CAPACITY], rows[CANDIDATE_CAPACITY], ranks[CANDIDATE_CAPACITY];
  for (uint32_t first = 0; first < count; first += LANE_COUNT) {
    integer_vector is_used = get_lane_indices() < (real_bits)(count - first);
    *(real_vector *)(keys + first) =
        compute_roots((real_vector)(*(const integer_vector *)(list->squares + first) & is_used));
    *(integer_vector *)(rows + first) =
        __builtin_convertvector(*(const i32_vector *)(list->rows + first), integer_vector);
  }
  for (uint32_t first = 0; first < count; first += LANE_COUNT) {
    integer_vector own_keys = *(const integer_vector *)(keys + first),
                   own_rows = *(const integer_vector *)(rows + first), own_ranks = {};
    CH_UNROLL for (uint32_t i = 0; i < count; i++) {
      own_ranks -= own_keys - (own_rows > rows[i]) > keys[i];
    }
    *(integer_vector *)(ranks + first) = own_ranks;
  }
  for (uint32_t i = 0; i < count; i++) {
    sorted->squares[ranks[i]] = list->squares[i];
    sorted->rows[ranks[i]] = list->rows[i];
  }
}

// Writes a query's k results.
static void publish_candidates(const ch_nearest_job *job, candidate_list *list, uint32_t count,
                               ch_neighbor_list output) {
  candidate_list sorted;
  sort_candidates(&sorted, list, count);
  ch_real *restrict distances = output.distances;
  uint32_t *restrict rows = output.rows, base = (uint32_t)job->base;
  for (int64_t i = 0, end = ch_min(count, job->k); i < end; i++) {
    distances[i] = CH_SQRT(sorted.squares[i]);
    rows[i] = sorted.rows[i] + base;
  }
  for (int64_t i = count; i < job->k; i++)
    ch_publish_neighbor(output, i, ch_make_missing_neighbor(job), job->base);
}

#endif
