// Elementwise kernels that list a table's keys in row order.
#ifndef CUHASH_KERNELS_TABLE_KEYS_H
#define CUHASH_KERNELS_TABLE_KEYS_H

#include "kernels/array/select.h"
#include "kernels/runtime/target.h"
#include "kernels/table/lookup.h"

// The rows that a layout stores, or a wide table's positions. The items are the `row_list_size`
// entries of `layout.rows` followed by the slots, so that no brick needs a loop.
typedef struct ch_layout_rows {
  ch_layout layout;
  int64_t row_list_size;
} ch_layout_rows;

// Returns the lanes that index `layout.rows`.
CH_INLINE ch_run ch_clip_to_row_list(const ch_layout_rows *stored, ch_run run) {
  return ch_clip_run(run, stored->row_list_size);
}

CH_INLINE ch_brick *ch_get_lane_brick(const ch_layout_rows *stored, ch_run run, int lane) {
  return &stored->layout.slots[ch_get_item_index(run, lane) - stored->row_list_size].brick;
}

// Selects the lanes that index a slot with exactly one cell.
CH_INLINE void ch_select_single_cells(ch_lane_set *selected, const ch_layout_rows *stored,
                                      ch_run run) {
  int list_lane_count = ch_clip_to_row_list(stored, run).count;
  ch_clear_lane_set(selected);
  if (list_lane_count == run.count) return;
  CH_FOR_EACH_LANE (lane, run) {
    if (lane >= list_lane_count)
      ch_add_lane_if(selected, lane, ch_popcount(ch_get_lane_brick(stored, run, lane)->mask) == 1);
  }
}

typedef struct ch_mark_rows_job {
  uint8_t *marks;
  ch_layout_rows stored;
} ch_mark_rows_job;

CH_INLINE void ch_mark_rows_run(const ch_mark_rows_job *job, ch_run run) {
  ch_run list_lanes = ch_clip_to_row_list(&job->stored, run);
  CH_FOR_EACH_LANE (lane, list_lanes)
    job->marks[job->stored.layout.rows[ch_get_item_index(run, lane)]] = 1;
  ch_lane_set single_cells;
  ch_select_single_cells(&single_cells, &job->stored, run);
  CH_FOR_EACH_SELECTED_LANE (lane, single_cells)
    job->marks[ch_get_lane_brick(&job->stored, run, lane)->base] = 1;
}
CH_DECLARE_ELEMENTWISE(mark_rows);

// Replaces each row by its rank among the marked ones.
typedef struct ch_rank_rows_job {
  ch_layout_rows stored;
  ch_selection marked;
} ch_rank_rows_job;

CH_INLINE void ch_rank_row(uint32_t *row, const ch_selection *marked) {
  *row = (uint32_t)ch_count_members_before(marked, *row);
}

CH_INLINE void ch_rank_rows_run(const ch_rank_rows_job *job, ch_run run) {
  ch_run list_lanes = ch_clip_to_row_list(&job->stored, run);
  CH_FOR_EACH_LANE (lane, list_lanes)
    ch_rank_row(job->stored.layout.rows + ch_get_item_index(run, lane), &job->marked);
  ch_lane_set single_cells;
  ch_select_single_cells(&single_cells, &job->stored, run);
  CH_FOR_EACH_SELECTED_LANE (lane, single_cells)
    ch_rank_row(&ch_get_lane_brick(&job->stored, run, lane)->base, &job->marked);
}
CH_DECLARE_ELEMENTWISE(rank_rows);

// Ranks rows that are too sparse for one selection over their whole range. Level 0 selects the
// prefixes `row >> shifts[0]`. Each later level selects among the extensions of the prefixes that
// the previous level selected, so its size follows the key count. The last shift is 0.
enum { CH_MAX_TRIE_LEVELS = 4 };

typedef struct ch_row_trie {
  ch_selection levels[CH_MAX_TRIE_LEVELS];
  int shifts[CH_MAX_TRIE_LEVELS];
  int level_count;
} ch_row_trie;

// The position of `row` in the last level. Reads only the selections of the earlier levels.
CH_INLINE int64_t ch_get_trie_position(const ch_row_trie *trie, uint32_t row) {
  int64_t position = row >> trie->shifts[0];
  for (int level = 1; level < trie->level_count; level++) {
    int digit_bits = trie->shifts[level - 1] - trie->shifts[level];
    uint32_t digit = row >> trie->shifts[level] & ((1U << digit_bits) - 1);
    position = ch_count_members_before(trie->levels + level - 1, position) << digit_bits | digit;
  }
  return position;
}

// Marks each row's position in the trie's last level. The items are those of mark_rows.
typedef struct ch_mark_prefixes_job {
  uint8_t *marks;
  ch_layout_rows stored;
  ch_row_trie trie;
} ch_mark_prefixes_job;

