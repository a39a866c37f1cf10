// Reads the pages of XGBoost 2.0, 2.1 and 3. They have no version field or checksum, but the rows
// determine every field after the cuts, so a page is validated by re-encoding it.
#include "src/bins/raw.h"
#include "src/support/narrow.h"

#define FIELD_INFO(id, name, size, is_vector) {#name, size, is_vector},
static const struct {
  const char *name;
  uint64_t size;
  bool is_vector;
} fields[] = {CH_RAW_FIELDS(FIELD_INFO)};

static bool has_field(const ch_raw_page *raw, int field) {
  return field < (int)raw->release || field >= CH_ROW_PTR;
}

static bool reject_field(ch_call *call, const ch_raw_page *raw, int field) {
  return ch_fail(call, CUHASH_BAD_FILE, "damaged%s: %s is inconsistent with the rest of the page",
                 raw->release == CH_XGBOOST_3 ? ", or binned with other cuts" : "",
                 fields[field].name);
}

// ---- Finding the fields

// These range checks, and the end of the input, distinguish the releases.
static bool is_plausible(const ch_raw_page *raw, int field) {
  uint64_t number = raw->numbers[field];
  switch (field) {
    case CH_MIN_VALS: return number > 0 && number + 1 == raw->numbers[CH_CUT_PTRS];
    case CH_MAX_CATEGORY: return number <= UINT32_MAX;
    case CH_ROW_PTR: return number > 0 && number - 1 <= CUHASH_MAX_ROWS;
    case CH_ROW_WIDTH: return number == 1 || number == 2 || number == 4;
    case CH_MAX_BIN: return number > 0 && number <= INT32_MAX;
    case CH_BASE_ROWID: return number <= INT64_MAX / 2;
    case CH_CATEGORICAL:
    case CH_IS_DENSE: return number <= 1;
    case CH_COL_WIDTH:
    case CH_ANY_MISSING: return number <= UINT8_MAX;
    default: return true;
  }
}

typedef struct parse_result {
  ch_raw_page raw;    // `size` is the number of bytes parsed
  int field;          // the field that failed, or CH_RAW_FIELD_COUNT
  bool is_truncated;  // that field extends past the end of the input
} parse_result;

// Returns 0 if the read fails.
static uint64_t read_integer(ch_read_buffer *window, uint64_t offset, size_t size) {
  uint64_t value = 0;
  const unsigned char *bytes =
      size ? ch_read_buffer_fetch(window, offset, size, window->capacity) : nullptr;
  if (bytes) memcpy(&value, bytes, size);
  return value;
}

static parse_result try_release(ch_read_buffer *window, uint64_t offset,
                                ch_xgboost_release release) {
  size_t size = window->input->size - offset;
  parse_result result = {{release}};
  ch_raw_page *raw = &result.raw;
  for (; result.field < CH_RAW_FIELD_COUNT; result.field++) {
    int field = result.field;
    if (!has_field(raw, field)) continue;
    size_t remaining_size = (size - raw->size) / 8 * 8;
    if (remaining_size) raw->numbers[field] = read_integer(window, offset + raw->size, 8);
    result.is_truncated =
        !remaining_size || (fields[field].is_vector &&
                            raw->numbers[field] > (remaining_size - 8) / fields[field].size);
    if (result.is_truncated || !is_plausible(raw, field)) break;
    uint64_t data_size = ch_get_field_size(raw, field);
    raw->offsets[field] = raw->size + 8;
    if (read_integer(window, offset + raw->offsets[field] + data_size,
                     ch_pad_field_size(data_size) - data_size))
      break;
    raw->size += 8 + ch_pad_field_size(data_size);
  }
  return result;
}

ch_raw_page ch_locate_raw_page(ch_call *call, ch_read_buffer *window, uint64_t offset,
                               ch_xgboost_release release) {
  static const ch_xgboost_release older_releases[] = {CH_XGBOOST_2_0, CH_XGBOOST_3};
  if (!ch_is_ok(call)) return (ch_raw_page){};
  parse_result best =
      try_release(window, offset, release == CH_ANY_RELEASE ? CH_XGBOOST_2_1 : release);
  for (int i = 0; release == CH_ANY_RELEASE && best.field < CH_RAW_FIELD_COUNT && i < 2; i++) {
    parse_result other = try_release(window, offset, older_releases[i]);
    if (other.field == CH_RAW_FIELD_COUNT || other.raw.size > best.raw.size) best = other;
  }
  if (best.field < CH_RAW_FIELD_COUNT) {
    ch_fail(call, CUHASH_BAD_FILE, "%s, or not a page of XGBoost 2 or 3: %s %s",
            best.is_truncated ? "truncated" : "damaged", fields[best.field].name,
            best.is_truncated ? "runs past the end" : "is not valid");
  }
  return best.raw;
}

