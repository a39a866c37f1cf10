// Helpers for the fuzz targets. Each is <name>_fuzz.c, with its seeds in corpus/<name>.
#ifndef CUHASH_SPEC_FUZZ_FUZZ_H
#define CUHASH_SPEC_FUZZ_FUZZ_H

#include <sys/mman.h>
#include <unistd.h>

#include "../c/check.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// How many times the library has accepted an input. A target counts them, and replay.c requires
// that every seed is accepted.
__attribute__((weak)) int fuzz_accepted_count;

// A context with one thread and a memory limit of 256 MiB.
static inline cuhash_context *get_fuzz_context(void) {
  static cuhash_context *context;
  cuhash_context_options options = {sizeof options, .threads = 1, .memory_limit = 256 << 20};
  if (!context) CHECK_OK(cuhash_context_new(CUHASH_CPU, &options, &context, &error));
  return context;
}

// The path of a file in memory that holds these bytes until the next call.
static inline const char *write_fuzz_file(const uint8_t *bytes, size_t size) {
  static int descriptor = -1;
  static char path[32];
  if (descriptor < 0) descriptor = memfd_create("input", 0);
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  CHECK(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, bytes, size, 0) == (ssize_t)size);
  return path;
}

#endif
