// A selection is a bit set with a rank query: the number of members before any position. That
// numbers the members in order without a sort. It is built from marks: one byte per position,
// nonzero for a member.
#ifndef CUHASH_KERNELS_ARRAY_SELECT_H
#define CUHASH_KERNELS_ARRAY_SELECT_H

#include "kernels/array/elements.h"
#include "kernels/runtime/target.h"

enum { CH_WORD_BITS = 32 };

typedef struct ch_selection {
  uint32_t *bits;
  int64_t *offsets;  // members in earlier words, with one more entry for the total
  int64_t word_count, count;
} ch_selection;

CH_INLINE int64_t ch_count_members_before(const ch_selection *selection, int64_t position) {
  int64_t word = position >> 5;
  return selection->offsets[word] +
         ch_popcount(selection->bits[word] & ((1U << (position & 31)) - 1));
}

// An item is a word.
typedef struct ch_pack_marks_job {
  ch_selection selection;
  const uint8_t *marks;
  int64_t position_count;
} ch_pack_marks_job;

// A bit for each of eight bytes that is not zero. The product gathers them into its top byte.
CH_INLINE uint32_t ch_get_nonzero_byte_mask(uint64_t bytes) {
  const uint64_t low = 0x7f7f7f7f7f7f7f7fULL;
  return (uint32_t)(((((bytes & low) + low) | bytes) & ~low) * 0x0002040810204081ULL >> 56);
}

CH_INLINE void ch_pack_marks_run(const ch_pack_marks_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t word = ch_get_item_index(run, lane),
            remaining_count = job->position_count - word * CH_WORD_BITS;
    const uint8_t *marks = job->marks + word * CH_WORD_BITS;
    uint32_t bits = 0;
    if (remaining_count >= CH_WORD_BITS && (uintptr_t)marks % 8 == 0) {
      for (int i = 0; i < 4; i++)
        bits |= ch_get_nonzero_byte_mask(((const uint64_t *)marks)[i]) << 8 * i;
    } else {
      for (int i = 0; i < ch_min(remaining_count, CH_WORD_BITS); i++)
        bits |= (uint32_t)(marks[i] != 0) << i;
    }
    job->selection.bits[word] = bits;
    job->selection.offsets[word] = ch_popcount(bits);
    if (remaining_count < CH_WORD_BITS) job->selection.offsets[word + 1] = 0;
  }
}
CH_DECLARE_ELEMENTWISE(pack_marks);

// To list members, an item is a word on the CPU. On a GPU it is one position, so that a warp's
// writes coalesce.
enum { CH_BITS_PER_LIST_ITEM = CH_LANE_STRIDE == 1 ? CH_WORD_BITS : 1 };

CH_INLINE uint32_t ch_get_list_item_bits(const ch_selection *selection, int64_t first) {
  return selection->bits[first >> 5] >> (first & 31) & UINT32_MAX >> (32 - CH_BITS_PER_LIST_ITEM);
}

// Lists the members, counted from `base`, as i32 or i64.
typedef struct ch_list_members_job {
  ch_elements output;
  ch_selection selection;
  int base;
} ch_list_members_job;

// Lists a word's members four positions at a time, with no branch for the CPU to mispredict. It
// overwrites up to four entries after them.
CH_INLINE void ch_list_dense_word(int32_t *output, uint32_t bits, uint32_t first) {
  static const uint32_t set_bit_indices[16][4] = {
      {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
      {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3}};
  for (uint32_t shift = 0; shift < CH_WORD_BITS; shift += 4) {
    uint32_t nibble = bits >> shift & 15, members[4];
    for (int i = 0; i < 4; i++) members[i] = set_bit_indices[nibble][i] + first + shift;
    memcpy(output, members, sizeof members);
    output += ch_popcount(nibble);
  }
}

CH_INLINE void ch_list_members_run(const ch_list_members_job *job, ch_run run) {
  const int64_t *offsets = job->selection.offsets;
  int64_t end = CH_LANE_STRIDE == 1 ? offsets[run.first + run.count] : 0;
  bool is_dense = CH_LANE_STRIDE == 1 && job->output.dtype == CUHASH_I32 &&
                  end - offsets[run.first] > run.count;
  CH_FOR_EACH_LANE (lane, run) {
    int64_t first = ch_get_item_index(run, lane) * CH_BITS_PER_LIST_ITEM;
    int64_t next = ch_count_members_before(&job->selection, first);
    uint32_t bits = ch_get_list_item_bits(&job->selection, first);
    if (is_dense && offsets[(first >> 5) + 1] + 4 <= end) {
      ch_list_dense_word((int32_t *)job->output.data + next, bits, (uint32_t)(first + job->base));
      continue;
    }
    for (; bits; bits &= bits - 1, next++) {
      int64_t member = first + ch_count_trailing_zeros(bits) + job->base;
      if (job->output.dtype == CUHASH_I32) {
        ((int32_t *)job->output.data)[next] = (int32_t)member;
      } else {
        ((int64_t *)job->output.data)[next] = member;
      }
    }
  }
}
CH_DECLARE_ELEMENTWISE(list_members);

#endif
