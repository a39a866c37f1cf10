// An allocator that counts live blocks and injects failures. Its device memory comes from a
// separate context.
#ifndef CUHASH_SPEC_C_TEST_ALLOCATOR_H
#define CUHASH_SPEC_C_TEST_ALLOCATOR_H

#include "check.h"

enum { MAX_DEVICE_BLOCKS = 4096 };

typedef struct test_allocator {
  long live_count, call_count;
  long failure_begin, failure_end;  // a call fails if call_count is in this half-open range
  cuhash_context *gpu;
  cuhash_array blocks[MAX_DEVICE_BLOCKS];
} test_allocator;

// Counts one allocation, and returns whether it must fail.
static inline bool inject_failure(test_allocator *self) {
  self->call_count++;
  return self->call_count >= self->failure_begin && self->call_count < self->failure_end;
}

static inline cuhash_array *find_block(test_allocator *self, const void *memory) {
  cuhash_array *block = self->blocks;
  while (block->data != memory) CHECK(++block < self->blocks + MAX_DEVICE_BLOCKS);
  return block;
}

static inline void *allocate_block(void *user, int device, size_t bytes, void *stream) {
  test_allocator *self = user;
  (void)stream;
  if (inject_failure(self)) return NULL;
  self->live_count++;
  if (device == CUHASH_CPU) return malloc(bytes);
  if (!self->gpu) self->gpu = create_context(device);
  cuhash_array *block = find_block(self, NULL);
  *block = (cuhash_array){NULL, CUHASH_U8, device, 1, {(int64_t)bytes}, NULL};
  CHECK_OK(cuhash_allocate(self->gpu, block, &error));
  return block->data;
}

static inline void release_block(void *user, int device, void *memory, size_t bytes, void *stream) {
  test_allocator *self = user;
  (void)stream;
  self->live_count--;
  if (device == CUHASH_CPU) {
    free(memory);
  } else {
    CHECK(cuhash_bytes(find_block(self, memory)) == bytes);
    cuhash_release(find_block(self, memory));
  }
}

static inline cuhash_allocator get_callbacks(test_allocator *self) {
  return (cuhash_allocator){allocate_block, release_block, self};
}

#endif
