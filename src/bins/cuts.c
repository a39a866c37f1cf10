// Cuts, and the tables that binning searches.
#include "src/bins/bins.h"
#include "src/support/narrow.h"

static int32_t get_max_column_bins(const cuhash_cut_list *list) {
  int64_t max_column_bins = 0;
  for (int32_t j = 0; j < list->columns; j++) {
    max_column_bins = ch_max(max_column_bins, (int64_t)list->starts[j + 1] - list->starts[j]);
  }
  return (int32_t)ch_min(max_column_bins, CUHASH_MAX_BINS);
}

static bool check_starts(ch_call *call, const cuhash_cut_list *list, cuhash_status error_status) {
  if (list->columns < 1)
    return ch_fail(call, error_status, "cuts: at least one column expected, got %d", list->columns);
  if (list->starts[0] != 0)
    return ch_fail(call, error_status, "cuts: starts[0] must be 0, got %u", list->starts[0]);
  for (int32_t j = 0; j < list->columns; j++) {
    if (list->starts[j + 1] <= list->starts[j]) {
      return ch_fail(call, error_status, "cuts: column %d has no bins", j + 1);
    }
  }
  return list->starts[list->columns] <= CUHASH_MAX_BINS ||
         ch_fail(call, error_status, "cuts: at most %d bins in total expected, got %u",
                 CUHASH_MAX_BINS, list->starts[list->columns]);
}

static bool check_bounds(ch_call *call, const cuhash_cut_list *list, cuhash_status error_status) {
  for (int32_t j = 0; j < list->columns; j++) {
    float previous = list->lowers[j];
    for (uint32_t bin = list->starts[j]; bin < list->starts[j + 1]; bin++) {
      float upper = list->uppers[bin];
      if (!(upper > previous || (upper == previous && bin == list->starts[j]))) {
        return ch_fail(call, error_status,
                       "cuts: column %d does not ascend as float32: %.9g comes after %.9g", j + 1,
                       upper, previous);
      }
      previous = upper;
    }
  }
  return true;
}

// A file does not record which columns are categorical, but XGBoost gives only those a lower bound
// of 0.
static bool is_categorical(const cuhash_cut_list *list, int32_t column) {
  bool matches = list->categorical && list->lowers[column] == 0;
  for (uint32_t bin = list->starts[column]; matches && bin < list->starts[column + 1]; bin++) {
    matches = list->uppers[bin] == (float)(bin - list->starts[column]);
  }
  return matches;
}

// The list and the tables share a block of 4-byte words, with the tables first.
static int64_t count_table_words(int64_t column_count, int64_t bin_count) {
  return 2 * (column_count + CH_BIN_PADDING) + 2 * bin_count;
}

static ch_bin_tables bind_tables(const void *block, ch_bin_tables tables) {
  tables.first_bins = block;
  tables.last_bins = tables.first_bins + tables.column_count + CH_BIN_PADDING;
  tables.bin_columns = tables.last_bins + tables.column_count + CH_BIN_PADDING;
  tables.lower_bounds = (const float *)(tables.bin_columns + tables.bin_count);
  return tables;
}

static void copy_list(cuhash_cuts *cuts, const cuhash_cut_list *list) {
  size_t column_count = (size_t)cuts->host.column_count, bin_count = (size_t)cuts->host.bin_count;
  float *uppers = (float *)cuts->host.lower_bounds + bin_count, *lowers = uppers + bin_count;
  cuts->list = *list;
  cuts->list.uppers = memcpy(uppers, list->uppers, bin_count * sizeof(float));
  cuts->list.lowers = memcpy(lowers, list->lowers, column_count * sizeof(float));
  cuts->list.starts =
      memcpy(lowers + column_count, list->starts, (column_count + 1) * sizeof(uint32_t));
}

static void fill_tables(cuhash_cuts *cuts) {
  const cuhash_cut_list *list = &cuts->list;
  int32_t *first_bins = (int32_t *)cuts->host.first_bins,
          *last_bins = (int32_t *)cuts->host.last_bins;
  for (int32_t i = 0; i < list->columns + CH_BIN_PADDING; i++) {
    first_bins[i] = (int32_t)list->starts[i % list->columns];
    last_bins[i] = (int32_t)list->starts[i % list->columns + 1] - 1;
  }
  cuts->max_category = -1;
  for (int32_t j = 0; j < list->columns; j++) {
    // A categorical cut is the minimum of its own bin; a numeric cut is that of the next bin.
    bool is_category = is_categorical(list, j);
    if (is_category) cuts->max_category = fmaxf(cuts->max_category, list->uppers[last_bins[j]]);
    for (int32_t bin = first_bins[j]; bin <= last_bins[j]; bin++) {
      ((int32_t *)cuts->host.bin_columns)[bin] = j;
      ((float *)cuts->host.lower_bounds)[bin] =
          list->uppers[bin - (!is_category && bin > first_bins[j])];
    }
  }
  cuts->list.categorical = cuts->max_category >= 0;
}

