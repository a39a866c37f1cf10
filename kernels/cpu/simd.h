// Compilers do not vectorise loops that load table slots or compress entries into lists. Those use
// vectors of as many 32-bit lanes as the processor has, to which C's arithmetic applies, and lane
// masks. The header in simd/ for each instruction set defines:
//
//   ch_simd_iota            `first` plus the lane index
//   ch_make_prefix_mask     the mask of the first `count` lanes, or of all
//   ch_simd_test_*          the lanes of `mask` where the test holds
//   ch_get_mask_bits        one bit per lane
//   ch_count_mask_lanes     the active lanes
//   ch_simd_make_bit        1 shifted left by each lane
//   ch_simd_select          each lane from one of two vectors
//   ch_simd_compress_store  stores the masked lanes contiguously; may overwrite a whole vector
//   ch_simd_expand_load     loads contiguous entries into the masked lanes; may read a whole vector
//   ch_simd_gather          the entries of an array at `indices`, which are below 2^31
//   ch_simd_scale_to_range  the high half of each lane's product with `range`
//   ch_simd_popcount        the set bits of each lane
//   ch_simd_permute         the lanes that `indices` selects
//   ch_simd_find_conflicts  for a vector in memory, the index of the nearest earlier equal lane, or
//   else the lane's own ch_simd_find_bit        the index of the set bit, in lanes that have
//   exactly one
//   ch_load_every_fourth_slot  concatenates the slots at every fourth offset
//   ch_transpose_slots         converts four such vectors to one vector per field, and back
//   ch_store_slots             stores slots in lane order
#ifndef CUHASH_KERNELS_CPU_SIMD_H
#define CUHASH_KERNELS_CPU_SIMD_H

#include "kernels/runtime/portable.h"

#ifdef __AVX512F__
enum { CH_SIMD_LANE_COUNT = 16 };
typedef uint32_t ch_simd_vector __attribute__((vector_size(64)));
#elif defined __AVX2__
enum { CH_SIMD_LANE_COUNT = 8 };
typedef uint32_t ch_simd_vector __attribute__((vector_size(32)));
#else
enum { CH_SIMD_LANE_COUNT = 4 };
typedef uint32_t ch_simd_vector __attribute__((vector_size(16)));
#endif

// The halves of the slots' keys, and their bricks.
typedef struct ch_slot_vectors {
  ch_simd_vector low, high, mask, base;
} ch_slot_vectors;

CH_INLINE const void *ch_get_slot_address(const char *slots, const uint32_t *indices, size_t scale,
                                          int lane) {
  return slots + indices[lane] * scale;
}

#ifdef __AVX512F__
#include "kernels/cpu/simd/avx512.h"
#elif defined __AVX2__
#include "kernels/cpu/simd/avx2.h"
#else
#include "kernels/cpu/simd/generic.h"
#endif

#ifdef __AVX2__
CH_INLINE int ch_count_mask_lanes(ch_lane_mask mask) { return ch_popcount(ch_get_mask_bits(mask)); }
CH_INLINE ch_simd_vector ch_simd_make_bit(ch_simd_vector index) { return 1U << index; }
#endif

// Loads one slot per lane, at `indices` times `scale` bytes.
CH_INLINE ch_slot_vectors ch_load_slots(const char *slots, const uint32_t *indices, size_t scale) {
  return ch_transpose_slots((ch_slot_vectors){ch_load_every_fourth_slot(slots, indices, scale, 0),
                                              ch_load_every_fourth_slot(slots, indices, scale, 1),
                                              ch_load_every_fourth_slot(slots, indices, scale, 2),
                                              ch_load_every_fourth_slot(slots, indices, scale, 3)});
}

// The extra entries that an array needs if it is read or written by vectors.
enum { CH_SIMD_PADDING = 16 };

CH_INLINE ch_simd_vector ch_simd_broadcast(uint32_t value) { return (ch_simd_vector){0} + value; }

CH_INLINE ch_simd_vector ch_simd_load(const uint32_t *source) {
  ch_simd_vector vector;
  memcpy(&vector, source, sizeof vector);
  return vector;
}

CH_INLINE void ch_simd_store(uint32_t *destination, ch_simd_vector vector) {
  memcpy(destination, &vector, sizeof vector);
}

// Copies the entries whose flag is 1, not 0, and returns their count. `destination` may be
// `source`.
CH_INLINE int ch_compress_array(uint32_t *destination, const uint32_t *source,
                                const uint32_t *flags, int count) {
  int output_count = 0, i = 0;
  for (; i + CH_SIMD_LANE_COUNT <= count; i += CH_SIMD_LANE_COUNT) {
    ch_lane_mask mask =
        ch_simd_test_nonzero(ch_make_prefix_mask(CH_SIMD_LANE_COUNT), ch_simd_load(flags + i));
    ch_simd_compress_store(destination + output_count, mask, ch_simd_load(source + i));
    output_count += ch_count_mask_lanes(mask);
  }
  for (; i < count; i++) {
    destination[output_count] = source[i];
    output_count += (int)flags[i];
  }
  return output_count;
}

#endif
