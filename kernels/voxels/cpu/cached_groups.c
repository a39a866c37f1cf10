// A linear-probing table of group indices, whose keys are the rows of the result. Rows arrive in
// order, so a new key takes the next index, and no ranking or second lookup is needed. Group 0, the
// first row's, has no slot: an empty slot is 0 and so refers to a valid key.
#include "kernels/voxels/cached_groups.h"

#include "kernels/cpu/simd.h"

enum { BATCH_SIZE = 256, MIN_SLOT_BITS = 11, SLOTS_PER_GROUP = 4, MAX_COLLISIONS_PER_ROW = 4 };

typedef struct group_table {
  uint32_t *slots;  // a group's index; 0 also means empty
  int slot_bits;
  int64_t group_count, collision_budget;
} group_table;

// Computes the home slot of each key.
CH_INLINE void find_homes(uint32_t *restrict homes, const group_table *table,
                          const int32_t *restrict keys, int64_t count, int dims) {
  static constexpr uint32_t multipliers[] = {0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F};
  int shift = 32 - table->slot_bits;
  for (int64_t i = 0; i < count; i++) {
    uint32_t hash = 0;
    for (int axis = 0; axis < dims; axis++)
      hash += (uint32_t)keys[i * dims + axis] * multipliers[axis];
    homes[i] = (hash ^ hash >> 15) * 0x2C1B3C6DU >> shift;
  }
}

// Gives the table `slot_bits`, in new scratch that replaces all since `mark`.
CH_INLINE bool resize_table(ch_call *call, const cuhash_storage *mark, group_table *table,
                            int slot_bits, const int32_t *coords, int dims) {
  ch_rewind_scratch(call, mark);
  uint32_t slot_mask = (1U << slot_bits) - 1, homes[BATCH_SIZE];
  table->slots = ch_allocate_scratch(call, slot_mask + 1L, sizeof *table->slots);
  if (!table->slots) return false;
  memset(table->slots, 0, (slot_mask + 1L) * sizeof *table->slots);
  table->slot_bits = slot_bits;
  for (int64_t first = 0; first < table->group_count; first += BATCH_SIZE) {
    int64_t count = ch_min(BATCH_SIZE, table->group_count - first);
    find_homes(homes, table, coords + first * dims, count, dims);
    for (int64_t i = 0; i < count; i++) {
      uint32_t slot = homes[i];
      while (table->slots[slot]) slot = (slot + 1) & slot_mask;
      table->slots[slot] = (uint32_t)(first + i);
    }
  }
  return true;
}

CH_INLINE bool is_equal_key(const int32_t *a, const int32_t *b, int dims) {
  uint64_t a_pair, b_pair;
  memcpy(&a_pair, a, sizeof a_pair);
  memcpy(&b_pair, b, sizeof b_pair);
  uint64_t difference = a_pair ^ b_pair;
  for (int axis = 2; axis < dims; axis++) difference |= (uint32_t)(a[axis] ^ b[axis]);
  return difference == 0;
}

// Resolves the keys that are at their home slots, without a branch or a store to the table. Lists
// the other lanes in `pending`, and returns their count.
CH_INLINE int64_t match_homes(uint32_t *restrict pending, int32_t *restrict inverse,
                              const uint32_t *homes, const uint32_t *slots,
                              const ch_cached_groups_job *job, const int32_t *keys, int64_t count,
                              int dims) {
  uint32_t is_pending[BATCH_SIZE];
  const int32_t *coords = job->coords;
  CH_UNROLL for (int64_t i = 0; i < count; i++) {
    inverse[i] = (int32_t)slots[homes[i]];
    ch_prefetch(coords + inverse[i] * (int64_t)dims);
  }
  CH_UNROLL for (int64_t i = 0; i < count; i++) {
    is_pending[i] = !is_equal_key(coords + inverse[i] * (int64_t)dims, keys + i * dims, dims);
  }
  for (int64_t i = 0; i < count; i++) pending[i] = (uint32_t)i;
  return ch_compress_array(pending, pending, is_pending, (int)count);
}

CH_INLINE void insert_batch(group_table *table, const ch_cached_groups_job job, int64_t first,
                            int64_t count, int dims) {
  alignas(64) uint32_t homes[BATCH_SIZE], pending[BATCH_SIZE + CH_SIMD_PADDING];
  const int32_t *keys = job.keys + first * dims;
  int32_t *inverse = job.inverse + first;
  uint32_t *slots = table->slots, slot_mask = (1U << table->slot_bits) - 1;
  find_homes(homes, table, keys, count, dims);
  int64_t pending_count = match_homes(pending, inverse, homes, slots, &job, keys, count, dims);
  int64_t group_count = table->group_count, collision_count = 0;
  for (int64_t i = 0; i < pending_count; i++) {
    int64_t lane = pending[i];
    const int32_t *key = keys + lane * dims;
    uint32_t slot = homes[lane];
    if (is_equal_key(job.coords, key, dims)) {
      inverse[lane] = 0;
      continue;
    }
    while (slots[slot] && !is_equal_key(job.coords + slots[slot] * (int64_t)dims, key, dims)) {
      slot = (slot + 1) & slot_mask;
      collision_count++;
    }
    if (!slots[slot]) {
      memcpy(job.coords + group_count * dims, key, (size_t)dims * sizeof *key);
      job.first[group_count] = (int32_t)(first + lane) + job.base;
      slots[slot] = (uint32_t)group_count++;
    }
    inverse[lane] = (int32_t)slots[slot];
  }
  for (int64_t i = 0; i < count; i++) inverse[i] += job.base;
  table->group_count = group_count;
  table->collision_budget -= collision_count;
}

// Gives up on keys that collide too often, which the seeded hash of a build then handles.
CH_INLINE void group_keys(ch_call *call, ch_cached_groups_job *job, int dims) {
  const cuhash_storage *mark = call->scratch;
  group_table table = {.group_count = 1, .collision_budget = BATCH_SIZE};
  memcpy(job->coords, job->keys, (size_t)dims * sizeof *job->keys);
  job->first[0] = job->base;
  int64_t first = 0;
  for (; first < job->row_count && table.collision_budget > 0; first += BATCH_SIZE) {
    int64_t count = ch_min(BATCH_SIZE, job->row_count - first);
    if (!table.slots || (table.group_count + count) * SLOTS_PER_GROUP > 1L << table.slot_bits) {
      // Grows fourfold, unless the remaining rows cannot need it.
      int64_t max_group_count = table.group_count + job->row_count - first;
      int growth_bits = max_group_count * SLOTS_PER_GROUP > 2L << table.slot_bits ? 2 : 1;
      if (!resize_table(call, mark, &table,
                        (int)ch_max(table.slot_bits + growth_bits, MIN_SLOT_BITS), job->coords,
                        dims))
        return;
    }
    insert_batch(&table, *job, first, count, dims);
    table.collision_budget += count * MAX_COLLISIONS_PER_ROW;
  }
  ch_rewind_scratch(call, mark);
  if (first >= job->row_count) job->group_count = table.group_count;
}

CH_DEFINE_KERNEL(ch_group_in_cache, ch_cached_groups_job *job) {
  if (job->dims == 3) {
    group_keys(call, job, 3);
  } else {
    group_keys(call, job, 4);
  }
}
