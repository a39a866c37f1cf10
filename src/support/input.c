#include "src/support/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "kernels/runtime/parallel.h"
#include "kernels/runtime/portable.h"
#include "src/support/writer.h"

enum { TASK_BYTES = 2 << 20 };

bool ch_input_open(ch_call *call, const char *path, ch_input *input) {
  *input = (ch_input){};
  if (!ch_require(call, path, "path must not be NULL")) return false;
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  input->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (input->descriptor < 0) return ch_fail_with_errno(call, path);
  input->is_open = true;
  const struct stat *status = &input->initial_status;
  if (fstat(input->descriptor, &input->initial_status) != 0) {
    ch_fail_with_errno(call, path);
  } else if (!S_ISREG(status->st_mode)) {
    ch_fail(call, CUHASH_IO, "%.700s: %s", path,
            S_ISDIR(status->st_mode) ? "Is a directory" : "not a regular file");
  }
  if (!ch_is_ok(call)) {
    ch_input_close(input);
    return false;
  }
  input->size = (size_t)status->st_size;
  (void)snprintf(input->path, sizeof input->path, "%s", path);
  return true;
}

void ch_input_close(ch_input *input) {
  if (input->is_open) close(input->descriptor);
  input->is_open = false;
}

static bool is_same_time(struct timespec a, struct timespec b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

// Whether link, unlink, rename, chmod or chown accounts for a new st_ctim.
static bool has_new_metadata(const ch_input *input, const struct stat *current) {
  const struct stat *initial = &input->initial_status;
  struct stat at_path;
  return current->st_nlink != initial->st_nlink || current->st_mode != initial->st_mode ||
         current->st_uid != initial->st_uid || current->st_gid != initial->st_gid ||
         stat(input->path, &at_path) != 0 || at_path.st_ino != initial->st_ino ||
         at_path.st_dev != initial->st_dev;
}

// `cp -p` can restore both st_size and st_mtim, but never st_ctim.
bool ch_input_is_modified(const ch_input *input) {
  if (!input->is_open) return false;
  const struct stat *initial = &input->initial_status;
  struct stat current;
  return fstat(input->descriptor, &current) != 0 || current.st_size != initial->st_size ||
         !is_same_time(current.st_mtim, initial->st_mtim) ||
         (!is_same_time(current.st_ctim, initial->st_ctim) && !has_new_metadata(input, &current));
}

int ch_input_try_read(const ch_input *input, uint64_t offset, void *destination, size_t size) {
  if (offset > input->size || size > input->size - offset) return ESTALE;
  if (input->memory) {
    if (size) memcpy(destination, input->memory + offset, size);
    return 0;
  }
  for (size_t done = 0; done < size;) {
    ssize_t count =
        pread(input->descriptor, (char *)destination + done, size - done, (off_t)(offset + done));
    if (count == 0) return ESTALE;
    if (count < 0 && errno != EINTR) return errno;
    if (count > 0) done += (size_t)count;
  }
  return 0;
}

bool ch_input_check(ch_call *call, const ch_input *input, int read_error) {
  if (!ch_is_ok(call) && call->status != CUHASH_BAD_FILE) return false;
  if (!read_error && !ch_input_is_modified(input)) return ch_is_ok(call);
  call->status = CUHASH_OK;
  errno = read_error ? read_error : ESTALE;
  if (errno != ESTALE) return ch_fail_with_errno(call, input->path);
  return ch_fail(call, CUHASH_IO, "%.700s: the file was truncated or modified while it was open",
                 input->path);
}

typedef struct read_job {
  const ch_input *input;
  uint64_t offset;
  char *destination;
  int *error;
} read_job;

static void read_range(const void *argument, int64_t begin, int64_t end, int) {
  const read_job *job = argument;
  int error = ch_input_try_read(job->input, job->offset + (uint64_t)begin, job->destination + begin,
                                (size_t)(end - begin));
  if (error) __atomic_store_n(job->error, error, __ATOMIC_RELAXED);
}

bool ch_input_read(ch_call *call, const ch_input *input, uint64_t offset, void *destination,
                   size_t size) {
  if (!ch_is_ok(call)) return false;
  int error = 0;
  if (size) {
    ch_parallel_for(call, ch_choose_thread_count(call, (int64_t)size, TASK_BYTES), (int64_t)size,
                    TASK_BYTES, read_range, &(read_job){input, offset, destination, &error});
  }
  return ch_input_check(call, input, error);
}

void *ch_input_load(ch_call *call, const ch_input *input, uint64_t offset, size_t size) {
  void *bytes = ch_allocate_host_scratch(call, 1, size);
  return ch_input_read(call, input, offset, bytes, size) ? bytes : nullptr;
}
