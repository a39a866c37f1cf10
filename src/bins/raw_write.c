// Writes a page as XGBoost 2.1 does, deriving its columns from its rows.
#include "src/bins/raw.h"
#include "src/support/narrow.h"

enum { ROWS_PER_BLOCK = 512 };

uint64_t ch_count_column_values(const cuhash_page *page, int32_t column) {
  const ch_bin_tables *tables = &page->info.cuts->host;
  uint64_t count = 0;
  for (int32_t bin = tables->first_bins[column]; bin <= tables->last_bins[column]; bin++) {
    count += ((const uint64_t *)page->hits.data)[bin];
  }
  return count;
}

bool ch_is_column_sparse(const cuhash_page *page, int32_t column) {
  return (double)ch_count_column_values(page, column) <
         page->info.sparse_threshold * (double)page->info.rows;
}

// A sparse column has a slot for each value, and a dense one for each row.
static uint64_t count_column_slots(const cuhash_page *page, int32_t column) {
  return ch_is_column_sparse(page, column) ? ch_count_column_values(page, column)
                                           : (uint64_t)page->info.rows;
}

static void plan_columns(const cuhash_page *page, uint64_t *numbers) {
  int32_t column_count = page->info.cuts->list.columns;
  uint64_t slot_count = 0;
  bool any_sparse = false;
  for (int32_t j = 0; j < column_count; j++) {
    slot_count += count_column_slots(page, j);
    any_sparse |= ch_is_column_sparse(page, j);
  }
  numbers[CH_COL_INDEX] = slot_count * (uint64_t)page->info.width;
  numbers[CH_COL_TYPE] = (uint64_t)column_count;
  numbers[CH_ROW_IND] = any_sparse ? slot_count : 0;
  numbers[CH_COL_OFFSETS] = (uint64_t)column_count + 1;
  numbers[CH_MISSING] = (slot_count + 31) / 32;
  numbers[CH_COL_WIDTH] = (uint64_t)page->info.width;
  numbers[CH_ANY_MISSING] = !page->info.dense;
}

ch_raw_page ch_plan_raw_page(const cuhash_page *page) {
  const cuhash_cuts *cuts = page->info.cuts;
  ch_raw_page plan = {CH_XGBOOST_2_1,
                      {
                          [CH_CUT_VALUES] = (uint64_t)cuts->host.bin_count,
                          [CH_CUT_PTRS] = (uint64_t)cuts->host.column_count + 1,
                          [CH_MIN_VALS] = (uint64_t)cuts->host.column_count,
                          [CH_CATEGORICAL] = cuts->list.categorical,
                          [CH_ROW_PTR] = (uint64_t)page->info.rows + 1,
                          [CH_ROW_WIDTH] = cuhash_dtype_size(page->entries.dtype),
                          [CH_ROW_INDEX] = cuhash_bytes(&page->entries),
                          [CH_HIT_COUNT] = (uint64_t)cuts->host.bin_count,
                          [CH_MAX_BIN] = (uint64_t)cuts->list.max_bins,
                          [CH_BASE_ROWID] = (uint64_t)page->info.first_row,
                          [CH_IS_DENSE] = page->info.dense,
                          [CH_COL_WIDTH] = page->uninitialized_fields[0],
                          [CH_ANY_MISSING] = page->uninitialized_fields[1],
                      }};
  memcpy(plan.numbers + CH_MAX_CATEGORY, &cuts->max_category, sizeof(float));
  if (!page->omits_columns) plan_columns(page, plan.numbers);
  for (int field = 0; field < CH_RAW_FIELD_COUNT; field++) {
    plan.size += sizeof(uint64_t) + ch_pad_field_size(ch_get_field_size(&plan, field));
  }
  return plan;
}

CH_INLINE void store_bin(ch_elements destination, uint64_t slot, uint32_t bin) {
  if (destination.dtype == CUHASH_U8) {
    ((uint8_t *)destination.data)[slot] = (uint8_t)bin;
  } else if (destination.dtype == CUHASH_U16) {
    ((uint16_t *)destination.data)[slot] = (uint16_t)bin;
  } else {
    ((uint32_t *)destination.data)[slot] = bin;
  }
}

// A block of rows stays in cache while its columns are copied.
static void transpose_grid(const cuhash_page *page, void *slots) {
  ch_elements source = ch_get_elements(&page->entries), destination = {slots, source.dtype};
  int64_t row_count = page->info.rows, column_count = page->info.cuts->list.columns;
  for (int64_t first = 0; first < row_count; first += ROWS_PER_BLOCK) {
    int64_t end = ch_min(first + ROWS_PER_BLOCK, row_count);
    for (int64_t j = 0; j < column_count; j++) {
      for (int64_t row = first; row < end; row++) {
        store_bin(destination, (uint64_t)(j * row_count + row),
                  ch_load_bin(source, row * column_count + j));
      }
    }
  }
}

