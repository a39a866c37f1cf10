#include "kernels/runtime/system.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "cuhash.h"

// `text` is empty if the file cannot be read.
static void read_text(const char *path, char *text, size_t capacity) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t size = descriptor < 0 ? 0 : read(descriptor, text, capacity - 1);
  text[size > 0 ? size : 0] = 0;
  if (descriptor >= 0) close(descriptor);
}

// A cgroup file's first number, divided by its second if it has one. "max", -1 and a missing file
// mean no limit.
static double read_limit(const char *directory, const char *name) {
  char path[PATH_MAX], text[64], *end;
  if (snprintf(path, sizeof path, "%s/%s", directory, name) >= PATH_MAX) return INFINITY;
  read_text(path, text, sizeof text);
  long long value = strtoll(text, &end, 10);
  if (end == text || value < 0) return INFINITY;
  return (double)value / fmax((double)strtoll(end, nullptr, 10), 1);
}

// The process's cgroup for a version 1 `controller`, or for "" the version 2 one, among the
// "ID:CONTROLLERS:PATH" lines of `membership`. The path ends at a newline.
static const char *find_cgroup_path(const char *membership, const char *controller) {
  size_t length = strlen(controller);
  for (const char *line = membership, *end; (end = strchr(line, '\n')); line = end + 1) {
    for (const char *name = strchrnul(line, ':'); name < end;) {
      name++;
      const char *separator = name + strcspn(name, ",:\n");
      if (separator == name + length && strncmp(name, controller, length) == 0) {
        return strchrnul(separator, ':') + 1;
      }
      name = *separator == ',' ? separator : end;
    }
  }
  return nullptr;
}

// The min over the process's cgroup and its ancestors of the limit in the file `name`, divided by
// that in `divisor_name` unless it is null. A container may mount its own cgroup as the root.
static double find_cgroup_limit(const char *controller, const char *name,
                                const char *divisor_name) {
  char membership[8192], directory[PATH_MAX];
  read_text("/proc/self/cgroup", membership, sizeof membership);
  const char *path = find_cgroup_path(membership, controller);
  if (!path) return INFINITY;
  int root_length = snprintf(directory, sizeof directory, "/sys/fs/cgroup/%s", controller);
  (void)snprintf(directory + root_length, sizeof directory - (size_t)root_length, "%.*s",
                 (int)strcspn(path, "\n"), path);
  double limit = INFINITY;
  for (char *end = strchr(directory, 0); end; end = strrchr(directory + root_length, '/')) {
    *end = 0;
    double value = read_limit(directory, name);
    if (divisor_name && isfinite(value)) value /= read_limit(directory, divisor_name);
    limit = fmin(limit, value);
  }
  return limit;
}

static double count_available_cpus() {
  cpu_set_t masks[8192 / CPU_SETSIZE];
  int count = sched_getaffinity(0, sizeof masks, masks) == 0 ? CPU_COUNT_S(sizeof masks, masks)
                                                             : get_nprocs();
  double quota = fmin(find_cgroup_limit("", "cpu.max", nullptr),
                      find_cgroup_limit("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"));
  return fmax(fmin(count, ceil(quota)), 1);
}

int ch_get_default_thread_count() {
  const char *variable = getenv("OMP_NUM_THREADS");
  long requested = variable ? strtol(variable, nullptr, 10) : 0;
  return (int)fmin(requested > 0 ? (double)requested : count_available_cpus(), CUHASH_MAX_THREADS);
}

ch_memory_limit ch_get_memory_limit() {
  struct sysinfo machine;
  if (sysinfo(&machine) != 0) return (ch_memory_limit){.bytes = SIZE_MAX};
  double memory = (double)machine.totalram * machine.mem_unit;
  double swap = (double)machine.totalswap * machine.mem_unit;
  double limit = fmin(memory, fmin(find_cgroup_limit("", "memory.max", nullptr),
                                   find_cgroup_limit("memory", "memory.limit_in_bytes", nullptr)));
  if (swap > 0) {
    limit = fmin(limit + fmin(swap, find_cgroup_limit("", "memory.swap.max", nullptr)),
                 find_cgroup_limit("memory", "memory.memsw.limit_in_bytes", nullptr));
  }
  return (ch_memory_limit){.bytes = (size_t)limit, .is_cgroup = limit < memory + swap};
}

size_t ch_get_resident_bytes() {
  char text[128], *rest;
  read_text("/proc/self/statm", text, sizeof text);
  size_t resident_pages = strtoull(strchrnul(text, ' '), &rest, 10);
  size_t file_pages = strtoull(rest, nullptr, 10);
  return (resident_pages - file_pages) * (size_t)getpagesize();
}
