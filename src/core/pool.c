// An LRU pool. A chained hash table finds an index's slot, a circular list keeps the slots in order
// of use, and a hierarchical bitmap finds the lowest unused one.
#include <inttypes.h>
#include <string.h>

#include "kernels/runtime/call.h"

enum { NO_SLOT = -1, LEVEL_COUNT = 5 };  // 64^LEVELS is CUHASH_MAX_POOL

typedef struct entry {
  int64_t index;
  int older, newer, next_in_bucket;
} entry;

struct cuhash_pool {
  cuhash_storage *memory;  // this structure and its arrays
  int size, bucket_bits;
  entry *entries;                 // entries[size] is the sentinel; its `newer` is the oldest
  uint64_t *unused[LEVEL_COUNT];  // a bit for each slot, then for each word below that is not zero
  int *buckets;
};

static int64_t count_level_words(int64_t size, int level) {
  return ((size - 1) >> (6 * level + 6)) + 1;
}

static void mark_unused(cuhash_pool *pool, int slot) {
  for (int level = 0; level < LEVEL_COUNT; level++, slot /= 64) {
    pool->unused[level][slot / 64] |= UINT64_C(1) << slot % 64;
  }
}

static int allocate_lowest_slot(cuhash_pool *pool) {
  int slot = 0;
  for (int level = LEVEL_COUNT - 1; level >= 0; level--) {
    slot = slot * 64 + __builtin_ctzll(pool->unused[level][slot]);
  }
  for (int level = 0, bit = slot; level < LEVEL_COUNT; level++, bit /= 64) {
    pool->unused[level][bit / 64] &= ~(UINT64_C(1) << bit % 64);
    if (pool->unused[level][bit / 64]) break;
  }
  return slot;
}

// The link that holds the slot of `index`, or the NONE that ends its bucket.
static int *find_link(const cuhash_pool *pool, int64_t index) {
  uint64_t hash = (uint64_t)index * UINT64_C(0x9e3779b97f4a7c15);
  hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
  int *link = pool->buckets + (hash >> (64 - pool->bucket_bits));
  while (*link != NO_SLOT && pool->entries[*link].index != index) {
    link = &pool->entries[*link].next_in_bucket;
  }
  return link;
}

static void insert_newest(cuhash_pool *pool, int slot, int64_t index) {
  entry *sentinel = pool->entries + pool->size;
  pool->entries[slot] = (entry){index, sentinel->older, pool->size, NO_SLOT};
  pool->entries[sentinel->older].newer = slot;
  sentinel->older = slot;
  *find_link(pool, index) = slot;
}

static int remove_entry(cuhash_pool *pool, int64_t index) {
  int *link = find_link(pool, index), slot = *link;
  if (slot == NO_SLOT) return NO_SLOT;
  const entry *removed = pool->entries + slot;
  *link = removed->next_in_bucket;
  pool->entries[removed->older].newer = removed->newer;
  pool->entries[removed->newer].older = removed->older;
  return slot;
}

int cuhash_pool_find(const cuhash_pool *pool, int64_t index) { return *find_link(pool, index); }

int cuhash_pool_drop(cuhash_pool *pool, int64_t index) {
  int slot = remove_entry(pool, index);
  if (slot != NO_SLOT) mark_unused(pool, slot);
  return slot;
}

int cuhash_pool_evict(cuhash_pool *pool) {
  int oldest = pool->entries[pool->size].newer;
  return oldest == pool->size ? NO_SLOT : cuhash_pool_drop(pool, pool->entries[oldest].index);
}

int cuhash_pool_get(cuhash_pool *pool, int64_t index, bool *hit) {
  int slot = remove_entry(pool, index);
  *hit = slot != NO_SLOT;
  if (!*hit) {
    if (!pool->unused[LEVEL_COUNT - 1][0]) cuhash_pool_evict(pool);
    slot = allocate_lowest_slot(pool);
  }
  insert_newest(pool, slot, index);
  return slot;
}

void cuhash_pool_steal(cuhash_pool *pool, int64_t from, int64_t to) {
  int slot = remove_entry(pool, from);
  if (slot == NO_SLOT) return;
  cuhash_pool_drop(pool, to);
  insert_newest(pool, slot, to);
}

void cuhash_pool_reset(cuhash_pool *pool) {
  memset(pool->buckets, NO_SLOT, sizeof(int) << pool->bucket_bits);
  pool->entries[pool->size] = (entry){.older = pool->size, .newer = pool->size};
  for (int slot = 0; slot < pool->size; slot++) mark_unused(pool, slot);
}

static cuhash_pool *create_pool(ch_call *call, int size) {
  int bucket_bits = 64 - __builtin_clzll((uint64_t)size);
  size_t word_count = 0;
  for (int level = 0; level < LEVEL_COUNT; level++)
    word_count += (size_t)count_level_words(size, level);
  size_t bytes = sizeof(cuhash_pool) + (size + (size_t)1) * sizeof(entry) +
                 word_count * sizeof(uint64_t) + (sizeof(int) << bucket_bits);
  cuhash_storage *memory = ch_create_storage(call, call->context->host, 1, bytes);
  if (!memory) return nullptr;
  cuhash_pool *pool = memory->data;
  *pool = (cuhash_pool){memory, size, bucket_bits, (entry *)(pool + 1), {nullptr}, nullptr};
  uint64_t *word = memset(pool->entries + size + 1, 0, word_count * sizeof(uint64_t));
  for (int level = 0; level < LEVEL_COUNT; word += count_level_words(size, level++))
    pool->unused[level] = word;
  pool->buckets = (int *)word;
  cuhash_pool_reset(pool);
  return pool;
}

cuhash_status cuhash_pool_new(cuhash_context *context, int64_t size, cuhash_pool **pool,
                              cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, pool, "pool must not be NULL") &&
      ch_require(&call, size >= 1 && size <= CUHASH_MAX_POOL,
                 "size: 1 to %d expected, got %" PRId64, CUHASH_MAX_POOL, size)) {
    *pool = create_pool(&call, (int)size);
  }
  return ch_end_call(&call);
}

void cuhash_pool_free(cuhash_pool *pool) {
  if (pool) ch_release_storage(pool->memory);
}
