// Creates pages from values or bin numbers, and reads them by row and by column.
#include "src/bins/bins.h"
#include "src/support/narrow.h"

enum { ENTRIES_PER_THREAD = 131072, MAX_ENTRIES_PER_HISTOGRAM = 1 << 30 };

// ---- References

static cuhash_array retain_on_device(ch_call *call, const cuhash_array *array) {
  if (!array->dtype) return *array;
  cuhash_array on_device = ch_prepare_operand(call, array, "page");
  if (!on_device.owner) {
    on_device = ch_allocate_temporary(call, *array);
    ch_convert_into(call, &on_device, array, "page");
  }
  return cuhash_retain(&on_device);
}

cuhash_page *ch_clone_page(ch_call *call, const cuhash_page *page_view) {
  if (!ch_is_ok(call)) return nullptr;
  cuhash_cuts *cuts = page_view->info.cuts->context == call->context
                          ? cuhash_cuts_retain(page_view->info.cuts)
                          : ch_create_cuts(call, &page_view->info.cuts->list, CUHASH_INVALID);
  cuhash_page *page = ch_allocate_object(call, sizeof *page);
  if (!page) {
    cuhash_cuts_free(cuts);
    return nullptr;
  }
  *page = (cuhash_page){page_view->info, 1, .omits_columns = page_view->omits_columns,
                        .uninitialized_fields = {page_view->uninitialized_fields[0],
                                                 page_view->uninitialized_fields[1]}};
  page->info.cuts = cuts;
  page->entries = retain_on_device(call, &page_view->entries);
  page->row_starts = retain_on_device(call, &page_view->row_starts);
  page->hits = retain_on_device(call, &page_view->hits);
  if (ch_is_ok(call)) return page;
  cuhash_page_free(page);
  return nullptr;
}

cuhash_page *cuhash_page_retain(cuhash_page *page) {
  if (page) __atomic_fetch_add(&page->reference_count, 1, __ATOMIC_RELAXED);
  return page;
}

void cuhash_page_free(cuhash_page *page) {
  if (!page || __atomic_sub_fetch(&page->reference_count, 1, __ATOMIC_ACQ_REL) > 0) return;
  cuhash_cuts *cuts = page->info.cuts;
  cuhash_release(&page->entries);
  cuhash_release(&page->row_starts);
  cuhash_release(&page->hits);
  ch_free_object(cuts->context, page, sizeof *page);
  cuhash_cuts_free(cuts);
}

const cuhash_page_info *cuhash_page_about(const cuhash_page *page) { return &page->info; }

static ch_bin_rows get_bin_rows(const cuhash_page *page) {
  return (ch_bin_rows){page->info.cuts->device, ch_get_elements(&page->entries),
                       page->row_starts.data, page->info.rows};
}

// ---- Creation

cuhash_array ch_convert_bin_input(ch_call *call, const cuhash_array *array, cuhash_dtype dtype,
                                  const char *name) {
  cuhash_array input = ch_prepare_operand(call, array, name);
  ch_require(call, input.rank == 1 || input.rank == 2, "%s: N x D numbers expected, got %s", name,
             cuhash_describe(&input).text);
  ch_require(call, input.shape[0] <= CUHASH_MAX_ROWS, "%s: at most %d rows expected, got %" PRId64,
             name, CUHASH_MAX_ROWS, input.shape[0]);
  if (input.rank == 1) input.shape[1] = input.shape[0] > 0;
  input.rank = 2;
  return ch_ensure_dtype(call, &input, dtype, name);
}

bool ch_fail_infinite(ch_call *call, int64_t row, int64_t column) {
  return ch_fail(call, CUHASH_INVALID,
                 "values: row %" PRId64 ", column %" PRId64
                 " is infinite as float32; a finite number or NaN expected",
                 row + 1, column + 1);
}

