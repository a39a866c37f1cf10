// Batched lookups. Each stage is a short loop with no branch that depends on the keys, so
// arithmetic vectorises, cache misses overlap, and hits and misses cost the same.
#ifndef CUHASH_KERNELS_TABLE_CPU_PROBE_H
#define CUHASH_KERNELS_TABLE_CPU_PROBE_H

#include "kernels/cpu/simd.h"
#include "kernels/runtime/parallel.h"
#include "kernels/runtime/target.h"
#include "kernels/table/jobs.h"

enum { CH_BATCH_SIZE = 256 };

// The number of slots at the end of each region that stay empty.
enum { CH_UNUSED_SLOTS = 3 };

// The max size of a slot array that is assumed to fit in a core's private cache.
enum { CH_CACHED_BYTES = 400 << 10 };

// Calls `function(..., format)`, with a constant key format for up to four axes.
#define CH_WITH_KEY_FORMAT(codec, function, ...)                                                \
  switch (ch_min((codec)->dims, CH_MAX_INLINE_AXES + 1) * 2 + (codec)->wide) {                  \
    case 2: function(__VA_ARGS__, (ch_key_format){1, false}); break;                            \
    case 4: function(__VA_ARGS__, (ch_key_format){2, false}); break;                            \
    case 6: function(__VA_ARGS__, (ch_key_format){3, false}); break;                            \
    case 7: function(__VA_ARGS__, (ch_key_format){3, true}); break;                             \
    case 8: function(__VA_ARGS__, (ch_key_format){4, false}); break;                            \
    case 9: function(__VA_ARGS__, (ch_key_format){4, true}); break;                             \
    case 10: function(__VA_ARGS__, (ch_key_format){ch_get_external_dims(codec), false}); break; \
    default: function(__VA_ARGS__, (ch_key_format){ch_get_external_dims(codec), true});         \
  }

// Returns `codec->dims` with a lower bound that lets the compiler resolve the brick's axes.
CH_INLINE int ch_get_external_dims(const ch_codec *codec) {
  return (int)ch_max(codec->dims, CH_MAX_INLINE_AXES + 1);
}

// The vector form of ch_get_collision_flag.
CH_INLINE ch_simd_vector ch_simd_get_collision_flag(ch_simd_vector low) {
  return ch_simd_make_bit(low >> CH_CELL_BITS & 3) << 1;
}

// A caller sets `count`, and a code in `low` and `high` for each lane. ch_init_probes,
// ch_start_probes and ch_finish_probes then find the bricks.
typedef struct __attribute__((aligned(64))) ch_probes {
  uint32_t low[CH_BATCH_SIZE],
      high[CH_BATCH_SIZE];  // the code; then the key and its collision flag
  uint32_t cell[CH_BATCH_SIZE];
  uint32_t slot_index[CH_BATCH_SIZE];                 // of the home slot
  uint32_t mask[CH_BATCH_SIZE], base[CH_BATCH_SIZE];  // the brick
  uint32_t unfinished[CH_BATCH_SIZE + CH_SIMD_PADDING];
  int count, unfinished_count;
} ch_probes;

#define ch_init_probes CH_FOR_TARGET(ch_init_probes)
#define ch_start_probes CH_FOR_TARGET(ch_start_probes)
#define ch_finish_probes CH_FOR_TARGET(ch_finish_probes)
#define ch_locate_probed_cells CH_FOR_TARGET(ch_locate_probed_cells)
#define ch_fetch_rows CH_FOR_TARGET(ch_fetch_rows)

// A lane whose `is_active` is 0, not 1, finds no brick. So do the lanes that pad the last vector.
void ch_init_probes(ch_probes *probes, const ch_layout *layout, const uint32_t *is_active);

// Tests the home slot of each initialised probe. If the table is larger than the cache, also
// prefetches the home slots of `next` and the slots that unfinished probes read next.
void ch_start_probes(ch_probes *probes, const ch_layout *layout, const ch_probes *next);