ch_raw_page ch_parse_raw_page(ch_call *call, const void *bytes, size_t size,
                              ch_xgboost_release release) {
  // The window already holds all of the input, so it never reads.
  ch_read_buffer window = {&(ch_input){bytes, size}, &(int){}, (unsigned char *)bytes, .end = size};
  ch_raw_page raw = ch_locate_raw_page(call, &window, 0, release);
  for (int field = 0; ch_is_ok(call) && field < CH_RAW_FIELD_COUNT; field++) {
    if (has_field(&raw, field)) raw.elements[field] = (char *)bytes + raw.offsets[field];
  }
  return raw;
}

// ---- Interpreting the fields

cuhash_cuts *ch_read_raw_cuts(ch_call *call, const ch_raw_page *raw,
                              const cuhash_cuts *expected_cuts) {
  if (!ch_is_ok(call)) return nullptr;
  cuhash_cut_list list = {};
  if (raw->elements[CH_CUT_PTRS]) {
    uint64_t column_count = raw->numbers[CH_MIN_VALS];
    list = (cuhash_cut_list){(int32_t)column_count, raw->elements[CH_CUT_PTRS],
                             raw->elements[CH_CUT_VALUES], raw->elements[CH_MIN_VALS]};
    list.categorical = raw->release == CH_XGBOOST_2_0 || raw->numbers[CH_CATEGORICAL];
    if (column_count > CUHASH_MAX_BINS ||
        list.starts[column_count] != raw->numbers[CH_CUT_VALUES]) {
      reject_field(call, raw, CH_CUT_PTRS);
    } else if (expected_cuts && !ch_has_same_bounds(&list, &expected_cuts->list)) {
      ch_fail(call, CUHASH_BAD_FILE, "its cuts differ from the option `cuts`");
    }
  } else if (expected_cuts) {
    list = expected_cuts->list;
  } else {
    ch_fail(call, CUHASH_BAD_FILE, "a page of XGBoost 3 holds no cuts; pass the option `cuts`");
  }
  list.max_bins = (int32_t)raw->numbers[CH_MAX_BIN];
  return ch_create_cuts(call, &list, CUHASH_BAD_FILE);
}

// The threshold is not stored. Keeps the default if it reproduces `is_sparse`.
static void infer_threshold(cuhash_page *page_view, const uint8_t *is_sparse) {
  bool default_matches = true;
  double max_sparse_count = -1;
  for (int32_t j = 0; j < page_view->info.cuts->list.columns; j++) {
    default_matches &= is_sparse[j] == ch_is_column_sparse(page_view, j);
    if (is_sparse[j])
      max_sparse_count = fmax(max_sparse_count, (double)ch_count_column_values(page_view, j));
  }
  if (default_matches) return;
  double threshold = (max_sparse_count + 0.5) / (double)ch_max(page_view->info.rows, 1);
  page_view->info.sparse_threshold = fmin(fmax(threshold, 0), 1);
}

static cuhash_array get_field_view(const ch_raw_page *raw, int field, cuhash_dtype dtype,
                                   cuhash_storage *owner) {
  cuhash_array view = ch_make_vector_shape(
      dtype, (int64_t)(ch_get_field_size(raw, field) / cuhash_dtype_size(dtype)));
  view.data = raw->elements[field];
  view.owner = owner;
  return view;
}

cuhash_page ch_view_raw_page(ch_call *call, const ch_raw_page *raw, cuhash_cuts *cuts,
                             cuhash_storage *owner) {
  if (!ch_is_ok(call)) return (cuhash_page){};
  const uint64_t *numbers = raw->numbers;
  const uint8_t *is_sparse = raw->elements[CH_COL_TYPE];
  bool dense = numbers[CH_IS_DENSE];
  cuhash_page page_view = {
      {cuts, (int64_t)numbers[CH_ROW_PTR] - 1, (int64_t)numbers[CH_BASE_ROWID], cuts->width, dense,
       CUHASH_SPARSE_THRESHOLD},
      .entries =
          get_field_view(raw, CH_ROW_INDEX, ch_get_narrow_dtype(dense ? cuts->width : 4), owner),
      .hits = get_field_view(raw, CH_HIT_COUNT, CUHASH_I64, owner),
      .omits_columns = !numbers[CH_COL_TYPE],
      .uninitialized_fields = {(uint8_t)numbers[CH_COL_WIDTH], (uint8_t)numbers[CH_ANY_MISSING]}};
  if (!dense) page_view.row_starts = get_field_view(raw, CH_ROW_PTR, CUHASH_I64, owner);
  if (numbers[CH_HIT_COUNT] != (uint64_t)cuts->host.bin_count) {
    reject_field(call, raw, CH_HIT_COUNT);
  } else if (is_sparse && numbers[CH_COL_TYPE] == (uint64_t)cuts->host.column_count) {
    infer_threshold(&page_view, is_sparse);
  }
  return page_view;
}

// ---- Checking

