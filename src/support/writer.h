// An atomic file writer for every format. Failures are CUHASH_IO, with the path.
#ifndef CUHASH_SRC_SUPPORT_WRITER_H
#define CUHASH_SRC_SUPPORT_WRITER_H

#include <limits.h>

#include "kernels/runtime/call.h"

// A file that appears at its path only when it is complete. Until then its bytes are in a staging
// file, which has no name, or a temporary one where the system cannot do that. It may be used
// across calls.
typedef struct ch_writer {
  int descriptor;         // of the staging file
  int target_descriptor;  // of a destination that cannot be renamed over, or -1
  bool is_open;
  uint64_t size;  // bytes appended
  size_t buffered;
  char path[PATH_MAX];                                 // the caller's argument, for messages
  char target[PATH_MAX];                               // absolute, with symbolic links resolved
  char directory[PATH_MAX], temporary[PATH_MAX + 32];  // of the staging file
  unsigned char buffer[32768];
} ch_writer;

bool ch_writer_open(ch_call *call, const char *path, ch_writer *writer);

// Opens a file with no name in the staging directory of `output`. It can only be discarded.
bool ch_writer_open_scratch(ch_call *call, const ch_writer *output, ch_writer *writer);

bool ch_writer_append(ch_call *call, ch_writer *writer, const void *bytes, size_t size);

// Appends an array from any device, through a bounded chunk of host memory.
bool ch_writer_append_array(ch_call *call, ch_writer *writer, const cuhash_array *array);

// Overwrites bytes that were appended.
bool ch_writer_patch(ch_call *call, ch_writer *writer, uint64_t offset, const void *bytes,
                     size_t size);

// These two bypass the buffer, so several threads may call them concurrently.
bool ch_writer_write_at(ch_call *call, const ch_writer *writer, uint64_t offset, const void *bytes,
                        size_t size);
bool ch_writer_read_at(ch_call *call, const ch_writer *writer, uint64_t offset, void *destination,
                       size_t size);

bool ch_writer_flush(ch_call *call, ch_writer *writer);

// Starts writing the bytes from `offset` on to the disk, so that the final sync has less to wait
// for.
void ch_writer_start_writeback(const ch_writer *writer, uint64_t offset);

// Truncates to `size`, at which the buffer was empty. Returns whether ftruncate succeeded.
bool ch_writer_truncate(ch_writer *writer, uint64_t size);

// Syncs the file and renames it to its path, or copies it into a destination that cannot be renamed
// over, such as a pipe or a mount point. Discards it if the call has failed.
bool ch_writer_commit(ch_call *call, ch_writer *writer);

// Does nothing to a writer that is zeroed, failed to open or is committed.
void ch_writer_discard(ch_writer *writer);

// Fails with the path and the text of `errno`, which it preserves.
bool ch_fail_with_errno(ch_call *call, const char *path);

#endif
