// Host memory. Large blocks are mapped on huge pages and cached when freed, because faulting new
// pages in costs about as much as building a table in them.
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "kernels/cpu/cpu.h"
#include "kernels/runtime/mutex.h"
#include "kernels/runtime/portable.h"
#include "kernels/runtime/system.h"

static constexpr size_t CACHE_LINE_BYTES = 64;
static constexpr size_t MIN_MAPPED_BYTES = 64 << 10;
static constexpr size_t HUGE_PAGE_BYTES = 2 << 20;
static constexpr int64_t MIN_CACHE_ALLOWANCE = 32 << 20;
static constexpr int64_t BYTES_PER_THREAD = 1 << 20;
static constexpr int MAX_CACHED_BLOCKS = 64;

typedef struct block {
  char *memory;
  size_t bytes;
} block;

typedef struct block_cache {
  block blocks[MAX_CACHED_BLOCKS];  // oldest first
  int count;
  size_t bytes;
  ch_mutex mutex;
  ch_memory_limit limit;
} block_cache;

static size_t round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

// A forked child abandons a cache that another thread was modifying.
static block_cache *lock_cache(cuhash_context *context) {
  block_cache *cache = context->state;
  if (!ch_lock_mutex(&cache->mutex)) {
    cache->count = 0;
    cache->bytes = 0;
  }
  return cache;
}