// Stores each probe's brick, with mask 0 if it is absent.
void ch_finish_probes(ch_probes *probes, const ch_layout *layout);

// A batch of cells whose bricks are known. A gather costs the same for any number of active lanes,
// so the indices into the row list are packed.
typedef struct __attribute__((aligned(64))) ch_cells {
  uint32_t row[CH_BATCH_SIZE];  // a row, -1 or CH_IN_ROW_LIST
  uint32_t row_list_indices[CH_BATCH_SIZE + CH_SIMD_PADDING];
  int64_t index_count;
} ch_cells;

constexpr uint32_t CH_IN_ROW_LIST = 1U << 31;

// The vector form of ch_get_row_list_index and ch_get_single_cell_row, for the lanes from `lane`
// on. Returns the new `index_count`.
CH_INLINE int64_t ch_locate_cells(ch_cells *cells, int64_t index_count, int64_t lane,
                                  ch_simd_vector mask, ch_simd_vector base, ch_simd_vector cell) {
  ch_simd_vector bit = ch_simd_make_bit(cell);
  ch_lane_mask is_present = ch_simd_test_zero(ch_make_prefix_mask(CH_SIMD_LANE_COUNT), bit & ~mask);
  ch_lane_mask is_listed = ch_simd_test_nonzero(is_present, mask ^ bit);
  ch_simd_vector row = ch_simd_select(is_present, base, ch_simd_broadcast(UINT32_MAX));
  ch_simd_store(cells->row + lane,
                ch_simd_select(is_listed, ch_simd_broadcast(CH_IN_ROW_LIST), row));
  ch_simd_compress_store(cells->row_list_indices + index_count, is_listed,
                         base + ch_simd_popcount(mask & (bit - 1)));
  return index_count + ch_count_mask_lanes(is_listed);
}

// ch_locate_cells for every finished probe. Prefetches the rows of a table larger than the cache.
void ch_locate_probed_cells(ch_cells *cells, const ch_probes *probes, const ch_layout *layout);

// Writes each cell's row, or -1, plus `base`.
void ch_fetch_rows(int32_t *out, ch_cells *cells, int count, const uint32_t *rows, int base);

// Writes the lanes with non-negative `indices` to `lanes`, and returns their count.
CH_INLINE int ch_list_hits(uint32_t *lanes, const int32_t *indices, int count) {
  alignas(64) uint32_t is_hit[CH_BATCH_SIZE];
  for (int lane = 0; lane < count; lane++) {
    lanes[lane] = (uint32_t)lane;
    is_hit[lane] = indices[lane] >= 0;
  }
  return ch_compress_array(lanes, lanes, is_hit, count);
}

// NOLINTBEGIN(clang-analyzer-core.*): it cannot see what vector stores write
// Prefetches the entry of `size` bytes at each non-negative index.
CH_INLINE void ch_prefetch_entries(const void *entries, size_t size, const int32_t *indices,
                                   int count) {
  alignas(64) uint32_t hits[CH_BATCH_SIZE + CH_SIMD_PADDING], is_hit[CH_BATCH_SIZE];
  for (int lane = 0; lane < count; lane++) is_hit[lane] = indices[lane] >= 0;
  int hit_count = ch_compress_array(hits, (const uint32_t *)indices, is_hit, count);
  for (int i = 0; i < hit_count; i++) {
    const char *entry = (const char *)entries + hits[i] * size;
    ch_prefetch(entry);
    if (size > sizeof(int32_t)) ch_prefetch(entry + size - 1);
  }
}
// NOLINTEND(clang-analyzer-core.*)

CH_INLINE bool ch_is_larger_than_cache(const ch_layout *layout) {
  return (uint64_t)layout->region_count * layout->slots_per_region * sizeof(ch_slot) >
         CH_CACHED_BYTES;
}

#endif