static void upload_tables(ch_call *call, cuhash_cuts *cuts) {
  cuts->device = cuts->host;
  if (call->context->device == CUHASH_CPU) return;
  int64_t word_count = count_table_words(cuts->host.column_count, cuts->host.bin_count);
  cuts->device_memory = ch_create_storage(call, call->context, word_count, sizeof(int32_t));
  if (!cuts->device_memory) return;
  cuts->device = bind_tables(cuts->device_memory->data, cuts->host);
  ch_copy_bytes(call, cuts->device_memory->data, cuts->host.first_bins,
                (size_t)word_count * sizeof(int32_t), CH_UPLOAD);
}

cuhash_cuts *ch_create_cuts(ch_call *call, const cuhash_cut_list *list,
                            cuhash_status error_status) {
  if (!ch_is_ok(call) || !check_starts(call, list, error_status) ||
      !check_bounds(call, list, error_status)) {
    return nullptr;
  }
  cuhash_cuts *cuts = ch_allocate_object(call, sizeof *cuts);
  if (!cuts) return nullptr;
  int32_t max_column_bins = get_max_column_bins(list);
  ch_bin_tables sizes = {.column_count = list->columns,
                         .bin_count = (int32_t)list->starts[list->columns]};
  sizes.initial_step =
      max_column_bins > 1 ? 1 << (31 - __builtin_clz((unsigned)max_column_bins - 1)) : 0;
  cuts->context = ch_retain_context(call->context);
  cuts->reference_count = 1;
  cuts->width = ch_get_narrow_width((uint64_t)ch_max(list->max_bins, max_column_bins) - 1);
  int64_t word_count = count_table_words(sizes.column_count, sizes.bin_count) + sizes.bin_count +
                       2LL * sizes.column_count + 1;
  cuts->host_memory = ch_create_storage(call, call->context->host, word_count, sizeof(int32_t));
  if (cuts->host_memory) {
    cuts->host = bind_tables(cuts->host_memory->data, sizes);
    copy_list(cuts, list);
    fill_tables(cuts);
    upload_tables(call, cuts);
  }
  if (ch_is_ok(call)) return cuts;
  cuhash_cuts_free(cuts);
  return nullptr;
}

cuhash_status cuhash_cuts_new(cuhash_context *context, const cuhash_cut_list *list,
                              cuhash_cuts **cuts, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (!ch_require(&call, cuts && list && list->starts && list->uppers && list->lowers,
                  "cuts, list, and its starts, uppers and lowers must not be NULL")) {
    return ch_end_call(&call);
  }
  cuhash_cut_list resolved = *list;
  int32_t max_column_bins = get_max_column_bins(list);
  int32_t min_bins = list->categorical ? 2 : (int32_t)ch_max(max_column_bins, 2);
  if (!resolved.max_bins) resolved.max_bins = (int32_t)ch_max(max_column_bins, CH_DEFAULT_BINS);
  ch_require(&call, resolved.max_bins >= min_bins, "max_bins: at least %d expected, got %d",
             min_bins, resolved.max_bins);
  *cuts = ch_create_cuts(&call, &resolved, CUHASH_INVALID);
  return ch_end_call(&call);
}

bool ch_has_same_bounds(const cuhash_cut_list *a, const cuhash_cut_list *b) {
  size_t column_count = (size_t)a->columns;
  return a->columns == b->columns &&
         memcmp(a->starts, b->starts, (column_count + 1) * sizeof(uint32_t)) == 0 &&
         memcmp(a->lowers, b->lowers, column_count * sizeof(float)) == 0 &&
         memcmp(a->uppers, b->uppers, a->starts[column_count] * sizeof(float)) == 0;
}

cuhash_cuts *cuhash_cuts_retain(cuhash_cuts *cuts) {
  if (cuts) __atomic_fetch_add(&cuts->reference_count, 1, __ATOMIC_RELAXED);
  return cuts;
}

void cuhash_cuts_free(cuhash_cuts *cuts) {
  if (!cuts || __atomic_sub_fetch(&cuts->reference_count, 1, __ATOMIC_ACQ_REL) > 0) return;
  cuhash_context *context = cuts->context;
  ch_release_storage(cuts->host_memory);
  ch_release_storage(cuts->device_memory);
  ch_free_object(context, cuts, sizeof *cuts);
  ch_release_context(context);
}

const cuhash_cut_list *cuhash_cuts_list(const cuhash_cuts *cuts) { return &cuts->list; }

cuhash_context *cuhash_cuts_context(const cuhash_cuts *cuts) { return cuts->context; }
