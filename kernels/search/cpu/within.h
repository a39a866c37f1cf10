// Radius search on the CPU.
#ifndef CUHASH_KERNELS_SEARCH_CPU_WITHIN_H
#define CUHASH_KERNELS_SEARCH_CPU_WITHIN_H

#include "kernels/search/cpu/packet.h"

// A compress-store writes past its last lane, so a query's rows pass through a buffer.
enum { ROW_BUFFER_SIZE = 240 };

typedef struct within_search {
  query_packet packet;
  const ch_within_job *job;
  uint32_t counts[PACKET_SIZE];  // of all hits when counting, and of buffered rows when listing
  int32_t ancestors[PACKET_SIZE];
  int64_t offsets[PACKET_SIZE];
  uint32_t rows[PACKET_SIZE][ROW_BUFFER_SIZE + LEAF_SIZE + LANE_COUNT];
} within_search;

static uint32_t count_pairs(query_packet *packet, int level, uint32_t index, uint32_t query_mask) {
  within_search *search = (within_search *)packet;
  if (level) {
    ch_box box = ch_load_box(packet->tree, level, index, CH_CPU_NODE_BITS);
    // The box cannot lie within the radius of any query if its diagonal is over twice that.
    if (ch_get_squared_distance(box.min, box.max) > 4 * packet->bounds[0]) return query_mask;
    FOR_EACH_BIT (query, query_mask) {
      query_mask ^=
          (uint32_t)ch_try_count_box(search->job, level, index, get_level_shift(level), box,
                                     packet->queries[query], packet->range, search->counts + query)
          << query;
    }
    return query_mask;
  }
  leaf_vectors leaf;
  load_leaf(&leaf, packet, index);
  FOR_EACH_BIT (query, query_mask)
    search->counts[query] += (uint32_t)ch_popcount(test_leaf(&leaf, packet, query));
  return 0;
}

static void flush_rows(within_search *search, uint32_t query) {
  const ch_within_job *job = search->job;
  int32_t *restrict rows = job->rows + search->offsets[query];
  int32_t *restrict query_rows = job->query_rows + search->offsets[query];
  int32_t base = job->base,
          query_row = (int32_t)job->queries.points.rows[search->packet.first + query] + base;
  int64_t count = search->counts[query];
  for (int64_t i = 0; i < count; i++) {
    rows[i] = (int32_t)search->rows[query][i] + base;
    query_rows[i] = query_row;
  }
  search->offsets[query] += count;
  search->counts[query] = 0;
}

static uint32_t list_pairs(query_packet *packet, int level, uint32_t index, uint32_t query_mask) {
  if (level) return query_mask;
  within_search *search = (within_search *)packet;
  leaf_vectors leaf;
  load_leaf(&leaf, packet, index);
  uint32_t full_mask = 0;
  FOR_EACH_BIT (query, query_mask) {
    uint32_t count = search->counts[query];
    ch_point point = packet->queries[query];
    ch_real bound = packet->bounds[query];
    FOR_EACH_VECTOR (first, LEAF_SIZE) {
      uint32_t hits = get_lane_bits(get_squared_distances(&leaf, first, point) <= bound);
      compress_rows(search->rows[query] + count, leaf.rows + first, hits);
      count += (uint32_t)ch_popcount(hits);
    }
    search->counts[query] = count;
    full_mask |= (uint32_t)(count > ROW_BUFFER_SIZE) << query;
  }
  FOR_EACH_BIT (query, full_mask) flush_rows(search, query);
  return 0;
}

static uint32_t link_pairs(query_packet *packet, int level, uint32_t index, uint32_t query_mask) {
  within_search *search = (within_search *)packet;
  const ch_within_job *job = search->job;
  ch_box box = ch_load_box(packet->tree, level, index, CH_CPU_NODE_BITS);
  if (ch_is_clique(job, box)) {
    FOR_EACH_BIT (query, query_mask) {
      query_mask ^= (uint32_t)ch_try_link_clique(job, level, index, box, packet->queries[query],
                                                 search->ancestors + query)
                    << query;
    }
  }
  if (level) return query_mask;
  leaf_vectors leaf;
  load_leaf(&leaf, packet, index);
  FOR_EACH_BIT (query, query_mask) {
    int32_t ancestor = search->ancestors[query];
    FOR_EACH_BIT (point, test_leaf(&leaf, packet, query))
      ancestor = ch_unite_rows(job->parents, ancestor, (int32_t)leaf.rows[point]);
    search->ancestors[query] = ancestor;
  }
  return 0;
}

static void search_packet_within(within_search *search) {
  const ch_within_job *job = search->job;
  query_packet *packet = &search->packet;
  const uint32_t *query_rows = job->queries.points.rows + packet->first;
  memset(search->counts, 0, sizeof search->counts);
  switch (job->action) {
    case CH_COUNT_PAIRS:
      traverse_tree(packet, count_pairs, packet->finite_mask);
      for (uint32_t query = 0; query < packet->size; query++)
        job->counts[query_rows[query]] = (int32_t)search->counts[query];
      break;
    case CH_LIST_PAIRS:
      FOR_EACH_BIT (query, packet->finite_mask) {
        int64_t offset = search->offsets[query] = job->offsets[query_rows[query]];
        ch_prefetch_bytes(job->rows + offset, 128);
        ch_prefetch_bytes(job->query_rows + offset, 128);
      }
      traverse_tree(packet, list_pairs, packet->finite_mask);
      FOR_EACH_BIT (query, packet->finite_mask) flush_rows(search, query);
      break;
    case CH_LINK_PAIRS:
      // The later point of each pair links it.
      packet->range.end = (uint32_t)packet->first + packet->size;
      memcpy(search->ancestors, query_rows, packet->size * sizeof *query_rows);
      traverse_tree(packet, link_pairs, packet->finite_mask);
  }
}

static void run_within_task(const void *argument, int64_t begin, int64_t end, int) {
  within_search search;
  const ch_within_job *job = search.job = argument;
  for (int query = 0; query < PACKET_SIZE; query++)
    search.packet.bounds[query] = (ch_real)job->radius.squared;
  for (; begin < end; begin += search.packet.size) {
    load_packet(&search.packet, &job->tree, &job->queries, job->queries.first + begin,
                job->queries.first + end);
    search_packet_within(&search);
  }
}

#endif
