// Nearest neighbours on the CPU. Consecutive queries have similar kth distances, so a packet
// collects all points within an estimate, and sorts them. A query with too few or too many
// candidates retries with another estimate, and finally traverses nearest first, which is slower
// but needs no estimate.
#ifndef CUHASH_KERNELS_SEARCH_CPU_NEAREST_H
#define CUHASH_KERNELS_SEARCH_CPU_NEAREST_H

#include "kernels/search/cpu/candidates.h"
#include "kernels/search/cpu/nearest_first.h"

// Above MAX_SORTED_K, each query keeps a heap instead of a candidate list.
enum { MAX_SORTED_K = 256, MAX_ATTEMPTS = 4, BASE_VISITS_PER_QUERY = 14 };

// The ratio of an estimate to the previous packet's kth squared distances. With k = 1 those vary
// more, and the bound shrinks during the traversal.
static constexpr ch_real ESTIMATE_MARGIN = 1.6F;
static constexpr ch_real SINGLE_ESTIMATE_MARGIN = 5;
static constexpr ch_real MAX_FIRST_TO_KTH_RATIO = 0.75F;

typedef struct nearest_search {
  query_packet packet;
  const ch_nearest_job *job;
  uint32_t max_count, overflow_mask, counts[PACKET_SIZE];
  int64_t visit_budget;  // the leaf visits that an estimate may still cost the packet
  candidate_list candidates[PACKET_SIZE];
} nearest_search;

CH_INLINE ch_neighbor_list get_output(const nearest_search *search, uint32_t query) {
  return ch_get_neighbor_list(search->job, search->packet.first + query);
}

// Appends a leaf's points within each query's bound to its candidates, and returns the queries that
// then have more than `max_count`. With `is_single`, it first lowers the bound to the nearest
// point, and to the squares that may share its root.
CH_INLINE uint32_t append_leaf(nearest_search *search, uint32_t index, uint32_t query_mask,
                               uint32_t max_count, bool is_single) {
  query_packet *packet = &search->packet;
  leaf_vectors leaf;
  load_leaf(&leaf, packet, index);
  uint32_t overflow_mask = 0;
  FOR_EACH_BIT (query, query_mask) {
    ch_real squares[LEAF_SIZE], bound = packet->bounds[query];
    FOR_EACH_VECTOR (first, LEAF_SIZE) {
      *(real_vector *)(squares + first) =
          get_squared_distances(&leaf, first, packet->queries[query]);
    }
    if (is_single) {
      ch_real min = find_min_value(squares, LEAF_SIZE)[0] * (1 + 16 * CH_REAL_EPSILON);
      packet->bounds[query] = bound = min < bound ? min : bound;
    }
    uint32_t count = search->counts[query];
    FOR_EACH_VECTOR (first, LEAF_SIZE) {
      count = append_candidates(search->candidates + query, count,
                                *(const real_vector *)(squares + first), leaf.rows + first, bound);
    }
    search->counts[query] = count;
    overflow_mask |= (uint32_t)(count > max_count) << query;
  }
  return overflow_mask;
}

// ---- Without an estimate

static void set_limit(nearest_search *search, uint32_t query, ch_neighbor limit) {
  ch_real bound = ch_get_squared_bound(limit.distance), *current = search->packet.bounds + query;
  search->packet.limits[query] = limit;
  *current = bound < *current ? bound : *current;
}

// Cuts a list to its best k when it first has that many, and again when it has grown by half.
static uint32_t merge_into_lists(query_packet *packet, int, uint32_t index, uint32_t query_mask) {
  nearest_search *search = (nearest_search *)packet;
  uint32_t k = (uint32_t)search->job->k;
  FOR_EACH_BIT (query, append_leaf(search, index, query_mask, k - 1, false)) {
    uint32_t count = search->counts[query];
    if (count <= k + k / 2 && packet->limits[query].row != CH_NO_ROW) continue;
    candidate_list sorted, *list = search->candidates + query;
    sort_candidates(&sorted, list, count);
    memcpy(list->squares, sorted.squares, k * sizeof *list->squares);
    memcpy(list->rows, sorted.rows, k * sizeof *list->rows);
    search->counts[query] = k;
    set_limit(search, query, ch_make_neighbor(sorted.squares[k - 1], sorted.rows[k - 1]));
  }
  return 0;
}

