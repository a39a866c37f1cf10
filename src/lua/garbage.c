// Runs Lua's collector for the resources that it does not track: native memory and file
// descriptors.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "src/lua/binding.h"

// Also bounds the I/O buffers of unreachable handles, which cuhash_memory_used does not count.
enum { MAX_GARBAGE_FILES = 256 };

static bool is_collector_running(lua_State *L) { return lua_gc(L, LUA_GCISRUNNING) == 1; }

static size_t get_native_bytes(const chl_state *state) {
  size_t bytes = 0;
  for (int device = 0; device < state->context_slot_count; device++) {
    if (state->contexts[device]) bytes += cuhash_memory_used(state->contexts[device]);
  }
  return bytes;
}

// A collection costs in proportion to Lua's heap, so a large heap allows more garbage between two.
static size_t compute_threshold(lua_State *L, size_t live_bytes) {
  int heap_kilobytes = lua_gc(L, LUA_GCCOUNT);
  size_t half_heap = heap_kilobytes > 0 ? (size_t)heap_kilobytes * 1024 / 2 : 0;
  return 2 * live_bytes + (half_heap > CHL_MIN_GARBAGE_BYTES ? half_heap : CHL_MIN_GARBAGE_BYTES);
}

static void collect_garbage(lua_State *L, chl_state *state) {
  lua_gc(L, LUA_GCCOLLECT);
  state->collection_threshold = compute_threshold(L, get_native_bytes(state));
  state->retained_file_count = state->open_file_count;
}

static bool is_out_of_descriptors(int error_number) {
  return error_number == EMFILE || error_number == ENFILE;
}

bool chl_should_retry(lua_State *L, cuhash_status status, bool is_first_attempt) {
  bool should_retry = is_first_attempt && (status == CUHASH_OUT_OF_MEMORY ||
                                           (status == CUHASH_IO && is_out_of_descriptors(errno)));
  chl_state *state = chl_get_state(L);
  size_t bytes = get_native_bytes(state);
  if (should_retry || (bytes > state->collection_threshold && is_collector_running(L))) {
    collect_garbage(L, state);
  } else if (4 * bytes + CHL_MIN_GARBAGE_BYTES < state->collection_threshold) {
    // The threshold decreases with live data. Only a collection raises it, as `bytes` may be
    // garbage.
    size_t threshold = compute_threshold(L, 2 * bytes);
    if (threshold < state->collection_threshold) state->collection_threshold = threshold;
  }
  return should_retry;
}

void chl_report_allocation(lua_State *L, size_t bytes) {
  if (bytes >= 1024 && is_collector_running(L)) lua_gc(L, LUA_GCSTEP, (int)(bytes / 1024));
}

// An upper bound: the kernel assigns the lowest free descriptor, so all below that one are in use.
static rlim_t estimate_free_descriptors(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return RLIM_INFINITY;
  int lowest_free = open("/", O_PATH | O_CLOEXEC);
  if (lowest_free < 0) return is_out_of_descriptors(errno) ? 0 : limit.rlim_cur;
  close(lowest_free);
  return limit.rlim_cur - (rlim_t)lowest_free;
}

void chl_collect_unreachable_files(lua_State *L) {
  chl_state *state = chl_get_state(L);
  size_t new_file_count = state->open_file_count - state->retained_file_count;
  // A handle holds up to two descriptors, so garbage takes at most a fifth of the free ones.
  if (new_file_count > 0 && is_collector_running(L) &&
      (new_file_count > MAX_GARBAGE_FILES + state->retained_file_count ||
       new_file_count > estimate_free_descriptors() / 8)) {
    collect_garbage(L, state);
  }
}