static void report_invalid_element(ch_call *call, const cuhash_cuts *cuts,
                                   const cuhash_array *input, int base, int64_t index) {
  int64_t row = index / input->shape[1], column = index % input->shape[1];
  union {
    float value;
    int32_t number;
  } element = {};
  ch_copy_bytes(call, &element, (const float *)input->data + index, sizeof element, CH_DOWNLOAD);
  bool is_value = input->dtype == CUHASH_F32;
  if (is_value ? isnan(element.value) : element.number == base - 1) {
    ch_fail(call, CUHASH_INVALID, "dense: true, but row %" PRId64 ", column %" PRId64 " is missing",
            row + 1, column + 1);
  } else if (is_value) {
    ch_fail_infinite(call, row, column);
  } else {
    ch_fail(call, CUHASH_INVALID,
            "coords: %d to %d expected in row %" PRId64 ", column %" PRId64 ", got %d", base - 1,
            cuts->host.last_bins[column] - cuts->host.first_bins[column] + base, row + 1,
            column + 1, element.number);
  }
}

// Fills page_view->entries with a grid of local bins. Returns the selection of non-missing entries.
static ch_selection fill_grid(ch_call *call, cuhash_page *page_view, const cuhash_array *input,
                              int base, bool requires_dense) {
  const cuhash_cuts *cuts = page_view->info.cuts;
  int64_t count = cuhash_elements(input);
  page_view->entries =
      ch_allocate_temporary(call, ch_make_vector_shape(ch_get_narrow_dtype(cuts->width), count));
  struct ch_grid_job job = {cuts->device, ch_get_elements(&page_view->entries),
                            .input = input->data, .base = base, .requires_dense = requires_dense};
  job.present = ch_allocate_marks(call, count);
  job.error_index = ch_create_error_index(call);
  if (input->dtype == CUHASH_F32) {
    CH_LAUNCH(call, find_bins, job, count);
  } else {
    CH_LAUNCH(call, validate_bins, job, count);
  }
  int64_t error_index = ch_read_error_index(call, job.error_index);
  if (error_index >= 0) report_invalid_element(call, cuts, input, base, error_index);
  return ch_select_marked(call, job.present, count);
}

static void drop_missing(ch_call *call, cuhash_page *page_view, const ch_selection *present) {
  ch_compact_bins_job job = {get_bin_rows(page_view), *present};
  page_view->entries =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_U32, present->count));
  page_view->row_starts =
      ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I64, page_view->info.rows + 1));
  job.entries = page_view->entries.data;
  job.row_starts = page_view->row_starts.data;
  CH_LAUNCH(call, compact_bins, job, present->word_count);
}

static void count_hits(ch_call *call, cuhash_page *page_view) {
  int64_t bin_count = page_view->info.cuts->host.bin_count,
          entry_count = cuhash_elements(&page_view->entries);
  page_view->hits = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I64, bin_count));
  ch_fill_bytes(call, page_view->hits.data, 0, cuhash_bytes(&page_view->hits));
  ch_count_bins_job job = {get_bin_rows(page_view), page_view->hits.data,
                           .entry_count = entry_count, .chunk_size = 1};
  if (call->context->device != CUHASH_CPU) {
    CH_LAUNCH(call, count_bins, job, entry_count);
    return;
  }
  int64_t chunk_count =
      ch_max(ch_choose_thread_count(call, entry_count, ENTRIES_PER_THREAD + bin_count),
             ch_ceil_div(entry_count, MAX_ENTRIES_PER_HISTOGRAM));
  job.chunk_size = ch_ceil_div(entry_count, chunk_count);
  job.histograms = ch_allocate_scratch(call, chunk_count * bin_count, sizeof *job.histograms);
  ch_fill_bytes(call, job.histograms, 0,
                (size_t)(chunk_count * bin_count) * sizeof *job.histograms);
  CH_LAUNCH_PLANES(call, count_bins, job, 1, chunk_count);
}

static bool check_options(ch_call *call, const cuhash_page_options *options) {
  return ch_require(call, (unsigned)options->form <= CUHASH_NOT_DENSE, "form: %d is not a form",
                    (int)options->form) &&
         ch_require(call, options->sparse_threshold >= 0 && options->sparse_threshold <= 1,
                    "sparse_threshold: 0 to 1 expected, got %g", options->sparse_threshold);
}