static uint32_t merge_into_heaps(query_packet *packet, int, uint32_t index, uint32_t query_mask) {
  nearest_search *search = (nearest_search *)packet;
  FOR_EACH_BIT (query, append_leaf(search, index, query_mask, 0, search->job->k == 1)) {
    const candidate_list *list = search->candidates + query;
    ch_neighbor_list heap = get_output(search, query);
    for (uint32_t i = 0; i < search->counts[query]; i++) {
      ch_neighbor neighbor = ch_make_neighbor(list->squares[i], list->rows[i]);
      if (ch_precedes(neighbor, ch_get_neighbor(heap, 0))) ch_replace_heap_top(heap, neighbor);
    }
    search->counts[query] = 0;
    set_limit(search, query, ch_get_neighbor(heap, 0));
  }
  return 0;
}

static void search_nearest_first(nearest_search *search, uint32_t query_mask) {
  const ch_nearest_job *job = search->job;
  query_packet *packet = &search->packet;
  bool uses_heaps = job->k == 1 || job->k > MAX_SORTED_K;
  FOR_EACH_BIT (query, query_mask) {
    if (uses_heaps) ch_clear_heap(get_output(search, query), job);
    packet->bounds[query] = (ch_real)job->radius.squared;
    packet->limits[query] = ch_make_missing_neighbor(job);
    search->counts[query] = 0;
  }
  traverse_nearest_first(packet, uses_heaps ? merge_into_heaps : merge_into_lists,
                         job->tree.level_count - 1, 0, query_mask & packet->finite_mask);
  FOR_EACH_BIT (query, query_mask) {
    ch_neighbor_list output = get_output(search, query);
    if (uses_heaps) {
      ch_publish_heap(output, job);
    } else {
      publish_candidates(job, search->candidates + query, search->counts[query], output);
    }
  }
}

// ---- With an estimate

static uint32_t collect_candidates(query_packet *packet, int level, uint32_t index,
                                   uint32_t query_mask) {
  nearest_search *search = (nearest_search *)packet;
  query_mask &= ~search->overflow_mask;
  if (level) return query_mask;
  search->visit_budget -= ch_popcount(query_mask);
  if (search->visit_budget < 0) {
    search->overflow_mask = UINT32_MAX;
    return 0;
  }
  search->overflow_mask |= search->job->k == 1
                               ? append_leaf(search, index, query_mask, search->max_count, true)
                               : append_leaf(search, index, query_mask, search->max_count, false);
  return 0;
}

// Each candidate was the nearest so far, or tied with it, so only the last few can be within
// `bound`.
CH_INLINE ch_neighbor select_single_candidate(const candidate_list *list, uint32_t count,
                                              ch_real bound) {
  ch_neighbor best = ch_make_neighbor(list->squares[count - 1], list->rows[count - 1]);
  for (uint32_t first = 0; first < count - 1; first += LANE_COUNT) {
    uint32_t used_lanes = (1U << ch_min(count - 1 - first, LANE_COUNT)) - 1;
    FOR_EACH_BIT (
        lane, test_values(list->squares + first, LANE_COUNT, broadcast_real(bound)) & used_lanes) {
      ch_neighbor other = ch_make_neighbor(list->squares[first + lane], list->rows[first + lane]);
      if (ch_precedes(other, best)) best = other;
    }
  }
  return best;
}

// Writes a query's results if its candidates are sure to include them. Otherwise it leaves the next
// estimate in the packet, and returns false.
static bool try_finish_query(nearest_search *search, uint32_t query) {
  const ch_nearest_job *job = search->job;
  candidate_list *list = search->candidates + query;
  ch_real *bound = search->packet.bounds + query, max_bound = (ch_real)job->radius.squared;
  uint32_t count = search->counts[query], k = (uint32_t)job->k;
  if (count < k && *bound < max_bound) {
    *bound *=
        k == 1 ? SINGLE_ESTIMATE_MARGIN : ESTIMATE_MARGIN * (ch_real)(k + 2) / (ch_real)(count + 2);
    return false;
  }
  ch_neighbor_list output = get_output(search, query);
  if (k == 1 && count) {
    ch_publish_neighbor(output, 0, select_single_candidate(list, count, *bound), job->base);
  } else {
    publish_candidates(job, list, trim_candidates(list, count, k, bound), output);
  }
  // A point just beyond the bound could tie with the kth.
  ch_real kth_bound = ch_get_squared_bound(output.distances[k - 1]);
  bool is_complete = kth_bound <= *bound || *bound >= max_bound;
  *bound = kth_bound;
  return is_complete;
}

