// Reads the input as a file of pages, and as a zstd page payload, which bypasses the checksums.
#include "fuzz.h"

// A page that was accepted supports every accessor, and round-trips through its encoding.
static void check_page(cuhash_page *page) {
  cuhash_array coords = {0}, bytes = {0}, bins = {0}, rows = {0}, decoded = {0};
  cuhash_page *copy = NULL;
  bool equal = true;
  fuzz_accepted_count++;
  if (cuhash_page_coords(page, 1, &coords, NULL) == CUHASH_OK) {
    CHECK_OK(cuhash_page_column(page, 0, 1, &bins, &rows, &error));
    CHECK_OK(cuhash_page_encode(page, &bytes, &error));
    CHECK_OK(cuhash_page_decode(get_fuzz_context(), bytes.data, cuhash_bytes(&bytes), NULL, &copy,
                                &error));
    if (cuhash_page_coords(copy, 1, &decoded, NULL) == CUHASH_OK) {
      CHECK_OK(cuhash_equals(get_fuzz_context(), &coords, &decoded, &equal, &error));
    }
  }
  CHECK(equal);
  cuhash_array *arrays[] = {&coords, &bytes, &bins, &rows, &decoded};
  for (int i = 0; i < 5; i++) cuhash_release(arrays[i]);
  cuhash_page_free(copy);
  cuhash_page_free(page);
}

static void read_file(const char *path, const cuhash_cuts *cuts) {
  cuhash_page_file_options options = {.cuts = cuts, .resident = 1};
  cuhash_page_file *file = NULL;
  cuhash_error error;
  if (cuhash_page_file_open(get_fuzz_context(), path, &options, &file, &error) != CUHASH_OK) return;
  for (int64_t i = 0; i < cuhash_page_file_about(file)->pages; i++) {
    cuhash_page *page = NULL;
    if (cuhash_page_file_get(file, i, &page, &error) == CUHASH_OK) check_page(page);
  }
  cuhash_page_file_free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  static const uint32_t starts[] = {0, 3, 4};
  static const float uppers[] = {2, 3, 6, 10}, lowers[] = {0, 0};
  cuhash_cut_list list = {2, starts, uppers, lowers};
  cuhash_cuts *cuts = NULL;
  CHECK_OK(cuhash_cuts_new(get_fuzz_context(), &list, &cuts, &error));
  const char *path = write_fuzz_file(bytes, size);
  read_file(path, NULL);
  read_file(path, cuts);
  cuhash_page *page = NULL;
  // Unlike a rounded-up allocation, the input ends where the sanitizer can see it.
  if (cuhash_page_decode(get_fuzz_context(), bytes, size, cuts, &page, NULL) == CUHASH_OK) {
    check_page(page);
  }
  const cuhash_page_format *zstd = cuhash_page_formats_at(NULL, 1);
  cuhash_error zstd_error;
  if (zstd->read(NULL, get_fuzz_context(), bytes, size, &page, &zstd_error) == CUHASH_OK) {
    check_page(page);
  }
  cuhash_cuts_free(cuts);
  CHECK(cuhash_memory_used(get_fuzz_context()) == 0);
  return 0;
}
