// Opens a writer's staging file, and publishes it at its destination: by a rename where that is
// possible, and otherwise by a copy.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kernels/runtime/portable.h"
#include "src/support/writer.h"

enum { MAX_SYMBOLIC_LINKS = 40 };

// Functions that take no call return false or -1 with errno set.

static bool fail_with(int error) {
  errno = error;
  return false;
}

static bool join_path(char destination[PATH_MAX], const char *directory, const char *name) {
  const char *separator = !*directory || strcmp(directory, "/") == 0 ? "" : "/";
  return snprintf(destination, PATH_MAX, "%s%s%s", directory, separator, name) < PATH_MAX ||
         fail_with(ENAMETOOLONG);
}

// ---- Opening

// Sets `target` and `directory` from `path`, without following its last component.
static bool resolve_directory(ch_writer *writer, char *path) {
  char *slash = strrchr(path, '/');
  if (slash) *slash = '\0';
  const char *directory = !slash ? "." : slash == path ? "/" : path;
  return realpath(directory, writer->directory) &&
         join_path(writer->target, writer->directory, slash ? slash + 1 : path);
}

// Follows symbolic links, even to a file that does not exist. Stops at a procfs link such as
// /proc/self/fd/1, which refers to an open file regardless of its text, and sets `is_descriptor`.
static bool resolve_target(ch_writer *writer, bool *is_descriptor) {
  char path[PATH_MAX], link_text[PATH_MAX];
  memcpy(path, writer->path, sizeof path);
  for (int depth = 0; depth <= MAX_SYMBOLIC_LINKS; depth++) {
    if (!resolve_directory(writer, path)) return false;
    ssize_t length = readlink(writer->target, link_text, sizeof link_text - 1);
    if (length < 0) return true;
    link_text[length] = '\0';
    struct statfs file_system;
    *is_descriptor =
        statfs(writer->directory, &file_system) == 0 && file_system.f_type == PROC_SUPER_MAGIC;
    if (*is_descriptor) return true;
    if (!join_path(path, *link_text == '/' ? "" : writer->directory, link_text)) return false;
  }
  return fail_with(ELOOP);
}

static void choose_temporary_name(ch_writer *writer) {
  uint64_t suffix = 0;
  (void)getentropy(&suffix, sizeof suffix);
  (void)snprintf(writer->temporary, sizeof writer->temporary, "%s/.cuhash-%016" PRIx64,
                 writer->directory, suffix);
}

typedef struct descriptor_path {
  char text[32];
} descriptor_path;

