// The CPU build. Keys are encoded, and then one thread fills each region from that region's codes.
// With few regions it filters them from all codes. With many, each tile of keys is first sorted by
// region.
#ifndef CUHASH_KERNELS_TABLE_CPU_BUILD_H
#define CUHASH_KERNELS_TABLE_CPU_BUILD_H

#include "kernels/table/cpu/probe.h"

// A code is stored as two 32-bit halves, to match the SIMD lane width.
typedef struct ch_record {
  uint32_t low, high, row;
} ch_record;

typedef struct ch_partition {
  const ch_build_job *job;
  uint32_t *low, *high;  // in the keys' order
  ch_record *records;    // replaces `low` and `high` when tiles are sorted
  uint32_t *starts;      // [region][tile], with one more region for the tiles' ends
  int64_t tile_size, tile_count;
  uint32_t region_count;
} ch_partition;

enum { CH_READ_SIZE = 256, CH_MAX_READ_SIZE = 2 * CH_READ_SIZE + CH_SIMD_PADDING };

// The max keys probed per iteration, and the prefetch distance in keys.
enum { CH_MAX_PENDING_PROBES = CH_READ_SIZE + CH_MAX_READ_SIZE, CH_PREFETCH_DISTANCE = 48 };

// Stack memory for a small build, whose time would otherwise be dominated by allocation.
typedef struct __attribute__((aligned(64))) ch_stack_scratch {
  uint32_t words[4096];
} ch_stack_scratch;

CH_INLINE uint32_t *ch_get_scratch_words(ch_call *call, ch_stack_scratch *stack_scratch,
                                         int64_t word_count) {
  return (size_t)word_count * sizeof(uint32_t) <= sizeof *stack_scratch
             ? stack_scratch->words
             : ch_allocate_scratch(call, word_count, sizeof(uint32_t));
}

// Reads hash range `region` of `region_count` in row order, from `tile` up to `end_tile`. For
// sorted records, `region_count` must equal the partition's.
typedef struct ch_region_reader {
  const ch_partition *partition;
  uint32_t region, region_count;
  int64_t tile, end_tile, offset;  // `offset` is relative to the start of `tile`
  const uint32_t *low, *high;      // the last read's codes, copied or in the partition
  alignas(64) uint32_t copied_low[CH_MAX_READ_SIZE],
      copied_high[CH_MAX_READ_SIZE], rows[CH_MAX_READ_SIZE];
} ch_region_reader;

// A cell reference packs the slot's offset in 8-byte words above the shift that moves the cell's
// bit to the top of a mask. `offset` is the slot's offset in bytes. It takes scalars or vectors.
#define CH_MAKE_CELL_REF(offset, cell) ((offset) * 4 | (CH_CELL_MASK - (cell)))

CH_INLINE ch_brick *ch_get_brick(ch_slot *slots, uint32_t cell_ref) {
  return (ch_brick *)((uint64_t *)&slots->brick + (cell_ref >> CH_CELL_BITS));
}

CH_INLINE int64_t ch_get_row_offset(ch_brick brick, uint32_t cell_ref) {
  return (int64_t)(brick.base + (uint32_t)ch_popcount(brick.mask << (cell_ref & CH_CELL_MASK))) - 1;
}

// Lists the cells of multi-cell bricks: the first cell inserted into each, and the extra cells
// inserted later.
typedef struct ch_region {
  ch_slot *slots;
  uint32_t slot_count, home_count;
  uint32_t *extra_cell_refs, *extra_cell_rows, *first_cell_refs;
  int64_t extra_cell_count, first_cell_count, brick_count;
} ch_region;

#define ch_insert_keys CH_FOR_TARGET(ch_insert_keys)
#define ch_partition_keys CH_FOR_TARGET(ch_partition_keys)
#define ch_read_region CH_FOR_TARGET(ch_read_region)
#define ch_fill_regions CH_FOR_TARGET(ch_fill_regions)

// Also computes `job->box` if `job->measures_box`, and stops once the box is too large.
ch_partition ch_partition_keys(ch_call *call, ch_build_job *job, ch_stack_scratch *stack_scratch,
                               int thread_count);

CH_INLINE void ch_init_region_reader(ch_region_reader *reader, const ch_partition *partition,
                                     int64_t region, int64_t region_count) {
  reader->partition = partition;
  reader->region = (uint32_t)region;
  reader->region_count = (uint32_t)region_count;
  reader->tile = reader->offset = 0;
  reader->end_tile = partition->tile_count;
  reader->low = reader->copied_low;
  reader->high = reader->copied_high;
}

// Returns the number of codes and rows read, which is 0 at the end.
int ch_read_region(ch_region_reader *reader);

// Stores each brick's mask and first row. Returns false if the region overflows, which includes
// exceeding `max_extra_cells`.
bool ch_insert_keys(ch_region *region, ch_region_reader *reader, int64_t max_extra_cells);

void ch_fill_regions(ch_call *call, ch_build_job *job, const ch_partition *partition,
                     int64_t max_extra_cells, int thread_count);

#endif