CH_INLINE void ch_mark_prefixes_run(const ch_mark_prefixes_job *job, ch_run run) {
  ch_run list_lanes = ch_clip_to_row_list(&job->stored, run);
  CH_FOR_EACH_LANE (lane, list_lanes) {
    job->marks[ch_get_trie_position(&job->trie,
                                    job->stored.layout.rows[ch_get_item_index(run, lane)])] = 1;
  }
  ch_lane_set single_cells;
  ch_select_single_cells(&single_cells, &job->stored, run);
  CH_FOR_EACH_SELECTED_LANE (lane, single_cells) {
    job->marks[ch_get_trie_position(&job->trie, ch_get_lane_brick(&job->stored, run, lane)->base)] =
        1;
  }
}
CH_DECLARE_ELEMENTWISE(mark_prefixes);

// Writes each key of a narrow table at its row's rank. An item is a slot.
typedef struct ch_unpack_keys_job {
  int32_t *coords;
  ch_view view;
  ch_selection marked;  // `words` is NULL if no row is missing, so rank equals row
} ch_unpack_keys_job;

// As unpack_keys, with ranks from a trie. It also writes each row, counted from `base`, at its
// rank.
typedef struct ch_unpack_sparse_job {
  ch_unpack_keys_job keys;  // `marked` is the trie's last level
  ch_row_trie trie;
  int32_t *rows;
  int base;
} ch_unpack_sparse_job;

// `sparse` is NULL unless `job` is its member.
CH_INLINE void ch_unpack_keys(const ch_unpack_keys_job *job, const ch_unpack_sparse_job *sparse,
                              ch_run run, ch_key_format format) {
  const ch_layout *layout = &job->view.layout;
  ch_lane_set occupied;
  ch_clear_lane_set(&occupied);
  CH_FOR_EACH_LANE (lane, run) {
    ch_brick brick = layout->slots[ch_get_item_index(run, lane)].brick;
    ch_prefetch(layout->rows + (brick.base & -(uint32_t)ch_has_multiple_cells(brick.mask)));
    ch_add_lane_if(&occupied, lane, brick.mask != 0);
  }
  CH_FOR_EACH_SELECTED_LANE (lane, occupied) {
    const ch_slot *slot = layout->slots + ch_get_item_index(run, lane);
    uint64_t fields = ch_unhash(&job->view.codec, slot->key);
    const uint32_t *row = ch_has_multiple_cells(slot->brick.mask) ? layout->rows + slot->brick.base
                                                                  : &slot->brick.base;
    for (uint32_t remaining = slot->brick.mask; remaining; remaining &= remaining - 1, row++) {
      int64_t position = sparse ? ch_get_trie_position(&sparse->trie, *row) : *row;
      int64_t rank =
          job->marked.word_count ? ch_count_members_before(&job->marked, position) : position;
      if (sparse) sparse->rows[rank] = (int32_t)*row + sparse->base;
      ch_unpack_key(job->coords + rank * format.dims, &job->view.codec, format, fields,
                    (uint32_t)ch_count_trailing_zeros(remaining));
    }
  }
}

CH_INLINE void ch_unpack_keys_run(const ch_unpack_keys_job *job, ch_run run) {
  ch_key_format xyz_format = {3, false}, batched_format = {4, false};
  if (job->view.codec.dims == xyz_format.dims) {
    ch_unpack_keys(job, NULL, run, xyz_format);
  } else if (job->view.codec.dims == batched_format.dims) {
    ch_unpack_keys(job, NULL, run, batched_format);
  } else {
    ch_unpack_keys(job, NULL, run, ch_get_key_format(&job->view.codec));
  }
}
CH_DECLARE_ELEMENTWISE(unpack_keys);

CH_INLINE void ch_unpack_sparse_run(const ch_unpack_sparse_job *job, ch_run run) {
  ch_unpack_keys(&job->keys, job, run, ch_get_key_format(&job->keys.view.codec));
}
CH_DECLARE_ELEMENTWISE(unpack_sparse);

// to[i] = from[i] + offset, or i + offset if `from` is NULL.
typedef struct ch_offset_indices_job {
  int32_t *to;
  const int32_t *from;
  int32_t offset;
} ch_offset_indices_job;

CH_INLINE void ch_offset_indices_run(const ch_offset_indices_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    job->to[item] = (job->from ? job->from[item] : (int32_t)item) + job->offset;
  }
}
CH_DECLARE_ELEMENTWISE(offset_indices);

// Records the index of the first row that is negative, not above its predecessor, or not below
// `end`. An item is a row.
typedef struct ch_check_ascending_job {
  const int32_t *rows;
  int64_t end;
  uint64_t *error_index;
} ch_check_ascending_job;

CH_INLINE void ch_check_ascending_run(const ch_check_ascending_job *job, ch_run run) {
  CH_FOR_EACH_LANE (lane, run) {
    int64_t item = ch_get_item_index(run, lane);
    if (job->rows[item] <= (item ? job->rows[item - 1] : -1) || job->rows[item] >= job->end) {
      ch_atomic_min(job->error_index, (uint64_t)item);
    }
  }
}
CH_DECLARE_ELEMENTWISE(check_ascending);

#endif
