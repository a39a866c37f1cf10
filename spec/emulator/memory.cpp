// Device memory: one arena, which is accessible only while queued work runs.
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <map>

#include "emulator.h"

struct EmulatedPool {
  uint64_t used = 0, reserved = 0;
};

namespace emulator {
namespace {

constexpr size_t kArenaBytes = (size_t)4 << 30, kAlignment = 256, kProtectionStep = 2 << 20;
constexpr unsigned char kGarbage = 0xCB, kCanary = 0xFE;

struct Allocation {
  size_t bytes;
  EmulatedPool *pool;
  size_t get_padded_size() const { return (bytes / kAlignment + 2) * kAlignment; }
};

struct Arena {
  char *start = (char *)mmap(nullptr, kArenaBytes, PROT_NONE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  std::map<char *, Allocation> allocations;
  std::map<char *, size_t> free_ranges = {{start, kArenaBytes}};
  // Allocations of a graph that has not been launched, by size. To access one is a fault.
  std::map<const char *, size_t> unmapped;
  std::map<const char *, std::pair<size_t, cudaMemoryType>> pinned_and_managed;
  size_t high_water_mark = 0;
  int access_depth = 0;
  Arena() { madvise(start, kArenaBytes, MADV_HUGEPAGE); }
};

// Never destroyed, since handles may be freed while the process exits.
Arena &get_arena() {
  static auto *instance = new Arena;
  return *instance;
}

char *allocate_block(size_t bytes, EmulatedPool *pool) {
  Arena &arena = get_arena();
  Allocation allocation = {bytes, pool};
  auto range = std::find_if(arena.free_ranges.begin(), arena.free_ranges.end(), [&](auto entry) {
    return entry.second >= allocation.get_padded_size();
  });
  if (bytes > kArenaBytes || range == arena.free_ranges.end()) return nullptr;
  auto [memory, size] = *range;
  arena.free_ranges.erase(range);
  if (size > allocation.get_padded_size())
    arena.free_ranges[memory + allocation.get_padded_size()] = size - allocation.get_padded_size();
  arena.allocations[memory] = allocation;
  size_t end = memory + allocation.get_padded_size() - arena.start;
  arena.high_water_mark = std::max(arena.high_water_mark,
                                   (end + kProtectionStep - 1) / kProtectionStep * kProtectionStep);
  if (pool) pool->reserved = std::max(pool->reserved, pool->used += bytes);
  return memory;
}

void initialize_block(char *memory) {
  Allocation allocation = get_arena().allocations.at(memory);
  ASAN_UNPOISON_MEMORY_REGION(memory, allocation.get_padded_size());
  memset(memory, kGarbage, allocation.bytes);
  memset(memory + allocation.bytes, kCanary, allocation.get_padded_size() - allocation.bytes);
  ASAN_POISON_MEMORY_REGION(memory + allocation.bytes,
                            allocation.get_padded_size() - allocation.bytes);
}

void free_block(char *memory) {
  Arena &arena = get_arena();
  auto found = arena.allocations.find(memory);
  if (found == arena.allocations.end()) abort_with_message("freed memory that is not allocated");
  Allocation allocation = found->second;
  arena.allocations.erase(found);
  size_t size = allocation.get_padded_size();
  ASAN_UNPOISON_MEMORY_REGION(memory, size);
  for (size_t offset = allocation.bytes; offset < size; offset++) {
    if ((unsigned char)memory[offset] != kCanary)
      abort_with_message("a kernel wrote past an allocation");
  }
  memset(memory, kGarbage, size);
  ASAN_POISON_MEMORY_REGION(memory, size);
  if (allocation.pool) allocation.pool->used -= allocation.bytes;
  if (auto successor = arena.free_ranges.extract(memory + size)) size += successor.mapped();
  auto next = arena.free_ranges.lower_bound(memory);
  if (next != arena.free_ranges.begin() &&
      std::prev(next)->first + std::prev(next)->second == memory) {
    std::prev(next)->second += size;
  } else {
    arena.free_ranges[memory] = size;
  }
}

void run_with_memory_access(void (*work)(char *), void *memory) {
  set_memory_accessible(true);
  work((char *)memory);
  set_memory_accessible(false);
}

cudaMemoryType get_memory_type(const void *address) {
  if (is_device_memory(address)) return cudaMemoryTypeDevice;
  const auto &blocks = get_arena().pinned_and_managed;
  auto next = blocks.upper_bound((const char *)address);
  if (next == blocks.begin()) return cudaMemoryTypeUnregistered;
  auto [start, block] = *std::prev(next);
  return (uintptr_t)address - (uintptr_t)start < block.first ? block.second
                                                             : cudaMemoryTypeUnregistered;
}

cudaError_t allocate_host_accessible(void **memory, size_t bytes, cudaMemoryType type) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  RETURN_IF_ERROR(check_unsafe_call());
  *memory = memset(new char[bytes], kGarbage, bytes);
  get_arena().pinned_and_managed[(char *)*memory] = {bytes, type};
  return cudaSuccess;
}

// The allocation belongs to the graph, and is mapped only once the graph runs.
cudaError_t capture_allocation(void **memory, size_t bytes, cudaStream_t stream) {
  char *block = allocate_block(bytes, nullptr);
  if (!block) return cudaErrorMemoryAllocation;
  run_with_memory_access(initialize_block, block);
  get_arena().unmapped[block] = bytes;
  resolve_stream(stream).capture->graph.unfreed_allocation_count++;
  *memory = block;
  return enqueue(stream, [=] { get_arena().unmapped.erase(block); });
}

cudaError_t capture_free(char *memory, cudaStream_t stream) {
  EmulatedCapture &capture = *resolve_stream(stream).capture;
  auto found = get_arena().unmapped.find(memory);
  if (found == get_arena().unmapped.end())
    return invalidate_capture(capture, cudaErrorInvalidValue);
  capture.graph.unfreed_allocation_count--;
  return enqueue(stream, [=, bytes = found->second] { get_arena().unmapped[memory] = bytes; });
}

}  // namespace

void set_memory_accessible(bool is_accessible) {
  Arena &arena = get_arena();
  arena.access_depth += is_accessible ? 1 : -1;
  if (arena.access_depth == (is_accessible ? 1 : 0)) {
    mprotect(arena.start, arena.high_water_mark,
             is_accessible ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

bool is_device_memory(const void *address) {
  return (uintptr_t)address - (uintptr_t)get_arena().start < kArenaBytes;
}

void require_device_memory(const void *address) {
  if (!is_device_memory(address) && get_memory_type(address) != cudaMemoryTypeManaged) {
    abort_with_message("a kernel accessed host memory");
  }
  for (auto [start, bytes] : get_arena().unmapped) {
    if ((uintptr_t)address - (uintptr_t)start < bytes) {
      set_sticky_error(get_running_device(), cudaErrorIllegalAddress);
    }
  }
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  RETURN_IF_ERROR(check_unsafe_call());
  *pool = new EmulatedPool;
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(check_unsafe_call());
  if (pool->used && initialize_runtime() == cudaSuccess) {
    abort_with_message("a pool was destroyed with memory in use");
  }
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void *) { return cudaSuccess; }

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void *value) {
  LockGuard guard(get_global_mutex());
  *(uint64_t *)value = attribute == cudaMemPoolAttrUsedMemCurrent ? pool->used : pool->reserved;
  return cudaSuccess;
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(check_unsafe_call());
  pool->reserved = pool->used;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  if (resolve_stream(stream).capture) return capture_allocation(memory, bytes, stream);
  RETURN_IF_ERROR(check_legacy_stream_use(stream));
  RETURN_IF_ERROR(check_unsafe_call());
  char *block = allocate_block(bytes, pool);
  *memory = block;
  return block ? enqueue(stream, [=] { initialize_block(block); }) : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  if (resolve_stream(stream).capture) return capture_free((char *)memory, stream);
  RETURN_IF_ERROR(check_unsafe_call());
  return enqueue(stream, [=] { free_block((char *)memory); });
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  RETURN_IF_ERROR(check_unsafe_call());
  *memory = allocate_block(bytes, nullptr);
  if (!*memory) return cudaErrorMemoryAllocation;
  run_with_memory_access(initialize_block, *memory);
  return cudaSuccess;
}

cudaError_t cudaMallocManaged(void **memory, size_t bytes) {
  return allocate_host_accessible(memory, bytes, cudaMemoryTypeManaged);
}

// Synchronises the device, unless `memory` is from a pool.
cudaError_t cudaFree(void *memory) {
  if (!is_device_memory(memory)) return cudaFreeHost(memory);
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  RETURN_IF_ERROR(check_unsafe_call());
  if (!get_arena().allocations.at((char *)memory).pool) run_device_work();
  run_with_memory_access(free_block, memory);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned) {
  return allocate_host_accessible(memory, bytes, cudaMemoryTypeHost);
}

cudaError_t cudaFreeHost(void *memory) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(check_unsafe_call());
  if (!get_arena().pinned_and_managed.erase((char *)memory)) return cudaErrorInvalidValue;
  run_device_work();
  delete[] (char *)memory;
  return initialize_runtime();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *address) {
  LockGuard guard(get_global_mutex());
  RETURN_IF_ERROR(initialize_runtime());
  attributes->type = get_memory_type(address);
  return cudaSuccess;
}

// An upload from pageable memory is staged before the call returns. Any other copy, and every copy
// in a graph, reads its source when it runs.
cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  LockGuard guard(get_global_mutex());
  add_call_count(&CallCounts::copy_count);
  auto matches_kind = [](const void *address, bool expects_device) {
    return get_memory_type(address) == cudaMemoryTypeManaged ||
           is_device_memory(address) == expects_device;
  };
  if (!matches_kind(destination, kind != cudaMemcpyDeviceToHost) ||
      !matches_kind(source, kind != cudaMemcpyHostToDevice)) {
    return cudaErrorInvalidValue;
  }
  if (get_memory_type(source) != cudaMemoryTypeUnregistered || resolve_stream(stream).capture) {
    return enqueue(stream, [=] { memcpy(destination, source, bytes); });
  }
  std::vector<char> staged((const char *)source, (const char *)source + bytes);
  return enqueue(stream,
                 [=, staged = std::move(staged)] { memcpy(destination, staged.data(), bytes); });
}

cudaError_t cudaMemsetAsync(void *destination, int byte, size_t bytes, cudaStream_t stream) {
  LockGuard guard(get_global_mutex());
  add_call_count(&CallCounts::memset_count);
  if (!is_device_memory(destination) && get_memory_type(destination) != cudaMemoryTypeManaged) {
    return cudaErrorInvalidValue;
  }
  return enqueue(stream, [=] { memset(destination, byte, bytes); });
}
