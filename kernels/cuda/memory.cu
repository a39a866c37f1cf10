// Stream-ordered memory, from a pool of the context's own.
#include <stdlib.h>

#include "kernels/cuda/readback.cuh"

namespace ch {
namespace {

// A call to the pool costs half as much as a launch, so recently freed blocks are cached and reused
// directly. That is safe because all of a context's work is in one order.
constexpr size_t kMaxCachedBlocks = 24;

// Blocks beyond kMaxCachedBlocks are freed this many at a time, which shares the check for a
// capture.
constexpr size_t kEvictionBatch = 8;

bool add_to_cache(Device &device, Block block) {
  auto *blocks =
      (Block *)realloc(device.cached_blocks, (device.cached_block_count + 1) * sizeof(Block));
  if (!blocks) return false;
  device.cached_blocks = blocks;
  device.cached_blocks[device.cached_block_count++] = block;
  return true;
}

Block remove_from_cache(Device &device, size_t index) {
  Block block = device.cached_blocks[index];
  memmove(device.cached_blocks + index, device.cached_blocks + index + 1,
          (--device.cached_block_count - index) * sizeof block);
  return block;
}

void evict_cached_blocks(cuhash_context *context, size_t retained_count) {
  Device &device = get_device_state(context);
  while (device.cached_block_count > retained_count) {
    test_result(cudaFreeAsync(remove_from_cache(device, 0).memory, OrderedStream(context)));
  }
}

// The newest is the likeliest to be in the L2 cache.
void *reuse_cached_block(cuhash_context *context, size_t *bytes) {
  Device &device = get_device_state(context);
  Lock lock(context->lock);
  for (size_t index = device.cached_block_count; index--;) {
    size_t size = device.cached_blocks[index].bytes;
    if (size < *bytes || size > *bytes + *bytes / 4 + 256) continue;
    *bytes = size;
    return remove_from_cache(device, index).memory;
  }
  return nullptr;
}

__global__ void download_kernel(ReadbackChannel channel, const uint32_t *words) {
  send_word(channel, threadIdx.x, words[threadIdx.x]);
}

// For a few words this has lower latency than a copy and a synchronisation.
void download_words(ch_call *call, void *destination, const void *source, uint32_t count) {
  Readback readback(call);
  launch(call, download_kernel, {1, count}, readback.expect_words(count), (const uint32_t *)source);
  if (!readback.wait()) return;
  for (uint32_t i = 0; i < count; i++) {
    uint32_t word = readback[i];
    memcpy((char *)destination + i * sizeof word, &word, sizeof word);
  }
}

// CUDA stages an upload from pageable memory before it returns. It reads pinned and managed memory
// only when the stream reaches the copy.
bool is_pageable(const void *address) {
  cudaPointerAttributes attributes;
  return test_result(cudaPointerGetAttributes(&attributes, address)) &&
         attributes.type == cudaMemoryTypeUnregistered;
}

}  // namespace

// Nothing can be freed into a captured stream, so during a capture every block is cached.
void release(cuhash_context *context, void *memory, size_t bytes) {
  Device &device = get_device_state(context);
  Lock lock(context->lock);
  bool is_cached = bytes <= kMaxCachedBlockBytes && add_to_cache(device, {memory, bytes});
  if (is_cached && device.cached_block_count < kMaxCachedBlocks + kEvictionBatch) return;
  DeviceGuard guard(context);
  if (!is_blocked_by_capture(context)) {
    if (!is_cached) test_result(cudaFreeAsync(memory, OrderedStream(context)));
    evict_cached_blocks(context, kMaxCachedBlocks);
  } else if (!is_cached && !add_to_cache(device, {memory, bytes})) {
    synchronize_device(context);
    test_result(cudaFree(memory));
  }
}

void trim(cuhash_context *context) {
  DeviceGuard guard(context);
  if (is_blocked_by_capture(context)) return;
  {
    Lock lock(context->lock);
    evict_cached_blocks(context, 0);
  }
  test_result(synchronize_stream(context));
  test_result(cudaMemPoolTrimTo(get_device_state(context).pool, 0));
}

void *allocate(cuhash_context *context, size_t *bytes) {
  void *memory = reuse_cached_block(context, bytes);
  auto try_allocate = [&] {
    return test_result(cudaMallocFromPoolAsync(&memory, *bytes, get_device_state(context).pool,
                                               OrderedStream(context)));
  };
  if (memory || try_allocate()) return memory;
  trim(context);
  return try_allocate() ? memory : nullptr;
}

size_t get_cached_bytes(cuhash_context *context) {
  DeviceGuard guard(context);
  Device &device = get_device_state(context);
  uint64_t reserved = 0, used = 0;
  Lock lock(context->lock);
  test_result(cudaMemPoolGetAttribute(device.pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
  test_result(cudaMemPoolGetAttribute(device.pool, cudaMemPoolAttrUsedMemCurrent, &used));
  for (size_t i = 0; i < device.cached_block_count; i++) reserved += device.cached_blocks[i].bytes;
  return reserved > used ? reserved - used : 0;
}

void copy(ch_call *call, void *destination, const void *source, size_t bytes,
          ch_direction direction) {
  static const cudaMemcpyKind kinds[] = {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
                                         cudaMemcpyDeviceToDevice};
  // A graph would access the host memory at each launch, when it may have been freed.
  if (direction != CH_ON_DEVICE && !ch_check_not_capturing(call, "copy to or from host memory")) {
    return;
  }
  if (direction == CH_DOWNLOAD && bytes <= kReadbackWordCount * sizeof(uint32_t) &&
      ((uintptr_t)source | bytes) % sizeof(uint32_t) == 0) {
    download_words(call, destination, source, (uint32_t)(bytes / sizeof(uint32_t)));
    return;
  }
  check_result(call, cudaMemcpyAsync(destination, source, bytes, kinds[direction],
                                     OrderedStream(call->context)));
  if (direction == CH_DOWNLOAD || (direction == CH_UPLOAD && !is_pageable(source)))
    ch_wait_for_device(call);
}

void fill(ch_call *call, void *destination, int byte, size_t bytes) {
  check_result(call, cudaMemsetAsync(destination, byte, bytes, OrderedStream(call->context)));
}

}  // namespace ch