// `dtype` is f32 for values, and i32 for bin numbers.
static cuhash_status create_page(cuhash_cuts *cuts, const cuhash_array *array, cuhash_dtype dtype,
                                 int base, const cuhash_page_options *options, cuhash_page **page,
                                 cuhash_error *error) {
  static const cuhash_page_options defaults = {.sparse_threshold = CUHASH_SPARSE_THRESHOLD};
  if (!options) options = &defaults;
  const char *name = dtype == CUHASH_F32 ? "values" : "coords";
  ch_call call = ch_begin_call(cuts ? cuts->context : nullptr, error);
  ch_require(&call, page, "page must not be NULL");
  ch_check_base(&call, base);
  check_options(&call, options);
  cuhash_array input = ch_convert_bin_input(&call, array, dtype, name);
  int64_t row_count = input.shape[0], column_count = input.shape[1];
  if (!cuts ||
      !ch_require(&call, column_count == cuts->host.column_count || (!row_count && !column_count),
                  "%s: %d columns expected, as in the cuts, got %" PRId64, name,
                  cuts->host.column_count, column_count)) {
    return ch_end_call(&call);
  }
  cuhash_page page_view = {
      {cuts, row_count, .width = cuts->width, .sparse_threshold = options->sparse_threshold}};
  ch_selection present = fill_grid(&call, &page_view, &input, base, options->form == CUHASH_DENSE);
  page_view.info.dense =
      present.count == row_count * column_count && options->form != CUHASH_NOT_DENSE;
  if (!page_view.info.dense) drop_missing(&call, &page_view, &present);
  count_hits(&call, &page_view);
  *page = ch_clone_page(&call, &page_view);
  return ch_end_call(&call);
}

cuhash_status cuhash_bin(cuhash_cuts *cuts, const cuhash_array *values,
                         const cuhash_page_options *options, cuhash_page **page,
                         cuhash_error *error) {
  return create_page(cuts, values, CUHASH_F32, 0, options, page, error);
}

cuhash_status cuhash_page_new(cuhash_cuts *cuts, const cuhash_array *coords, int base,
                              const cuhash_page_options *options, cuhash_page **page,
                              cuhash_error *error) {
  return create_page(cuts, coords, CUHASH_I32, base, options, page, error);
}

// ---- Reading

cuhash_status cuhash_page_coords(const cuhash_page *page, int base, cuhash_array *out,
                                 cuhash_error *error) {
  ch_call call = ch_begin_call(ch_get_page_context(page), error);
  if (!ch_check_base(&call, base)) return ch_end_call(&call);
  struct ch_read_bins_job job = {get_bin_rows(page), .base = base};
  cuhash_array coords = ch_prepare_result(
      &call, out,
      ch_make_matrix_shape(CUHASH_I32, job.page.row_count, job.page.tables.column_count));
  job.output = coords.data;
  if (page->info.dense) {
    CH_LAUNCH(&call, widen_bins, job, cuhash_elements(&coords));
  } else {
    ch_fill_bytes(&call, coords.data, base ? 0 : 0xff, cuhash_bytes(&coords));
    CH_LAUNCH(&call, scatter_bins, job, job.page.row_count);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_page_hits(const cuhash_page *page, cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(ch_get_page_context(page), error);
  if (ch_is_ok(&call)) ch_publish_result(&call, out, &page->hits);
  return ch_end_call(&call);
}

cuhash_status cuhash_page_column(const cuhash_page *page, int32_t column, int base,
                                 cuhash_array *bins, cuhash_array *rows, cuhash_error *error) {
  ch_call call = ch_begin_call(ch_get_page_context(page), error);
  if (!ch_check_base(&call, base) ||
      !ch_require(&call, column >= 0 && column < page->info.cuts->host.column_count,
                  "column: 1 to %d expected, got %" PRId64, page->info.cuts->host.column_count,
                  (int64_t)column + 1)) {
    return ch_end_call(&call);
  }
  cuhash_array column_bins =
      ch_allocate_temporary(&call, ch_make_vector_shape(CUHASH_I32, page->info.rows));
  ch_extract_column_job job = {get_bin_rows(page), column_bins.data, base, column,
                               ch_allocate_marks(&call, page->info.rows)};
  CH_LAUNCH(&call, extract_column, job, page->info.rows);
  ch_selection present = ch_select_marked(&call, job.present, page->info.rows);
  cuhash_array row_numbers =
      ch_prepare_result(&call, rows, ch_make_vector_shape(CUHASH_I32, present.count));
  cuhash_array selected_bins =
      ch_prepare_result(&call, bins, ch_make_vector_shape(CUHASH_I32, present.count));
  ch_list_members(&call, &row_numbers, &present, base);
  ch_gather_rows(&call, &selected_bins, &column_bins, &row_numbers, base);
  return ch_end_call(&call);
}
