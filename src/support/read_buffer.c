#include "src/support/read_buffer.h"

#include <errno.h>

#include "kernels/runtime/portable.h"

ch_read_buffer *ch_allocate_read_buffers(ch_call *call, const ch_input *input, int *read_error,
                                         int count, size_t capacity) {
  ch_read_buffer *buffers = ch_allocate_host_scratch(call, count, sizeof *buffers);
  for (int i = 0; buffers && i < count; i++) {
    buffers[i] =
        (ch_read_buffer){input, read_error, ch_allocate_host_scratch(call, 1, capacity), capacity};
  }
  return ch_is_ok(call) ? buffers : nullptr;
}

const unsigned char *ch_read_buffer_refill(ch_read_buffer *buffer, uint64_t offset, size_t size,
                                           size_t read_size) {
  if (read_size > buffer->capacity) read_size = buffer->capacity;
  int64_t remaining = (int64_t)buffer->input->size - (int64_t)offset;
  size = (size_t)ch_max((int64_t)size, ch_min((int64_t)read_size, remaining));
  int error = size > buffer->capacity
                  ? EOVERFLOW
                  : ch_input_try_read(buffer->input, offset, buffer->bytes, size);
  buffer->begin = offset;
  buffer->end = error ? offset : offset + size;
  if (!error) return buffer->bytes;
  __atomic_store_n(buffer->read_error, error, __ATOMIC_RELAXED);
  return nullptr;
}
