// Binning from C, and a page format that a host adds.
#include <math.h>
#include <unistd.h>

#include "check.h"

// Prepends one byte to the raw page, so that reads are unaligned. `user` counts the reads.
static cuhash_status write_shifted(void *user, cuhash_page *page, cuhash_array *bytes,
                                   cuhash_error *error) {
  cuhash_context *host = create_context(CUHASH_CPU);
  cuhash_array parts[2] = {{user, CUHASH_U8, CUHASH_CPU, 1, {1}, NULL}, {0}};
  cuhash_status status = cuhash_page_encode(page, parts + 1, error);
  if (status == CUHASH_OK) status = cuhash_concat(host, parts, 2, 0, bytes, error);
  cuhash_release(parts + 1);
  cuhash_context_free(host);
  return status;
}

static cuhash_status read_shifted(void *user, cuhash_context *context, const void *bytes,
                                  size_t size, cuhash_page **page, cuhash_error *error) {
  ++*(int *)user;
  return cuhash_page_decode(context, (const char *)bytes + 1, size - 1, NULL, page, error);
}

static cuhash_page *create_small_page(cuhash_context *context) {
  float floats[] = {1, NAN, 2, NAN, NAN, 5, 3, NAN};
  cuhash_array values = {floats, CUHASH_F32, CUHASH_CPU, 2, {4, 2}, NULL};
  cuhash_cuts *cuts = NULL;
  cuhash_page *page = NULL;
  CHECK_OK(cuhash_cuts_fit(context, &values, 0, &cuts, &error));
  CHECK_OK(cuhash_bin(cuts, &values, NULL, &page, &error));
  CHECK_STATUS(CUHASH_INVALID, "NULL", cuhash_bin(NULL, &values, NULL, &page, &error));
  cuhash_cuts_free(cuts);
  return page;
}

static void check_zero_based(cuhash_context *context, const cuhash_page *page) {
  cuhash_array coords = {0}, bins = {0}, rows = {0};
  CHECK_OK(cuhash_page_coords(page, 0, &coords, &error));
  CHECK(array_equals(context, &coords, (int32_t[]){0, -1, 1, -1, -1, 0, 2, -1}, 8));
  CHECK_OK(cuhash_page_column(page, 0, 0, &bins, &rows, &error));
  CHECK(array_equals(context, &bins, (int32_t[]){0, 1, 2}, 3));
  CHECK(array_equals(context, &rows, (int32_t[]){0, 1, 3}, 3));
  cuhash_release(&coords);
  cuhash_release(&bins);
  cuhash_release(&rows);
}

static void write_two_pages(cuhash_context *context, const char *path,
                            const cuhash_page_formats *formats) {
  cuhash_page *page = create_small_page(context);
  cuhash_page_writer *writer = NULL;
  CHECK_OK(cuhash_page_writer_new(context, path, formats, "shifted", &writer, &error));
  for (int i = 0; i < 2; i++) CHECK_OK(cuhash_page_writer_append(writer, page, &error));
  CHECK_OK(cuhash_page_writer_finish(writer, &error));
  CHECK_STATUS(CUHASH_INVALID, "has finished", cuhash_page_writer_append(writer, page, &error));
  cuhash_page_writer_free(writer);
  cuhash_page_free(page);
}

static void test_custom_format(int device, const char *path) {
  int read_count = 0;
  cuhash_context *context = create_context(device);
  cuhash_page_format format = {"shifted", write_shifted, read_shifted, &read_count};
  cuhash_page_formats *formats = NULL;
  CHECK_OK(cuhash_page_formats_new(context, &formats, &error));
  CHECK_OK(cuhash_page_formats_add(formats, &format, &error));
  write_two_pages(context, path, formats);

  cuhash_page_file *file = NULL;
  cuhash_page *page = NULL;
  CHECK_STATUS(CUHASH_BAD_FILE, "'shifted' is not registered",
               cuhash_page_file_open(context, path, NULL, &file, &error));
  cuhash_page_file_options options = {.formats = formats};
  CHECK_OK(cuhash_page_file_open(context, path, &options, &file, &error));
  cuhash_page_formats_free(formats);
  CHECK_OK(cuhash_page_file_get(file, 1, &page, &error));
  cuhash_page_file_free(file);
  CHECK(read_count == 1 && cuhash_page_about(page)->first_row == 4);
  check_zero_based(context, page);
  cuhash_page_free(page);
  CHECK(cuhash_memory_used(context) == 0);
  cuhash_context_free(context);
}

int main(void) {
  char path[] = "/tmp/cuhash-bins-XXXXXX";
  int descriptor = mkstemp(path);
  CHECK(descriptor >= 0 && close(descriptor) == 0);
  for (int device = 0; device <= cuhash_gpu_count(); device++) test_custom_format(device, path);
  return unlink(path);
}
