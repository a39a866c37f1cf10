#include "src/tiled/sample.h"
#include "kernels/array/random.h"

enum { MAX_SAMPLE_SIZE = 1 << 17, BATCH_SIZE = 256 };

static void clear_sample(ch_sample *sample) {
  sample->count = 0;
  memset(sample->seen, 0, 2 * (size_t)sample->capacity * sizeof *sample->seen);
}

void ch_sample_init(ch_call *call, ch_sample *sample, int dims, int64_t bytes, uint64_t seed) {
  size_t bytes_per_key = 2 * sizeof(uint64_t) + (size_t)dims * sizeof(int32_t);
  int64_t capacity = ch_min(bytes / (int64_t)bytes_per_key, MAX_SAMPLE_SIZE);
  *sample = (ch_sample){ch_create_storage(call, call->context, capacity, bytes_per_key)};
  if (!sample->memory) return;
  uint64_t *seen = sample->memory->data;
  *sample = (ch_sample){sample->memory,
                        seen,
                        (int32_t *)(seen + 2 * capacity),
                        .capacity = capacity,
                        .seed = ch_mix_splitmix64(seed),
                        .dims = dims};
  clear_sample(sample);
}

void ch_sample_release(ch_sample *sample) {
  ch_release_storage(sample->memory);
  *sample = (ch_sample){};
}

CH_INLINE uint64_t hash_key(const int32_t *key, uint64_t hash, int dims) {
  for (int axis = 0; axis < dims; axis++) {
    hash = ((hash << 29 | hash >> 35) + (uint32_t)key[axis]) * UINT64_C(0xff51afd7ed558ccd);
  }
  return (hash ^ hash >> 32) * UINT64_C(0xc4ceb9fe1a85ec53) | 1;
}

static uint32_t get_home_slot(const ch_sample *sample, uint64_t hash) {
  return ch_scale_to_range((uint32_t)hash, 2 * (uint32_t)sample->capacity);
}

static void insert_key(ch_sample *sample, const int32_t *key, uint64_t hash) {
  uint32_t size = 2 * (uint32_t)sample->capacity, slot = get_home_slot(sample, hash);
  while (sample->seen[slot] && sample->seen[slot] != hash) slot = slot + 1 == size ? 0 : slot + 1;
  if (sample->seen[slot]) return;
  sample->seen[slot] = hash;
  memmove(sample->keys + sample->count++ * sample->dims, key, (size_t)sample->dims * sizeof *key);
}

// The keys are selected first, so that their cache misses overlap.
CH_INLINE void add_batch(ch_sample *sample, const int32_t *keys, int64_t count, int dims) {
  uint64_t hashes[BATCH_SIZE] = {}, max_hash = UINT64_MAX >> sample->level;
  int64_t selected[BATCH_SIZE] = {}, selected_count = 0;
  for (int64_t i = 0; i < count; i++) {
    selected[selected_count] = i;
    hashes[selected_count] = hash_key(keys + i * dims, sample->seed, dims);
    selected_count += hashes[selected_count] <= max_hash;
  }
  for (int64_t i = 0; i < selected_count; i++)
    ch_prefetch(sample->seen + get_home_slot(sample, hashes[i]));
  for (int64_t i = 0; i < selected_count; i++)
    insert_key(sample, keys + selected[i] * dims, hashes[i]);
}

// Stops when the sample is full, and returns the number of keys processed.
static int64_t add_until_full(ch_sample *sample, const int32_t *keys, int64_t count) {
  int64_t processed_count = 0;
  while (processed_count < count && sample->count < sample->capacity) {
    int64_t batch_size =
        ch_min(ch_min(count - processed_count, BATCH_SIZE), sample->capacity - sample->count);
    CH_WITH_DIMS(sample->dims, add_batch, sample, keys + processed_count * sample->dims, batch_size)
    processed_count += batch_size;
  }
  return processed_count;
}

void ch_sample_add(ch_sample *sample, const int32_t *keys, int64_t count) {
  for (int64_t processed_count = 0; processed_count < count;) {
    processed_count +=
        add_until_full(sample, keys + processed_count * sample->dims, count - processed_count);
    while (sample->count == sample->capacity) {
      sample->level++;
      clear_sample(sample);
      add_until_full(sample, sample->keys, sample->capacity);
    }
  }
}
