// The representation of cuts and pages.
#ifndef CUHASH_SRC_BINS_BINS_H
#define CUHASH_SRC_BINS_BINS_H

#include "kernels/bins/bins.h"
#include "src/array/array.h"

enum { CH_DEFAULT_BINS = 256 };

struct cuhash_cuts {
  cuhash_context *context;
  size_t reference_count;
  cuhash_cut_list list;
  ch_bin_tables host, device;
  int width;           // bytes in a local bin
  float max_category;  // -1 if no column holds categories
  cuhash_storage *host_memory, *device_memory;
};

// The column-major view is not stored. It is derived from the rows on access and on saving.
struct cuhash_page {
  cuhash_page_info info;
  size_t reference_count;
  cuhash_array entries, row_starts, hits;  // as in ch_bin_rows; a dense page has no `row_starts`
  // XGBoost's `approx` method omits the columns and leaves col_width and any_missing
  // uninitialized. Their values are saved verbatim.
  bool omits_columns;
  uint8_t uninitialized_fields[2];
};

// Validates and copies `list`, whose `max_bins` must be set. Fails with `error_status` if invalid.
cuhash_cuts *ch_create_cuts(ch_call *call, const cuhash_cut_list *list, cuhash_status error_status);

// Returns whether the bounds are bitwise equal.
bool ch_has_same_bounds(const cuhash_cut_list *a, const cuhash_cut_list *b);

// Converts `array` (N or N x D) to N x D of `dtype` on the call's device. An empty vector gives 0 x
// 0.
cuhash_array ch_convert_bin_input(ch_call *call, const cuhash_array *array, cuhash_dtype dtype,
                                  const char *name);

bool ch_fail_infinite(ch_call *call, int64_t row, int64_t column);

// Copies `page_view` to the call's device, sharing the arrays that are on it and have an owner.
cuhash_page *ch_clone_page(ch_call *call, const cuhash_page *page_view);

static inline cuhash_context *ch_get_page_context(const cuhash_page *page) {
  return page ? page->info.cuts->context : nullptr;
}

#endif
