#include "kernels/table/cpu/probe.h"

// Matches no slot, occupied or empty, and has no collision flag.
enum { NO_KEY = CH_CELL_MASK + 1 };

void ch_init_probes(ch_probes *restrict probes, const ch_layout *shared_layout,
                    const uint32_t *restrict is_active) {
  const ch_layout layout = *shared_layout;
  for (int64_t lane = 0, count = probes->count; lane < count; lane += CH_SIMD_LANE_COUNT) {
    ch_lane_mask active =
        ch_simd_test_nonzero(ch_make_prefix_mask(count - lane), ch_simd_load(is_active + lane));
    ch_simd_vector low = ch_simd_load(probes->low + lane),
                   hash_bits = low & ~(uint32_t)CH_CELL_MASK;
    ch_simd_vector region =
        ch_simd_scale_to_range(ch_simd_load(probes->high + lane), layout.region_count);
    ch_simd_vector home =
        region * layout.slots_per_region + ch_simd_scale_to_range(hash_bits, layout.home_count);
    ch_simd_vector key = hash_bits | CH_OCCUPIED | ch_simd_get_collision_flag(low);
    ch_simd_store(probes->slot_index + lane, ch_simd_select(active, home, ch_simd_broadcast(0)));
    ch_simd_store(probes->cell + lane, low & CH_CELL_MASK);
    ch_simd_store(probes->low + lane, ch_simd_select(active, key, ch_simd_broadcast(NO_KEY)));
  }
}

void ch_start_probes(ch_probes *restrict probes, const ch_layout *layout,
                     const ch_probes *restrict next) {
  const ch_slot *slots = layout->slots;
  bool is_large = ch_is_larger_than_cache(layout);
  int count = probes->count, remaining = 0,
      last_prefetch_index = is_large ? next->count - CH_SIMD_LANE_COUNT : -1;
  for (int i = 0; i < count; i += CH_SIMD_LANE_COUNT) {
    if (i <= last_prefetch_index) {
#pragma GCC unroll 16
      for (int lane = 0; lane < CH_SIMD_LANE_COUNT; lane++)
        ch_prefetch(slots + next->slot_index[i + lane]);
    }
    ch_slot_vectors slot =
        ch_load_slots((const char *)slots, probes->slot_index + i, sizeof *slots);
    ch_simd_vector low = ch_simd_load(probes->low + i);
    ch_simd_vector difference = ((slot.low ^ low) & ~(uint32_t)CH_COLLISION_FLAGS) |
                                (slot.high ^ ch_simd_load(probes->high + i));
    ch_lane_mask missed = ch_simd_test_nonzero(ch_make_prefix_mask(CH_SIMD_LANE_COUNT), difference);
    ch_lane_mask continues = ch_simd_test_nonzero(missed, slot.low & low & CH_COLLISION_FLAGS);
    ch_simd_store(probes->mask + i, ch_simd_select(missed, (ch_simd_vector){0}, slot.mask));
    ch_simd_store(probes->base + i, slot.base);
    ch_simd_compress_store(probes->unfinished + remaining, continues, ch_simd_iota((uint32_t)i));
    remaining += ch_count_mask_lanes(continues);
  }
  probes->unfinished_count = remaining;
  for (int i = 0; is_large && i < remaining; i++)
    ch_prefetch(slots + probes->slot_index[probes->unfinished[i]] + 3);
}

// step_probe stores the probe's brick if it finds it, and returns 1 if the probe must continue.
#ifdef __AVX512F__
// Four slots a step, so that nearly every probe ends in the first. A region's last slots are
// never used, so the load stays within it.
enum { SLOTS_PER_STEP = 4 };

CH_INLINE uint32_t step_probe(ch_probes *probes, uint32_t lane, const ch_slot *slots) {
  const __mmask8 key_lanes = 0x55;
  __m512i words = _mm512_loadu_si512(slots), low = _mm512_set1_epi32((int)probes->low[lane]);
  __m512i key = _mm512_mask_set1_epi32(low, 0x2222, (int)probes->high[lane]);
  __mmask8 matches =
      _mm512_mask_testn_epi64_mask(key_lanes, words ^ key, _mm512_set1_epi64(~CH_COLLISION_FLAGS));
  __mmask8 collided = _mm512_mask_test_epi64_mask(key_lanes, words, low & CH_COLLISION_FLAGS);
  __m128i brick = _mm512_castsi512_si128(
      _mm512_mask_compress_epi64(_mm512_setzero_si512(), (__mmask8)(matches << 1), words));
  probes->mask[lane] = (uint32_t)_mm_cvtsi128_si32(brick);
  probes->base[lane] = (uint32_t)_mm_extract_epi32(brick, 1);
  return (collided | matches << 1) == key_lanes;
}
#else
enum { SLOTS_PER_STEP = 1 };

