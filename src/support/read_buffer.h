// A buffer that caches one range of an input. Each thread needs its own.
#ifndef CUHASH_SRC_SUPPORT_READ_BUFFER_H
#define CUHASH_SRC_SUPPORT_READ_BUFFER_H

#include "src/support/input.h"

typedef struct ch_read_buffer {
  const ch_input *input;
  int *read_error;  // receives the errno value of a failed read; buffers may share it
  unsigned char *bytes;
  size_t capacity;
  uint64_t begin, end;  // the offsets of the cached range
} ch_read_buffer;

// One buffer for each of `count` threads, in host scratch. Returns NULL on failure.
ch_read_buffer *ch_allocate_read_buffers(ch_call *call, const ch_input *input, int *read_error,
                                         int count, size_t capacity);

// Caches `size` bytes at `offset`, and more up to `read_size`, the capacity or the input's end.
const unsigned char *ch_read_buffer_refill(ch_read_buffer *buffer, uint64_t offset, size_t size,
                                           size_t read_size);

// The `size` bytes at `offset`, valid until the next call, or NULL if the read failed. `size` is at
// most the capacity. `read_size` is how much to read on a cache miss, if that is more than `size`.
static inline const unsigned char *ch_read_buffer_fetch(ch_read_buffer *buffer, uint64_t offset,
                                                        size_t size, size_t read_size) {
  if (offset >= buffer->begin && offset + size <= buffer->end) {
    return buffer->bytes + (offset - buffer->begin);
  }
  return ch_read_buffer_refill(buffer, offset, size, read_size);
}

#endif