static void *map_block(size_t bytes) {
  size_t padding = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 0;
  // MAP_POPULATE is much faster than one fault per small page.
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | (padding ? 0 : MAP_POPULATE);
  char *mapped = mmap(nullptr, bytes + padding, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (!padding) return mapped;
  size_t head_bytes = round_up((uintptr_t)mapped, HUGE_PAGE_BYTES) - (uintptr_t)mapped;
  if (head_bytes) munmap(mapped, head_bytes);
  munmap(mapped + head_bytes + bytes, padding - head_bytes);
  madvise(mapped + head_bytes, bytes, MADV_HUGEPAGE);
  return mapped + head_bytes;
}

static block remove_block(block_cache *cache, int index) {
  block removed = cache->blocks[index];
  cache->count--;
  cache->bytes -= removed.bytes;
  memmove(cache->blocks + index, cache->blocks + index + 1,
          (size_t)(cache->count - index) * sizeof(block));
  return removed;
}

static void shrink_cache(block_cache *cache, size_t bytes) {
  while (cache->bytes > bytes) {
    block oldest = remove_block(cache, 0);
    ASAN_UNPOISON_MEMORY_REGION(oldest.memory, oldest.bytes);
    munmap(oldest.memory, oldest.bytes);
  }
}

// Blocks of huge pages are split and coalesced, so that one can satisfy any smaller request.
static block remove_best_fit(block_cache *cache, size_t bytes) {
  size_t max_bytes = bytes >= HUGE_PAGE_BYTES
                         ? SIZE_MAX
                         : (size_t)ch_min((int64_t)(bytes + bytes / 4), HUGE_PAGE_BYTES - 1);
  block *best = nullptr;
  for (block *candidate = cache->blocks; candidate < cache->blocks + cache->count; candidate++) {
    if (candidate->bytes >= bytes && candidate->bytes <= max_bytes &&
        (!best || candidate->bytes <= best->bytes))
      best = candidate;
  }
  if (!best) return (block){};
  if (best->bytes < HUGE_PAGE_BYTES || best->bytes == bytes)
    return remove_block(cache, (int)(best - cache->blocks));
  block front = {best->memory, bytes};
  *best = (block){best->memory + bytes, best->bytes - bytes};
  cache->bytes -= bytes;
  return front;
}

static void cache_block(block_cache *cache, block freed) {
  for (int i = cache->count - 1; i >= 0 && freed.bytes >= HUGE_PAGE_BYTES; i--) {
    block other = cache->blocks[i];
    bool is_before = other.memory + other.bytes == freed.memory;
    if (other.bytes < HUGE_PAGE_BYTES || (!is_before && freed.memory + freed.bytes != other.memory))
      continue;
    freed = (block){is_before ? other.memory : freed.memory,
                    freed.bytes + remove_block(cache, i).bytes};
  }
  if (cache->count == MAX_CACHED_BLOCKS) shrink_cache(cache, cache->bytes - 1);
  cache->blocks[cache->count++] = freed;
  cache->bytes += freed.bytes;
}

// The kernel overcommits, and would kill the process when it touched more than its limit. A
// cgroup's limit is often tight, so there the rest of the process counts too.
static bool fit_within_limit(block_cache *cache, size_t used, size_t bytes) {
  if (used > cache->limit.bytes) return false;
  shrink_cache(cache, cache->limit.bytes - used);
  if (!cache->limit.is_cgroup || ch_get_resident_bytes() + bytes <= cache->limit.bytes) return true;
  shrink_cache(cache, 0);
  return ch_get_resident_bytes() + bytes <= cache->limit.bytes;
}

// Used and cached bytes together may exceed the peak usage by a quarter, or by MIN_CACHE_ALLOWANCE.
static block allocate_new_block(cuhash_context *context, size_t bytes) {
  block_cache *cache = context->state;
  size_t used = __atomic_load_n(&context->used, __ATOMIC_RELAXED);
  if (!fit_within_limit(cache, used, bytes)) return (block){};
  int64_t peak = ch_max((int64_t)used, (int64_t)__atomic_load_n(&context->peak, __ATOMIC_RELAXED));
  int64_t max_total_bytes = peak + ch_max(peak / 4, MIN_CACHE_ALLOWANCE);
  if (context->limit) max_total_bytes = ch_min(max_total_bytes, (int64_t)context->limit);
  shrink_cache(cache, (size_t)ch_max(max_total_bytes - (int64_t)used, 0));
  void *memory = map_block(bytes);
  if (!memory) {
    shrink_cache(cache, 0);
    memory = map_block(bytes);
  }
  return (block){memory, bytes};
}

// Aligns manually, and stores the offset in the preceding byte. The C library's aligned allocations
// are slow, and not reused by requests of the same size.
static void *allocate_small_block(size_t bytes) {
  uint8_t *start = malloc(bytes + CACHE_LINE_BYTES);
  if (!start) return nullptr;
  uint8_t *aligned = start + CACHE_LINE_BYTES - (uintptr_t)start % CACHE_LINE_BYTES;
  aligned[-1] = (uint8_t)(aligned - start);
  ASAN_POISON_MEMORY_REGION(start, bytes + CACHE_LINE_BYTES);
  ASAN_UNPOISON_MEMORY_REGION(aligned, bytes);
  return aligned;
}

static void free_small_block(uint8_t *aligned) {
  ASAN_UNPOISON_MEMORY_REGION(aligned - 1, 1);
  free(aligned - aligned[-1]);
}

void *ch_cpu_allocate(cuhash_context *context, size_t *bytes) {
  if (*bytes < MIN_MAPPED_BYTES) return allocate_small_block(*bytes);
  size_t rounded = round_up(*bytes, *bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : MIN_MAPPED_BYTES);
  block_cache *cache = lock_cache(context);
  block found = remove_best_fit(cache, rounded);
  if (!found.memory) found = allocate_new_block(context, rounded);
  ch_unlock_mutex(&cache->mutex);
  if (!found.memory) return nullptr;
  ASAN_POISON_MEMORY_REGION(found.memory, found.bytes);
  ASAN_UNPOISON_MEMORY_REGION(found.memory, *bytes);
  *bytes = found.bytes;
  return found.memory;
}

void ch_cpu_release(cuhash_context *context, void *memory, size_t bytes) {
  if (bytes < MIN_MAPPED_BYTES) {
    free_small_block(memory);
    return;
  }
  ASAN_POISON_MEMORY_REGION(memory, bytes);
  block_cache *cache = lock_cache(context);
  cache_block(cache, (block){memory, bytes});
  ch_unlock_mutex(&cache->mutex);
}

size_t ch_cpu_get_cached_bytes(cuhash_context *context) {
  block_cache *cache = lock_cache(context);
  size_t bytes = cache->bytes;
  ch_unlock_mutex(&cache->mutex);
  return bytes;
}

void ch_cpu_trim(cuhash_context *context) {
  block_cache *cache = lock_cache(context);
  shrink_cache(cache, 0);
  ch_unlock_mutex(&cache->mutex);
}

void ch_cpu_open(ch_call *call) {
  block_cache *cache = call->context->state = ch_allocate_object(call, sizeof *cache);
  if (cache) cache->limit = ch_get_memory_limit();
  ch_create_thread_pool(call);
}

void ch_cpu_close(cuhash_context *context) {
  ch_destroy_thread_pool(context);
  if (context->state) ch_cpu_trim(context);
  ch_free_object(context, context->state, sizeof(block_cache));
}

typedef struct write_job {
  char *destination;
  const char *source;  // NULL to fill
  int byte;
} write_job;

static void write_bytes(const void *argument, int64_t begin, int64_t end, int) {
  const write_job *job = argument;
  if (job->source) {
    memcpy(job->destination + begin, job->source + begin, (size_t)(end - begin));
  } else {
    memset(job->destination + begin, job->byte, (size_t)(end - begin));
  }
}

static void write_in_parallel(const ch_call *call, write_job job, int64_t bytes) {
  int thread_count = ch_choose_thread_count(call, bytes, BYTES_PER_THREAD);
  ch_parallel_for(call, thread_count, bytes, ch_ceil_div(bytes, thread_count), write_bytes, &job);
}

void ch_cpu_copy(ch_call *call, void *destination, const void *source, size_t bytes, ch_direction) {
  write_in_parallel(call, (write_job){destination, source, 0}, (int64_t)bytes);
}

void ch_cpu_fill(ch_call *call, void *destination, int byte, size_t bytes) {
  write_in_parallel(call, (write_job){destination, nullptr, byte}, (int64_t)bytes);
}
