// XGBoost's gradient-index page: scalars and counted vectors, each padded with zeros to 8 bytes.
#ifndef CUHASH_SRC_BINS_RAW_H
#define CUHASH_SRC_BINS_RAW_H

#include "src/bins/bins.h"
#include "src/support/read_buffer.h"

// In file order: enumerator, XGBoost's field name, element size, and whether it is a vector.
#define CH_RAW_FIELDS(X)                       \
  X(CH_CUT_VALUES, cut_values, 4, true)        \
  X(CH_CUT_PTRS, cut_ptrs, 4, true)            \
  X(CH_MIN_VALS, min_vals, 4, true)            \
  X(CH_CATEGORICAL, has_categorical, 1, false) \
  X(CH_MAX_CATEGORY, max_category, 4, false)   \
  X(CH_ROW_PTR, row_ptr, 8, true)              \
  X(CH_ROW_WIDTH, row_width, 1, false)         \
  X(CH_ROW_INDEX, row_index, 1, true)          \
  X(CH_HIT_COUNT, hit_count, 8, true)          \
  X(CH_MAX_BIN, max_bin, 4, false)             \
  X(CH_BASE_ROWID, base_rowid, 8, false)       \
  X(CH_IS_DENSE, is_dense, 1, false)           \
  X(CH_COL_INDEX, col_index, 1, true)          \
  X(CH_COL_TYPE, col_type, 1, true)            \
  X(CH_ROW_IND, row_ind, 8, true)              \
  X(CH_COL_OFFSETS, feature_offsets, 8, true)  \
  X(CH_MISSING, missing, 4, true)              \
  X(CH_COL_WIDTH, col_width, 1, false)         \
  X(CH_ANY_MISSING, any_missing, 1, false)

#define CH_FIELD_ID(id, name, size, is_vector) id,
enum { CH_RAW_FIELDS(CH_FIELD_ID) CH_RAW_FIELD_COUNT };
#undef CH_FIELD_ID

// Each release's value is the number of fields that it writes before `row_ptr`.
typedef enum ch_xgboost_release {
  CH_XGBOOST_3 = 0,
  CH_XGBOOST_2_0 = CH_CATEGORICAL,
  CH_XGBOOST_2_1 = CH_ROW_PTR,
  CH_ANY_RELEASE
} ch_xgboost_release;

typedef struct ch_raw_page {
  ch_xgboost_release release;
  uint64_t numbers[CH_RAW_FIELD_COUNT];  // a scalar's bits, or a vector's count
  void *elements[CH_RAW_FIELD_COUNT];    // a vector's data
  size_t offsets[CH_RAW_FIELD_COUNT];    // of a vector's elements within a page that was read
  size_t size;
} ch_raw_page;

// Returns the size of a field's data, excluding its first 8 bytes and its padding.
static inline uint64_t ch_get_field_size(const ch_raw_page *raw, int field) {
#define CH_FIELD_SIZE(id, name, size, is_vector) (is_vector) ? (size) : 0,
  static const uint8_t sizes[] = {CH_RAW_FIELDS(CH_FIELD_SIZE)};
#undef CH_FIELD_SIZE
  return raw->numbers[field] * sizes[field];
}

static inline uint64_t ch_pad_field_size(uint64_t bytes) { return (bytes + 7) / 8 * 8; }

// ---- Writing, from a page whose arrays are in host memory

// Returns the number of non-missing values in `column`.
uint64_t ch_count_column_values(const cuhash_page *page, int32_t column);
bool ch_is_column_sparse(const cuhash_page *page, int32_t column);

// Computes `numbers` and `size` for the encoding of `page`.
ch_raw_page ch_plan_raw_page(const cuhash_page *page);

// Writes the planned page into a host temporary, and points the plan's elements at it.
cuhash_array ch_write_raw_page(ch_call *call, const cuhash_page *page, ch_raw_page *plan);

// ---- Reading, from bytes that are aligned to 8

// Finds the fields of the page at `offset` of the window's input, and leaves `elements` NULL.
ch_raw_page ch_locate_raw_page(ch_call *call, ch_read_buffer *window, uint64_t offset,
                               ch_xgboost_release release);

// Finds the fields of the page at the start of `bytes`.
ch_raw_page ch_parse_raw_page(ch_call *call, const void *bytes, size_t size,
                              ch_xgboost_release release);

// Returns the page's cuts, or a copy of `expected_cuts`, which may be NULL, if it stores none.
cuhash_cuts *ch_read_raw_cuts(ch_call *call, const ch_raw_page *raw,
                              const cuhash_cuts *expected_cuts);

// Returns a non-owning page over the bytes of `raw`, which belong to `owner` unless it is NULL.
cuhash_page ch_view_raw_page(ch_call *call, const ch_raw_page *raw, cuhash_cuts *cuts,
                             cuhash_storage *owner);

// Requires that the rows are valid, and that re-encoding them reproduces every other field.
bool ch_check_raw_page(ch_call *call, const ch_raw_page *raw, const cuhash_page *page_view);

#endif