// Returns the queries that remain. One that overflows retries only once, since repeated points and
// distant queries overflow at any estimate that finds k.
static uint32_t search_with_estimate(nearest_search *search, ch_real estimate) {
  query_packet *packet = &search->packet;
  ch_real max_bound = (ch_real)search->job->radius.squared;
  uint32_t query_mask = packet->finite_mask, failed_mask = 0;
  FOR_EACH_BIT (query, query_mask) {
    ch_neighbor_list output = get_output(search, query);
    ch_prefetch_bytes(output.distances, (size_t)output.size * sizeof *output.distances);
    ch_prefetch_bytes(output.rows, (size_t)output.size * sizeof *output.rows);
    packet->bounds[query] = estimate;
  }
  search->visit_budget = PACKET_SIZE * (BASE_VISITS_PER_QUERY + 2 * search->job->k);
  for (int attempt = 0; attempt < MAX_ATTEMPTS && query_mask; attempt++) {
    FOR_EACH_BIT (query, query_mask) {
      if (packet->bounds[query] > max_bound) packet->bounds[query] = max_bound;
      search->counts[query] = 0;
    }
    search->overflow_mask = 0;
    traverse_tree(packet, collect_candidates, query_mask);
    if (search->visit_budget < 0) break;
    FOR_EACH_BIT (query, search->overflow_mask) packet->bounds[query] /= 4;
    FOR_EACH_BIT (query, query_mask & ~search->overflow_mask)
      query_mask ^= (uint32_t)try_finish_query(search, query) << query;
    if (attempt) failed_mask |= search->overflow_mask;
    query_mask &= ~failed_mask;
  }
  return query_mask | failed_mask;
}

// From the results of the packet's last queries. It is negative where estimates would mostly fail:
// if the kth neighbours are barely farther than the first, as for queries far from all points.
static ch_real estimate_next_bound(const nearest_search *search, ch_real previous) {
  const query_packet *packet = &search->packet;
  int64_t k = search->job->k;
  ch_real first_sum = 0, kth_sum = 0, count = 0, max_bound = (ch_real)search->job->radius.squared;
  FOR_EACH_BIT (query, packet->finite_mask & ~0U << packet->size / 2) {
    const ch_real *distances = get_output(search, query).distances;
    ch_real first = distances[0] * distances[0], kth = distances[k - 1] * distances[k - 1];
    first_sum += first < max_bound ? first : 0;
    kth_sum += kth < max_bound ? kth : max_bound;
    count++;
  }
  if (count == 0) return previous;
  if (k == 1) return kth_sum / count * SINGLE_ESTIMATE_MARGIN;
  return first_sum > kth_sum * MAX_FIRST_TO_KTH_RATIO ? -1 : kth_sum / count * ESTIMATE_MARGIN;
}

static void run_nearest_task(const void *argument, int64_t begin, int64_t end, int) {
  nearest_search search;
  const ch_nearest_job *job = search.job = argument;
  query_packet *packet = &search.packet;
  search.max_count = (uint32_t)ch_min(MAX_CANDIDATES, 8 * job->k + 32);
  ch_real estimate = -1;
  // After a packet whose estimates mostly failed, ever more packets go without one.
  for (int64_t skip_count = 0, backoff = 1; begin < end; begin += packet->size) {
    load_packet(packet, &job->tree, &job->queries, job->queries.first + begin,
                job->queries.first + end);
    uint32_t query_mask = (1U << packet->size) - 1;
    if (skip_count-- <= 0 && estimate >= 0) {
      uint32_t failed_mask = search_with_estimate(&search, estimate);
      bool has_failed = ch_popcount(failed_mask) > PACKET_SIZE / 2;
      skip_count = has_failed ? backoff : 0;
      backoff = has_failed ? ch_min(2 * backoff, 32) : 1;
      query_mask &= failed_mask | ~packet->finite_mask;
    }
    if (query_mask) search_nearest_first(&search, query_mask);
    if (job->k <= MAX_SORTED_K) estimate = estimate_next_bound(&search, estimate);
  }
}

#endif