static descriptor_path get_descriptor_path(int descriptor) {
  descriptor_path path;
  (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
  return path;
}

// An O_TMPFILE file is removed when the process is killed, but linking it requires /proc.
static bool open_staging_file(ch_writer *writer, mode_t mode, bool needs_name) {
  writer->descriptor = open(writer->directory, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (writer->descriptor >= 0) {
    if (!needs_name || access(get_descriptor_path(writer->descriptor).text, F_OK) == 0) return true;
    close(writer->descriptor);
  }
  choose_temporary_name(writer);
  writer->descriptor = open(writer->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (writer->descriptor < 0 || (!needs_name && unlink(writer->temporary) == 0)) {
    writer->temporary[0] = '\0';
  }
  return writer->descriptor >= 0;
}

// Only root may change the owner, but the owner may set any group that they belong to.
static void copy_ownership(int descriptor, const struct stat *original) {
  bool has_group = fchown(descriptor, original->st_uid, original->st_gid) == 0 ||
                   fchown(descriptor, (uid_t)-1, original->st_gid) == 0;
  mode_t mode = original->st_mode & 0777;
  // A different group gets at most the permissions that others had.
  if (!has_group) mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
  (void)fchmod(descriptor, mode);
}

// Opening a named pipe waits for its reader.
static bool open_target(ch_writer *writer) {
  do {
    writer->target_descriptor = open(writer->target, O_WRONLY | O_CLOEXEC | O_NOCTTY);
  } while (writer->target_descriptor < 0 && errno == EINTR);
  return writer->target_descriptor >= 0;
}

// Formats may seek, so output for a pipe is staged too.
static bool open_for_copy(ch_writer *writer) {
  const char *directory = secure_getenv("TMPDIR");
  if (!realpath(directory && *directory ? directory : P_tmpdir, writer->directory) ||
      !open_staging_file(writer, 0600, false)) {
    return false;
  }
  writer->is_open = true;
  return open_target(writer);
}

// Whether the directory, rather than the file, prevents replacing the file.
static bool is_directory_error(int error) {
  return error == EACCES || error == EPERM || error == EROFS || error == EBUSY || error == EXDEV;
}

static bool open_destination(ch_writer *writer) {
  struct stat original;
  bool exists = stat(writer->path, &original) == 0, is_descriptor = false;
  if (!exists && (errno != ENOENT || !writer->path[0])) return false;
  if (exists && S_ISDIR(original.st_mode)) return fail_with(EISDIR);
  if (!resolve_target(writer, &is_descriptor)) return false;
  if (exists && (is_descriptor || !S_ISREG(original.st_mode))) return open_for_copy(writer);
  if (exists && access(writer->target, W_OK) != 0) return false;
  if (!open_staging_file(writer, exists ? 0600 : 0666, true)) {
    return exists && is_directory_error(errno) && open_for_copy(writer);
  }
  writer->is_open = true;
  if (exists) copy_ownership(writer->descriptor, &original);
  return true;
}

static void reset_writer(ch_writer *writer) {
  memset(writer, 0, offsetof(ch_writer, buffer));
  writer->target_descriptor = -1;
}

bool ch_writer_open(ch_call *call, const char *path, ch_writer *writer) {
  reset_writer(writer);
  if (!ch_require(call, path, "path must not be NULL")) return false;
  if (join_path(writer->path, "", path) && open_destination(writer)) return true;
  ch_writer_discard(writer);
  return ch_fail_with_errno(call, path);
}

bool ch_writer_open_scratch(ch_call *call, const ch_writer *output, ch_writer *writer) {
  reset_writer(writer);
  if (!ch_is_ok(call)) return false;
  memcpy(writer->path, output->path, sizeof writer->path);
  memcpy(writer->directory, output->directory, sizeof writer->directory);
  writer->is_open = open_staging_file(writer, 0600, false);
  return writer->is_open || ch_fail_with_errno(call, writer->path);
}

// ---- Publishing

static bool write_all(int descriptor, const unsigned char *bytes, size_t size) {
  for (size_t offset = 0; offset < size;) {
    ssize_t count = write(descriptor, bytes + offset, size - offset);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) offset += (size_t)count;
  }
  return true;
}

static void copy_bytes(ch_call *call, ch_writer *writer) {
  for (uint64_t offset = 0; ch_is_ok(call) && offset < writer->size;
       offset += sizeof writer->buffer) {
    size_t size = (size_t)ch_min(sizeof writer->buffer, (int64_t)(writer->size - offset));
    if (ch_writer_read_at(call, writer, offset, writer->buffer, size) &&
        !write_all(writer->target_descriptor, writer->buffer, size)) {
      ch_fail_with_errno(call, writer->path);
    }
  }
}

// Writing to a pipe with no reader raises SIGPIPE, which would terminate the host. It is blocked in
// this thread, and consumed unless one was already pending.
static void copy_to_stream(ch_call *call, ch_writer *writer) {
  sigset_t pipe_signal, previous_mask, pending;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &previous_mask);
  sigpending(&pending);
  copy_bytes(call, writer);
  if (!ch_is_ok(call) && errno == EPIPE && !sigismember(&pending, SIGPIPE)) {
    (void)sigtimedwait(&pipe_signal, nullptr, &(struct timespec){});
  }
  pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
}

// Reserves space first, so that a full disk leaves the old contents intact.
static void copy_to_file(ch_call *call, ch_writer *writer) {
  int target = writer->target_descriptor;
  off_t size = (off_t)writer->size;
  if (fallocate(target, FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    ch_fail_with_errno(call, writer->path);
  }
  copy_bytes(call, writer);
  if (ch_is_ok(call) && (ftruncate(target, size) != 0 || fsync(target) != 0)) {
    ch_fail_with_errno(call, writer->path);
  }
}

static void copy_to_target(ch_call *call, ch_writer *writer) {
  struct stat status;
  if (fstat(writer->target_descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    copy_to_file(call, writer);
  } else {
    copy_to_stream(call, writer);
  }
}

// linkat cannot replace a file, so a staging file with no name gets a temporary one first.
static bool link_staging_file(ch_writer *writer) {
  if (writer->temporary[0]) return true;
  choose_temporary_name(writer);
  if (linkat(AT_FDCWD, get_descriptor_path(writer->descriptor).text, AT_FDCWD, writer->temporary,
             AT_SYMLINK_FOLLOW) == 0) {
    return true;
  }
  writer->temporary[0] = '\0';
  return false;
}

static void sync_directory(const char *path) {
  int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  (void)fsync(descriptor);
  close(descriptor);
}

static void rename_to_target(ch_call *call, ch_writer *writer) {
  if (fsync(writer->descriptor) != 0 || !link_staging_file(writer)) {
    ch_fail_with_errno(call, writer->path);
  } else if (rename(writer->temporary, writer->target) == 0) {
    writer->temporary[0] = '\0';
    ch_writer_discard(writer);  // frees a descriptor for sync_directory
    sync_directory(writer->directory);
  } else if (is_directory_error(errno) && open_target(writer)) {
    copy_to_target(call, writer);
  } else {
    ch_fail_with_errno(call, writer->path);
  }
}

bool ch_writer_commit(ch_call *call, ch_writer *writer) {
  if (ch_is_ok(call) && ch_writer_flush(call, writer)) {
    (writer->target_descriptor >= 0 ? copy_to_target : rename_to_target)(call, writer);
  }
  ch_writer_discard(writer);
  return ch_is_ok(call);
}

void ch_writer_discard(ch_writer *writer) {
  if (!writer->is_open) return;
  int error = errno;
  close(writer->descriptor);
  if (writer->target_descriptor >= 0) close(writer->target_descriptor);
  if (writer->temporary[0]) unlink(writer->temporary);
  writer->is_open = false;
  errno = error;
}
