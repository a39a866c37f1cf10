// Reads a regular file with pread. A mapping would raise SIGBUS if the file shrank, and would show
// new contents if it were overwritten. Failures are CUHASH_IO, with the path.
#ifndef CUHASH_SRC_SUPPORT_INPUT_H
#define CUHASH_SRC_SUPPORT_INPUT_H

#include <limits.h>
#include <sys/stat.h>

#include "kernels/runtime/call.h"

// An open file, or `size` bytes of memory that replace one. Threads may share it.
typedef struct ch_input {
  const unsigned char *memory;  // NULL for a file
  size_t size;
  int descriptor;
  bool is_open;
  struct stat initial_status;
  char path[PATH_MAX];
} ch_input;

bool ch_input_open(ch_call *call, const char *path, ch_input *input);

// Does nothing to an input that is zeroed, closed or in memory.
void ch_input_close(ch_input *input);

// Whether the file has been written to or truncated since it was opened. The kernel updates a
// file's times before its data, so false validates every read that has already returned.
bool ch_input_is_modified(const ch_input *input);

// Returns 0 or an errno value, which is ESTALE at the end of the file. Any thread may call it.
int ch_input_try_read(const ch_input *input, uint64_t offset, void *destination, size_t size);

// Fails if `read_error` is not 0 or the file is modified. Either replaces an earlier
// CUHASH_BAD_FILE, which it is likely to have caused.
bool ch_input_check(ch_call *call, const ch_input *input, int read_error);

// Reads into host memory, on the context's threads, and then applies ch_input_check.
bool ch_input_read(ch_call *call, const ch_input *input, uint64_t offset, void *destination,
                   size_t size);

// As ch_input_read, into new host scratch. Returns NULL on failure.
void *ch_input_load(ch_call *call, const ch_input *input, uint64_t offset, size_t size);

#endif
