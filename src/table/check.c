// Verifies query results against an independent reference: a linear-probing table of row indices
// that hashes with xxHash and compares whole keys.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "src/array/array.h"

enum { PREFETCH_DISTANCE = 16 };

typedef struct reference_table {
  const char *keys;
  size_t key_bytes;
  int32_t *rows;  // -1 where empty
  uint64_t mask;
} reference_table;

static uint64_t get_home_slot(const reference_table *table, const char *key) {
  return XXH3_64bits(key, table->key_bytes) & table->mask;
}

// Returns the entry that holds the key at `row` of `keys`, or the empty entry that ends its probe.
static int32_t *find_entry(const reference_table *table, const cuhash_array *keys, int64_t row) {
  const char *key = (const char *)keys->data + (size_t)row * table->key_bytes;
  if (row + PREFETCH_DISTANCE < ch_get_row_count(keys)) {
    __builtin_prefetch(table->rows +
                       get_home_slot(table, key + PREFETCH_DISTANCE * table->key_bytes));
  }
  uint64_t slot = get_home_slot(table, key);
  while (table->rows[slot] >= 0 &&
         memcmp(table->keys + (size_t)table->rows[slot] * table->key_bytes, key,
                table->key_bytes) != 0) {
    slot = (slot + 1) & table->mask;
  }
  return table->rows + slot;
}

static void check_rows(ch_call *call, const cuhash_array *keys, const cuhash_array *queries,
                       const cuhash_array *rows, int base, cuhash_verdict *verdict) {
  int64_t capacity = 2;
  while (capacity < 4 * ch_get_row_count(keys)) capacity *= 2;
  reference_table table = {keys->data, (size_t)queries->shape[1] * sizeof(int32_t),
                           ch_allocate_scratch(call, capacity, sizeof(int32_t)),
                           (uint64_t)capacity - 1};
  ch_fill_bytes(call, table.rows, 0xff, (size_t)capacity * sizeof(int32_t));
  *verdict = (cuhash_verdict){.query = -1};
  if (!ch_is_ok(call) || ch_get_row_count(queries) == 0) return;
  for (int64_t row = 0; row < ch_get_row_count(keys); row++) {
    int32_t *entry = find_entry(&table, keys, row);
    if (*entry < 0) *entry = (int32_t)row;
  }
  for (int64_t query = 0; query < ch_get_row_count(queries); query++) {
    int64_t expected = *find_entry(&table, queries, query) + base;
    int64_t actual = ch_get_element_i64(ch_get_elements(rows), query);
    if (actual != expected) {
      *verdict = (cuhash_verdict){query, expected, actual};
      return;
    }
  }
}

cuhash_status cuhash_check(cuhash_context *context, const cuhash_array *coords,
                           const cuhash_array *queries, const cuhash_array *rows, int base,
                           cuhash_verdict *verdict, cuhash_error *error) {
  ch_call outer = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_host_operand(&outer, coords, "coords");
  cuhash_array query_keys = ch_prepare_host_operand(&outer, queries, "queries");
  cuhash_array actual_rows = ch_prepare_host_operand(&outer, rows, "rows");
  if (!ch_check_base(&outer, base) || !ch_require(&outer, verdict, "verdict must not be NULL")) {
    return ch_end_call(&outer);
  }
  ch_call call = ch_begin_call(context->host, error);
  keys = ch_prepare_coords(&call, &keys, "coords");
  query_keys = ch_prepare_coords(&call, &query_keys, "queries");
  if (actual_rows.dtype != CUHASH_I32)
    actual_rows = ch_ensure_dtype(&call, &actual_rows, CUHASH_I64, "rows");
  ch_require(&call, keys.shape[1] == query_keys.shape[1] || !keys.shape[1] || !query_keys.shape[1],
             "queries must have the %" PRId64 " dimensions of coords, got %" PRId64, keys.shape[1],
             query_keys.shape[1]);
  if (ch_require(&call,
                 actual_rows.rank == 1 && actual_rows.shape[0] == ch_get_row_count(&query_keys),
                 "rows must have one entry for each of %" PRId64 " queries, got %s",
                 ch_get_row_count(&query_keys), cuhash_describe(&actual_rows).text)) {
    check_rows(&call, &keys, &query_keys, &actual_rows, base, verdict);
  }
  ch_set_status(&outer, ch_end_call(&call));
  return ch_end_call(&outer);
}