// `next_slots` initially has each column's first slot. XGBoost leaves a sparse column's `missing`
// bits set.
static void transpose_entries(const cuhash_page *page, const ch_raw_page *raw,
                              uint64_t *next_slots) {
  const ch_bin_tables tables = page->info.cuts->host;
  const int64_t *starts = page->row_starts.data;
  const int32_t *entries = page->entries.data;
  const uint8_t *is_sparse = raw->elements[CH_COL_TYPE];
  uint32_t *missing = memset(raw->elements[CH_MISSING], 0xff, ch_get_field_size(raw, CH_MISSING));
  uint64_t *slot_rows = raw->elements[CH_ROW_IND];
  ch_elements destination = {raw->elements[CH_COL_INDEX], ch_get_narrow_dtype(page->info.width)};
  for (int64_t row = 0; row < page->info.rows; row++) {
    for (int64_t index = starts[row]; index < starts[row + 1]; index++) {
      int32_t column = tables.bin_columns[entries[index]];
      uint64_t slot = is_sparse[column] ? next_slots[column]++ : next_slots[column] + (uint64_t)row;
      store_bin(destination, slot, (uint32_t)(entries[index] - tables.first_bins[column]));
      if (is_sparse[column]) {
        slot_rows[slot] = (uint64_t)row;
      } else {
        missing[slot / 32] &= ~(0x80000000U >> slot % 32);
      }
    }
  }
}

static void write_columns(ch_call *call, const cuhash_page *page, const ch_raw_page *raw) {
  int32_t column_count = page->info.cuts->list.columns;
  uint64_t *offsets = raw->elements[CH_COL_OFFSETS];
  for (int32_t j = 0; j < column_count; j++) {
    ((uint8_t *)raw->elements[CH_COL_TYPE])[j] = ch_is_column_sparse(page, j);
    offsets[j + 1] = offsets[j] + count_column_slots(page, j);
  }
  if (page->info.dense) {
    transpose_grid(page, raw->elements[CH_COL_INDEX]);
    return;
  }
  uint64_t *next_slots = ch_allocate_host_scratch(call, column_count, sizeof *next_slots);
  if (next_slots)
    transpose_entries(page, raw,
                      memcpy(next_slots, offsets, (size_t)column_count * sizeof *next_slots));
}

cuhash_array ch_write_raw_page(ch_call *call, const cuhash_page *page, ch_raw_page *plan) {
  cuhash_array bytes =
      ch_allocate_host_temporary(call, ch_make_vector_shape(CUHASH_U8, (int64_t)plan->size));
  if (!ch_is_ok(call)) return bytes;
  const cuhash_cut_list *list = &page->info.cuts->list;
  const void *sources[CH_RAW_FIELD_COUNT] = {
      [CH_CUT_VALUES] = list->uppers,      [CH_CUT_PTRS] = list->starts,
      [CH_MIN_VALS] = list->lowers,        [CH_ROW_PTR] = page->row_starts.data,
      [CH_ROW_INDEX] = page->entries.data, [CH_HIT_COUNT] = page->hits.data};
  uint64_t *word = bytes.data;
  for (int field = 0; field < CH_RAW_FIELD_COUNT; field++) {
    size_t size = ch_get_field_size(plan, field), copy_size = sources[field] ? size : 0;
    *word++ = plan->numbers[field];
    plan->elements[field] = word;
    if (copy_size) memcpy(word, sources[field], copy_size);
    memset((char *)word + copy_size, 0, ch_pad_field_size(size) - copy_size);
    word += ch_pad_field_size(size) / sizeof *word;
  }
  for (int64_t row = 0; page->info.dense && row <= page->info.rows; row++) {
    ((int64_t *)plan->elements[CH_ROW_PTR])[row] = row * list->columns;
  }
  if (!page->omits_columns) write_columns(call, page, plan);
  return bytes;
}

cuhash_status cuhash_page_encode(const cuhash_page *page, cuhash_array *bytes,
                                 cuhash_error *error) {
  ch_call call = ch_begin_call(ch_get_page_context(page), error);
  if (!ch_require(&call, bytes && !bytes->dtype, "bytes: a zero-initialized array expected")) {
    return ch_end_call(&call);
  }
  cuhash_page on_host = {
      page->info, .omits_columns = page->omits_columns,
      .uninitialized_fields = {page->uninitialized_fields[0], page->uninitialized_fields[1]}};
  on_host.entries = ch_prepare_host_operand(&call, &page->entries, "page");
  on_host.hits = ch_prepare_host_operand(&call, &page->hits, "page");
  if (!page->info.dense)
    on_host.row_starts = ch_prepare_host_operand(&call, &page->row_starts, "page");
  if (ch_is_ok(&call)) {
    ch_raw_page plan = ch_plan_raw_page(&on_host);
    cuhash_array encoded = ch_write_raw_page(&call, &on_host, &plan);
    if (ch_is_ok(&call)) *bytes = cuhash_retain(&encoded);
  }
  return ch_end_call(&call);
}
