// Lists an index's keys. Rows are distinct, so ranking them in a selection sorts them.
#include "kernels/table/keys.h"
#include "src/table/rehash.h"

// A trie's first level resolves at least 16 of a row's 31 bits, and each later one at least 5.
enum { MIN_MARK_BITS = 16, MIN_DIGIT_BITS = 5 };
static_assert(MIN_MARK_BITS + (CH_MAX_TRIE_LEVELS - 1) * MIN_DIGIT_BITS >= 31);

// The max positions of a selection that ranks the index's rows.
static int64_t get_mark_limit(const ch_index *index) {
  return ch_max(index->key_count << MIN_DIGIT_BITS, 1 << MIN_MARK_BITS);
}

// The row list of an edited index has unused entries, so a list of its values replaces the layout.
static ch_layout_rows get_stored_rows(ch_call *call, const ch_index *index) {
  if (!index->edit_count) return (ch_layout_rows){index->view.layout, index->row_list_size};
  return (ch_layout_rows){{.rows = ch_list_index_values(call, index).data}, index->key_count};
}

static int64_t count_items(const ch_layout_rows *stored) {
  return stored->row_list_size + ch_count_layout_slots(&stored->layout);
}

ch_selection ch_index_select(ch_call *call, const ch_index *index) {
  ch_mark_rows_job job = {ch_allocate_marks(call, index->span), get_stored_rows(call, index)};
  CH_LAUNCH(call, mark_rows, job, count_items(&job.stored));
  return ch_select_marked_with_count(call, job.marks, index->span, index->key_count);
}

static void gather_wide_coords(ch_call *call, const ch_index *index, const cuhash_array *coords,
                               const cuhash_array *positions, int base) {
  cuhash_array stored = ch_make_matrix_shape(CUHASH_I32, index->span, coords->shape[1]);
  stored.data = (void *)index->view.coords;
  ch_gather_rows(call, coords, &stored, positions, base);
}

static cuhash_array gather_wide_rows(ch_call *call, const ch_index *index,
                                     const cuhash_array *positions, int base) {
  cuhash_array stored = ch_make_vector_shape(CUHASH_I32, index->span);
  stored.data = (void *)index->view.rows;
  cuhash_array rows = ch_allocate_temporary(call, *positions);
  ch_gather_rows(call, &rows, &stored, positions, base);
  return rows;
}

// On entry, `rows` holds positions in the view's `coords`.
static void list_wide_keys(ch_call *call, const ch_index *index, const cuhash_array *coords,
                           const cuhash_array *rows, int base) {
  gather_wide_coords(call, index, coords, rows, base);
  if (!index->view.rows) return;
  ch_offset_indices_job job = {rows->data, gather_wide_rows(call, index, rows, base).data, base};
  CH_LAUNCH(call, offset_indices, job, index->key_count);
}

// A map reuses rows, so they do not ascend with the positions.
static void sort_wide_keys(ch_call *call, const ch_index *index, const cuhash_array *coords,
                           const cuhash_array *rows, int base) {
  cuhash_array positions = ch_list_index_values(call, index);
  cuhash_array sorted_positions = ch_allocate_temporary(call, positions);
  ch_sort_arrays input = {gather_wide_rows(call, index, &positions, 0).data, positions.data};
  ch_sort_pairs(call, (ch_sort_arrays){rows->data, sorted_positions.data}, input, index->key_count,
                31);
  gather_wide_coords(call, index, coords, &sorted_positions, 0);
  ch_offset_indices_job job = {rows->data, rows->data, base};
  CH_LAUNCH(call, offset_indices, job, index->key_count);
}

static ch_row_trie build_row_trie(ch_call *call, const ch_index *index) {
  int64_t mark_limit = get_mark_limit(index);
  int shift = 0, digit_bits = MIN_DIGIT_BITS;
  while ((index->span - 1) >> shift >= mark_limit) shift++;
  while (index->key_count << (digit_bits + 1) <= mark_limit) digit_bits++;
  ch_mark_prefixes_job job = {.marks = ch_allocate_scratch(call, mark_limit, 1),
                              .stored = get_stored_rows(call, index)};
  for (int64_t position_count = ((index->span - 1) >> shift) + 1;;) {
    int level = job.trie.level_count++;
    job.trie.shifts[level] = shift;
    ch_fill_bytes(call, job.marks, 0, (size_t)position_count);
    CH_LAUNCH(call, mark_prefixes, job, count_items(&job.stored));
    // The key count bounds the selected prefixes, which avoids waiting for their exact count.
    job.trie.levels[level] =
        ch_select_marked_with_count(call, job.marks, position_count, index->key_count);
    if (shift == 0) return job.trie;
    digit_bits = (int)ch_min(digit_bits, shift);
    shift -= digit_bits;
    position_count = index->key_count << digit_bits;
  }
}

static void list_sparse_keys(ch_call *call, const ch_index *index, const cuhash_array *coords,
                             const cuhash_array *rows, int base) {
  ch_row_trie trie = build_row_trie(call, index);
  ch_unpack_sparse_job job = {
      {coords->data, index->view, trie.levels[trie.level_count - 1]}, trie, rows->data, base};
  CH_LAUNCH(call, unpack_sparse, job, ch_count_index_slots(index));
}

static void list_dense_keys(ch_call *call, const ch_index *index, const cuhash_array *coords,
                            const cuhash_array *rows, int base) {
  ch_selection marked = {};
  if (index->key_count == index->span) {
    ch_offset_indices_job job = {rows->data, NULL, base};
    CH_LAUNCH(call, offset_indices, job, index->key_count);
  } else {
    marked = ch_index_select(call, index);
    ch_list_members(call, rows, &marked, base);
  }
  if (index->view.codec.wide) {
    list_wide_keys(call, index, coords, rows, base);
  } else {
    ch_unpack_keys_job job = {coords->data, index->view, marked};
    CH_LAUNCH(call, unpack_keys, job, ch_count_index_slots(index));
  }
}

void ch_index_keys(ch_call *call, const ch_index *index, const cuhash_array *coords,
                   const cuhash_array *rows, int base) {
  if (!ch_is_ok(call) || index->key_count == 0) return;
  const cuhash_storage *mark = call->scratch;
  if (index->view.rows && index->edit_count) {
    sort_wide_keys(call, index, coords, rows, base);
  } else if (index->view.codec.wide || index->span <= get_mark_limit(index)) {
    // A wide index stores a key for each position of its span, which outweighs a mark for each.
    list_dense_keys(call, index, coords, rows, base);
  } else {
    list_sparse_keys(call, index, coords, rows, base);
  }
  ch_rewind_scratch(call, mark);
}

cuhash_status cuhash_keys(cuhash_table *table, int base, cuhash_array *coords, cuhash_array *rows,
                          cuhash_error *error) {
  ch_call call = ch_begin_table_read(table, error);
  if (ch_check_base(&call, base)) {
    int64_t count = table->index.key_count;
    cuhash_array keys =
        ch_prepare_result(&call, coords, ch_make_matrix_shape(CUHASH_I32, count, table->dims));
    cuhash_array stored_rows =
        ch_prepare_result(&call, rows, ch_make_vector_shape(CUHASH_I32, count));
    ch_index_keys(&call, &table->index, &keys, &stored_rows, base);
  }
  return ch_end_call(&call);
}
