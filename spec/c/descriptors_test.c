// Every function that opens a file, with too few descriptors: CUHASH_IO, errno and no leak.
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { DESCRIPTOR_LIMIT = 64, OPERATION_COUNT = 12 };

static cuhash_context *context;
static int32_t values[] = {1, 2, 3, 4, 5, 6};
static cuhash_array keys = {values, CUHASH_I32, CUHASH_CPU, 2, {2, 3}, NULL};

static cuhash_status load_file(const char *path, cuhash_error *error) {
  cuhash_data data = {0};
  cuhash_status status = cuhash_load(context, path, NULL, &data, error);
  cuhash_data_release(&data);
  return status;
}

static cuhash_status run_operation(int operation, const char *output_path, cuhash_error *error) {
  cuhash_reader *reader = NULL;
  cuhash_pack *pack = NULL;
  cuhash_table *table = NULL;
  cuhash_tiled *tiled = NULL;
  cuhash_tiled_writer *tiled_writer = NULL;
  cuhash_page_file *pages = NULL;
  cuhash_page_writer *page_writer = NULL;
  const char *table_path = "spec/fixtures/table_v1.bpk";
  cuhash_status status = CUHASH_INVALID;
  switch (operation) {
    case 0: status = load_file("spec/fuzz/corpus/npy/matrix.npy", error); break;
    case 1: status = load_file(table_path, error); break;
    case 2:
      status =
          cuhash_reader_open(context, "spec/fuzz/corpus/text/header.csv", NULL, &reader, error);
      break;
    case 3: status = cuhash_pack_open(context, table_path, &pack, error); break;
    case 4: status = cuhash_table_open(context, table_path, &table, error); break;
    case 5:
      status = cuhash_tiled_open(context, "spec/fixtures/grid-v1.tiles", 0, &tiled, error);
      break;
    case 6:
      status = cuhash_page_file_open(context, "spec/fixtures/pages-v1.zst", NULL, &pages, error);
      break;
    case 7: status = cuhash_save(context, &keys, output_path, NULL, error); break;
    case 8: status = cuhash_render(context, &keys, output_path, NULL, error); break;
    case 9:
      status = cuhash_tiled_create(context, output_path, false, 0, &tiled_writer, error);
      break;
    case 10:
      status = cuhash_page_writer_new(context, output_path, NULL, NULL, &page_writer, error);
      break;
    default: status = cuhash_tiled_create(context, "/dev/null", false, 0, &tiled_writer, error);
  }
  cuhash_reader_free(reader);
  cuhash_pack_free(pack);
  cuhash_table_free(table);
  cuhash_tiled_free(tiled);
  cuhash_tiled_writer_free(tiled_writer);
  cuhash_page_file_free(pages);
  cuhash_page_writer_free(page_writer);
  return status;
}

// Releases one descriptor after each failure, until the operation succeeds.
static void check_operation(int operation, const char *output_path) {
  int descriptors[DESCRIPTOR_LIMIT], open_count = 0, released_count = 0;
  while ((descriptors[open_count] = open("/dev/null", O_RDONLY)) >= 0) open_count++;
  for (;; released_count++) {
    cuhash_error error;
    errno = 0;
    cuhash_status status = run_operation(operation, output_path, &error);
    if (status == CUHASH_OK) break;
    CHECK(status == CUHASH_IO && errno == EMFILE && strstr(error.message, strerror(EMFILE)));
    CHECK(released_count < 3 && open_count > 0 && close(descriptors[--open_count]) == 0);
  }
  CHECK(released_count > 0);
  for (; released_count > 0; released_count--) {
    CHECK((descriptors[open_count++] = open("/dev/null", O_RDONLY)) >= 0);
  }
  while (open_count > 0) close(descriptors[--open_count]);
}

int main(void) {
  char directory[] = "/tmp/cuhash-descriptors-XXXXXX", output_path[64];
  struct rlimit limit;
  CHECK(mkdtemp(directory) && getrlimit(RLIMIT_NOFILE, &limit) == 0);
  (void)snprintf(output_path, sizeof output_path, "%s/output.bpk", directory);
  context = create_context(CUHASH_CPU);
  limit.rlim_cur = DESCRIPTOR_LIMIT;
  CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  for (int operation = 0; operation < OPERATION_COUNT; operation++) {
    check_operation(operation, output_path);
  }
  CHECK(cuhash_memory_used(context) == 0);
  cuhash_context_free(context);
  CHECK(unlink(output_path) == 0 && rmdir(directory) == 0);
  return 0;
}
