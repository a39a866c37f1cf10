#include "src/support/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/array/array.h"

enum { STAGING_BYTES = 16 << 20 };

bool ch_fail_with_errno(ch_call *call, const char *path) {
  char text[128];
  int error = errno;
  ch_fail(call, error == ENOMEM ? CUHASH_OUT_OF_MEMORY : CUHASH_IO, "%.700s: %s", path,
          strerror_r(error, text, sizeof text));
  errno = error;
  return false;
}

bool ch_writer_write_at(ch_call *call, const ch_writer *writer, uint64_t offset, const void *bytes,
                        size_t size) {
  for (size_t done_size = 0; ch_is_ok(call) && done_size < size;) {
    ssize_t write_count = pwrite(writer->descriptor, (const char *)bytes + done_size,
                                 size - done_size, (off_t)(offset + done_size));
    if (write_count >= 0) {
      done_size += (size_t)write_count;
    } else if (errno != EINTR) {
      ch_fail_with_errno(call, writer->path);
    }
  }
  return ch_is_ok(call);
}

bool ch_writer_read_at(ch_call *call, const ch_writer *writer, uint64_t offset, void *destination,
                       size_t size) {
  for (size_t done_size = 0; ch_is_ok(call) && done_size < size;) {
    ssize_t read_count = pread(writer->descriptor, (char *)destination + done_size,
                               size - done_size, (off_t)(offset + done_size));
    if (read_count == 0) errno = EIO;
    if (read_count > 0) {
      done_size += (size_t)read_count;
    } else if (errno != EINTR) {
      ch_fail_with_errno(call, writer->path);
    }
  }
  return ch_is_ok(call);
}

bool ch_writer_flush(ch_call *call, ch_writer *writer) {
  if (ch_writer_write_at(call, writer, writer->size - writer->buffered, writer->buffer,
                         writer->buffered)) {
    writer->buffered = 0;
  }
  return ch_is_ok(call);
}

bool ch_writer_append(ch_call *call, ch_writer *writer, const void *bytes, size_t size) {
  if (!ch_is_ok(call) || !size) return ch_is_ok(call);
  if (size > sizeof writer->buffer - writer->buffered && !ch_writer_flush(call, writer)) {
    return false;
  }
  if (size <= sizeof writer->buffer) {
    memcpy(writer->buffer + writer->buffered, bytes, size);
    writer->buffered += size;
  } else if (!ch_writer_write_at(call, writer, writer->size, bytes, size)) {
    return false;
  }
  writer->size += size;
  return true;
}

bool ch_writer_append_array(ch_call *call, ch_writer *writer, const cuhash_array *array) {
  if (!ch_check_array(call, array, "array")) return false;
  cuhash_array bytes = *array;
  bytes.dtype = CUHASH_U8;
  bytes.rank = 1;
  bytes.shape[0] = (int64_t)cuhash_bytes(array);
  const cuhash_storage *scratch_mark = call->scratch;
  for (int64_t done_size = 0; ch_is_ok(call) && done_size < bytes.shape[0];
       done_size += STAGING_BYTES) {
    cuhash_array chunk =
        cuhash_slice(&bytes, done_size, ch_min(STAGING_BYTES, bytes.shape[0] - done_size));
    ch_writer_append(call, writer, ch_prepare_host_operand(call, &chunk, "array").data,
                     (size_t)chunk.shape[0]);
    ch_rewind_scratch(call, scratch_mark);
  }
  return ch_is_ok(call);
}

bool ch_writer_patch(ch_call *call, ch_writer *writer, uint64_t offset, const void *bytes,
                     size_t size) {
  return ch_is_ok(call) && ch_writer_flush(call, writer) &&
         ch_writer_write_at(call, writer, offset, bytes, size);
}

void ch_writer_start_writeback(const ch_writer *writer, uint64_t offset) {
  if (writer->target_descriptor >= 0) return;
  int error = errno;
  (void)sync_file_range(writer->descriptor, (off_t)offset, 0, SYNC_FILE_RANGE_WRITE);
  errno = error;
}

bool ch_writer_truncate(ch_writer *writer, uint64_t size) {
  writer->buffered = 0;
  writer->size = size;
  return ftruncate(writer->descriptor, (off_t)size) == 0;
}
