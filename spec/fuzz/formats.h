// The fuzz targets of cuhash_load: a file is rejected, or has the same rows loaded as in chunks.
#ifndef CUHASH_SPEC_FUZZ_FORMATS_H
#define CUHASH_SPEC_FUZZ_FORMATS_H

#include "fuzz.h"

static void compare_rows(const cuhash_array *loaded, int64_t first, const cuhash_array *chunk) {
  cuhash_array expected = cuhash_slice(loaded, first, chunk->shape[0]);
  CHECK(strcmp(cuhash_describe(&expected).text, cuhash_describe(chunk).text) == 0);
  CHECK(!cuhash_bytes(chunk) || memcmp(expected.data, chunk->data, cuhash_bytes(chunk)) == 0);
}

static void compare_chunks(const char *path, const cuhash_read_options *options,
                           const cuhash_data *loaded) {
  cuhash_reader *reader = NULL;
  CHECK_OK(cuhash_reader_open(get_fuzz_context(), path, options, &reader, &error));
  for (int64_t first = 0, rows = cuhash_reader_rows(reader); first < rows;
       first = cuhash_reader_position(reader)) {
    cuhash_data chunk = {0};
    CHECK_OK(cuhash_reader_next(reader, rows / 3 + 1, &chunk, &error));
    compare_rows(&loaded->values, first, &chunk.values);
    CHECK(chunk.field_count == loaded->field_count);
    for (int i = 0; i < chunk.field_count; i++) {
      compare_rows(&loaded->fields[i].values, first, &chunk.fields[i].values);
    }
    cuhash_data_release(&chunk);
  }
  cuhash_reader_free(reader);
}

// With its header, a loaded file is rejected by the writer or reads back with the same row count.
static void check_round_trip(const char *format, const cuhash_data *loaded) {
  cuhash_write_options write_options = {sizeof write_options, format, loaded->fields,
                                        loaded->field_count, &loaded->header};
  const char *path = write_fuzz_file((const uint8_t *)"", 0);
  cuhash_status status =
      cuhash_save(get_fuzz_context(), &loaded->values, path, &write_options, NULL);
  CHECK(status == CUHASH_OK || status == CUHASH_INVALID);
  if (status != CUHASH_OK) return;
  cuhash_read_options options = {sizeof options, format};
  cuhash_data copy = {0};
  CHECK_OK(cuhash_load(get_fuzz_context(), path, &options, &copy, &error));
  CHECK(copy.values.shape[0] == loaded->values.shape[0]);
  cuhash_data_release(&copy);
}

static inline void fuzz_format(const char *format, const uint8_t *bytes, size_t size) {
  static const cuhash_column columns[] = {{NULL, 1}, {NULL, 0}, {NULL, 1}};
  const cuhash_read_options option_sets[] = {
      {sizeof *option_sets, format, .all_fields = true},
      {sizeof *option_sets, format, columns, 3, .dtype = size % 2 ? CUHASH_I16 : CUHASH_F32}};
  for (int i = 0; i < 2; i++) {
    const char *path = write_fuzz_file(bytes, size);
    cuhash_data loaded = {0};
    cuhash_status status = cuhash_load(get_fuzz_context(), path, option_sets + i, &loaded, NULL);
    CHECK(status == CUHASH_OK || status == CUHASH_BAD_FILE);
    if (status == CUHASH_OK) compare_chunks(path, option_sets + i, &loaded);
    if (status == CUHASH_OK && loaded.header.las) check_round_trip(format, &loaded);
    fuzz_accepted_count += status == CUHASH_OK;
    cuhash_data_release(&loaded);
  }
}

#endif