// Both functions count into `hits`, and return whether every entry is a valid bin and no row has
// two entries in one column.
static bool count_grid(const cuhash_page *page, int64_t *hits) {
  const ch_bin_tables tables = page->info.cuts->host;
  ch_elements entries = ch_get_elements(&page->entries);
  int64_t count = cuhash_elements(&page->entries);
  if (count != page->info.rows * tables.column_count) return false;
  for (int64_t first = 0; first < count; first += CH_BIN_PADDING) {
    int64_t column = first % tables.column_count, length = ch_min(CH_BIN_PADDING, count - first);
    for (int64_t i = 0; i < length; i++) {
      int64_t bin = (int64_t)tables.first_bins[column + i] + ch_load_bin(entries, first + i);
      if (bin > tables.last_bins[column + i]) return false;
      hits[bin]++;
    }
  }
  return true;
}

static bool count_entries(const cuhash_page *page, int64_t *hits, int64_t *column_row_ends) {
  const ch_bin_tables tables = page->info.cuts->host;
  const int64_t *starts = page->row_starts.data;
  const uint32_t *entries = page->entries.data;
  int64_t count = cuhash_elements(&page->entries);
  if (starts[0] != 0 || starts[page->info.rows] != count) return false;
  for (int64_t row = 0; row < page->info.rows; row++) {
    if (starts[row + 1] < starts[row] || starts[row + 1] > count) return false;
    for (int64_t index = starts[row]; index < starts[row + 1]; index++) {
      uint32_t bin = entries[index];
      if (bin >= (uint32_t)tables.bin_count || column_row_ends[tables.bin_columns[bin]] > row)
        return false;
      column_row_ends[tables.bin_columns[bin]] = row + 1;
      hits[bin]++;
    }
  }
  return true;
}

static bool check_rows(ch_call *call, const ch_raw_page *raw, const cuhash_page *page_view) {
  int64_t bin_count = page_view->info.cuts->host.bin_count,
          counter_count = bin_count + page_view->info.cuts->host.column_count;
  int64_t *hits = ch_allocate_host_scratch(call, counter_count, sizeof *hits);
  if (!hits) return false;
  memset(hits, 0, (size_t)counter_count * sizeof *hits);
  bool has_starts = page_view->row_starts.data;
  if (!(has_starts ? count_entries(page_view, hits, hits + bin_count)
                   : count_grid(page_view, hits))) {
    return reject_field(call, raw, CH_ROW_INDEX);
  }
  return memcmp(hits, page_view->hits.data, cuhash_bytes(&page_view->hits)) == 0 ||
         reject_field(call, raw, CH_HIT_COUNT);
}

bool ch_check_raw_page(ch_call *call, const ch_raw_page *raw, const cuhash_page *page_view) {
  const cuhash_storage *mark = call->scratch;
  if (!ch_is_ok(call) || !check_rows(call, raw, page_view)) return false;
  // The sizes are compared first, so that re-encoding allocates no more than the input size.
  ch_raw_page reencoded = ch_plan_raw_page(page_view);
  for (int field = 0; field < CH_RAW_FIELD_COUNT; field++) {
    if (has_field(raw, field) && raw->numbers[field] != reencoded.numbers[field]) {
      return reject_field(call, raw, field);
    }
  }
  ch_write_raw_page(call, page_view, &reencoded);
  for (int field = 0; ch_is_ok(call) && field < CH_RAW_FIELD_COUNT; field++) {
    if (has_field(raw, field) && memcmp(raw->elements[field], reencoded.elements[field],
                                        ch_get_field_size(raw, field)) != 0) {
      reject_field(call, raw, field);
    }
  }
  ch_rewind_scratch(call, mark);
  return ch_is_ok(call);
}

cuhash_status cuhash_page_decode(cuhash_context *context, const void *bytes, size_t size,
                                 const cuhash_cuts *cuts, cuhash_page **page, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (!ch_require(&call, bytes && page, "bytes and page must not be NULL")) {
    return ch_end_call(&call);
  }
  if ((uintptr_t)bytes % 8 != 0) {
    void *aligned = ch_allocate_host_scratch(&call, 1, size);
    if (aligned) bytes = memcpy(aligned, bytes, size);
  }
  ch_raw_page raw = ch_parse_raw_page(&call, bytes, size, CH_ANY_RELEASE);
  if (!ch_is_ok(&call)) return ch_end_call(&call);
  if (raw.size < size) {
    ch_fail(&call, CUHASH_BAD_FILE, "one page expected, but %zu bytes follow it", size - raw.size);
  }
  cuhash_cuts *page_cuts = ch_read_raw_cuts(&call, &raw, cuts);
  cuhash_page page_view = ch_view_raw_page(&call, &raw, page_cuts, nullptr);
  ch_check_raw_page(&call, &raw, &page_view);
  *page = ch_clone_page(&call, &page_view);
  cuhash_cuts_free(page_cuts);
  return ch_end_call(&call);
}