CH_INLINE uint32_t step_probe(ch_probes *probes, uint32_t lane, const ch_slot *slot) {
  uint64_t key = (uint64_t)probes->high[lane] << 32 | probes->low[lane];
  uint32_t matches = -(uint32_t)ch_is_slot_match(slot->key, key);
  probes->mask[lane] = slot->brick.mask & matches;
  probes->base[lane] = slot->brick.base;
  return (slot->key & ~matches & key & CH_COLLISION_FLAGS) != 0;
}
#endif

void ch_finish_probes(ch_probes *restrict probes, const ch_layout *layout) {
  alignas(64) uint32_t continues[CH_BATCH_SIZE];
  uint32_t *lanes = probes->unfinished;
  const ch_slot *restrict slots = layout->slots + 1;
  for (int remaining = probes->unfinished_count; remaining; slots += SLOTS_PER_STEP) {
    uint32_t any_continues = 0;
    for (int i = 0; i < remaining; i++) {
      uint32_t lane = lanes[i];
      any_continues |= continues[i] = step_probe(probes, lane, slots + probes->slot_index[lane]);
    }
    remaining = any_continues ? ch_compress_array(lanes, lanes, continues, remaining) : 0;
  }
}

void ch_locate_probed_cells(ch_cells *restrict cells, const ch_probes *restrict probes,
                            const ch_layout *layout) {
  int64_t index_count = 0;
  for (int64_t lane = 0, count = probes->count; lane < count; lane += CH_SIMD_LANE_COUNT) {
    index_count =
        ch_locate_cells(cells, index_count, lane, ch_simd_load(probes->mask + lane),
                        ch_simd_load(probes->base + lane), ch_simd_load(probes->cell + lane));
  }
  cells->index_count = index_count;
  if (!ch_is_larger_than_cache(layout)) return;
  CH_UNROLL for (int64_t i = 0; i < index_count; i++)
      ch_prefetch(layout->rows + cells->row_list_indices[i]);
}

// Returns the rows of the vector of cells at `lane`, and advances `listed_rows` past those that it
// used.
CH_INLINE ch_simd_vector merge_rows(const ch_cells *cells, int64_t lane,
                                    const uint32_t **listed_rows) {
  ch_simd_vector row = ch_simd_load(cells->row + lane);
  ch_lane_mask is_listed =
      ch_simd_test_zero(ch_make_prefix_mask(CH_SIMD_LANE_COUNT), row ^ CH_IN_ROW_LIST);
  row = ch_simd_expand_load(is_listed, *listed_rows, row);
  *listed_rows += ch_count_mask_lanes(is_listed);
  return row;
}

void ch_fetch_rows(int32_t *restrict out, ch_cells *restrict cells, int count,
                   const uint32_t *restrict rows, int base) {
  uint32_t *packed = cells->row_list_indices;
  int64_t index_count = cells->index_count, lane = 0;
  ch_simd_store(packed + index_count, ch_simd_broadcast(0));
  for (int64_t i = 0; i < index_count; i += CH_SIMD_LANE_COUNT) {
    ch_simd_store(packed + i, ch_simd_gather(rows, ch_simd_load(packed + i)));
  }
  const uint32_t *listed_rows = packed;
  for (; lane + CH_SIMD_LANE_COUNT <= count; lane += CH_SIMD_LANE_COUNT) {
    ch_simd_store((uint32_t *)out + lane, merge_rows(cells, lane, &listed_rows) + (uint32_t)base);
  }
  if (lane >= count) return;
  ch_simd_vector last = merge_rows(cells, lane, &listed_rows) + (uint32_t)base;
  memcpy(out + lane, &last, (size_t)(count - lane) * sizeof *out);
}
