#include "src/sharded/received.h"

#include <math.h>

#include "kernels/array/random.h"
#include "src/voxels/voxels.h"

typedef struct ch_received_round {
  struct ch_received_round *next;
  ch_keys_and_rows unread;
  int64_t count;
  int counts[];  // by source rank
} ch_received_round;

static int64_t sum_counts(const ch_call *call, const ch_received_keys *self, const int *counts) {
  int64_t count = 0;
  for (int rank = 0; ch_is_ok(call) && rank < self->rank_count; rank++) count += counts[rank];
  return count;
}

static ch_keys_and_rows allocate_round(ch_call *call, ch_received_keys *self, const int *counts) {
  int64_t count = sum_counts(call, self, counts);
  if (!count ||
      !ch_require(call, self->count + count <= CUHASH_MAX_ROWS,
                  "coords: a shard holds at most %d keys; use more ranks", CUHASH_MAX_ROWS)) {
    return (ch_keys_and_rows){};
  }
  size_t header_bytes =
      sizeof(ch_received_round) + (size_t)ch_ceil_div(self->rank_count, 2) * sizeof(int64_t);
  size_t item_bytes = sizeof(int64_t) + (size_t)self->dims * sizeof(int32_t);
  ch_received_round *round = ch_adopt_storage(
      &self->round_owner,
      ch_create_storage(call, call->context->host, 1, header_bytes + (size_t)count * item_bytes));
  if (!round) return (ch_keys_and_rows){};
  int64_t *rows = (int64_t *)((char *)round + header_bytes);
  *round = (ch_received_round){nullptr, {(int32_t *)(rows + count), rows}, count};
  memcpy(round->counts, counts, (size_t)self->rank_count * sizeof *counts);
  *(self->last_round ? &self->last_round->next : &self->first_round) = round;
  self->last_round = round;
  self->count += count;
  return round->unread;
}

// `first_rows` may be NULL. `source_ends`, if not NULL, receives the position after each rank's
// keys.
static void move_rounds(ch_call *call, ch_received_keys *self, ch_keys_and_rows out,
                        const int64_t *first_rows, int64_t *source_ends) {
  int64_t position = 0;
  for (int rank = 0; ch_is_ok(call) && rank < self->rank_count; rank++) {
    int64_t first_row = first_rows ? first_rows[rank] : 0;
    for (ch_received_round *round = self->first_round; round; round = round->next) {
      int64_t count = round->counts[rank], *rows = round->unread.rows;
      for (int64_t i = 0; first_row && i < count; i++) rows[i] += first_row;
      ch_copy_bytes(call, out.rows + position, rows, (size_t)count * sizeof *rows, CH_UPLOAD);
      ch_copy_bytes(call, out.keys + position * self->dims, round->unread.keys,
                    (size_t)(count * self->dims) * sizeof *out.keys, CH_UPLOAD);
      round->unread.keys += count * self->dims;
      round->unread.rows += count;
      position += count;
    }
    if (source_ends) source_ends[rank] = position;
  }
  ch_rewind_scratch(&self->round_owner, nullptr);
  *self = (ch_received_keys){self->rank_count, self->dims};
}

void ch_move_received_keys(ch_call *call, ch_received_keys *self, ch_keys_and_rows out,
                           const int64_t *first_rows) {
  move_rounds(call, self, out, first_rows, nullptr);
}

// Replaces the rounds with one that has each distinct key's first row.
static void drop_repeats(ch_call *call, ch_received_keys *self) {
  cuhash_array keys =
      ch_allocate_temporary(call, ch_make_matrix_shape(CUHASH_I32, self->count, self->dims));
  cuhash_array rows = ch_allocate_temporary(call, ch_make_vector_shape(CUHASH_I64, self->count));
  int64_t *source_ends = ch_allocate_host_scratch(call, self->rank_count, sizeof *source_ends);
  int *counts = ch_allocate_host_scratch(call, self->rank_count, sizeof *counts);
  move_rounds(call, self, (ch_keys_and_rows){keys.data, rows.data}, nullptr, source_ends);
  cuhash_groups groups = ch_list_first_rows(call, &keys);
  cuhash_array distinct_rows =
      ch_allocate_temporary(call, ch_replace_dtype(groups.first, CUHASH_I64));
  ch_gather_rows(call, &distinct_rows, &rows, &groups.first, 0);
  const int32_t *positions = ch_prepare_host_operand(call, &groups.first, "positions").data;
  for (int rank = 0, next = 0; ch_is_ok(call) && rank < self->rank_count; rank++) {
    int first = next;
    while (next < distinct_rows.shape[0] && positions[next] < source_ends[rank]) next++;
    counts[rank] = next - first;
  }
  ch_keys_and_rows round = allocate_round(call, self, counts);
  ch_copy_bytes(call, round.keys, groups.coords.data, cuhash_bytes(&groups.coords), CH_DOWNLOAD);
  ch_copy_bytes(call, round.rows, distinct_rows.data, cuhash_bytes(&distinct_rows), CH_DOWNLOAD);
}

// Selects each key independently with `probability`, by drawing the geometric gaps between them.
static cuhash_array sample_keys(ch_call *call, const ch_received_keys *self, double probability) {
  int64_t capacity = (int64_t)(2 * probability * (double)self->count), count = 0, position = -1;
  cuhash_array sample =
      ch_allocate_host_temporary(call, ch_make_matrix_shape(CUHASH_I32, capacity, self->dims));
  size_t key_bytes = (size_t)self->dims * sizeof(int32_t);
  double log_skip_probability = log1p(-probability);
  const ch_received_round *round = self->first_round;
  for (; ch_is_ok(call) && count < capacity; count++) {
    uint64_t bits = ch_mix_splitmix64((uint64_t)(self->count << 31 | count));
    position += 1 + (int64_t)(log((double)(bits >> 11 | 1) * 0x1p-53) / log_skip_probability);
    for (; round && position >= round->count; round = round->next) position -= round->count;
    if (!round) break;
    memcpy((char *)sample.data + (size_t)count * key_bytes,
           round->unread.keys + position * self->dims, key_bytes);
  }
  return cuhash_slice(&sample, 0, count);
}

// If a fraction f of N keys are repeats, a sample of 12 sqrt(N) is expected to have at least 144 f.
// So this is true for a quarter, except with a probability of 10^-5, and false for distinct keys.
static bool has_many_repeats(ch_call *call, const ch_received_keys *self) {
  enum { SAMPLE_FACTOR = 12, MIN_SAMPLE_REPEAT_COUNT = 14, MIN_KEY_COUNT = 1024 };
  if (self->count < MIN_KEY_COUNT) return true;
  cuhash_array sample = sample_keys(call, self, SAMPLE_FACTOR / sqrt((double)self->count));
  sample = ch_prepare_operand(call, &sample, "coords");
  return sample.shape[0] - ch_list_distinct_keys(call, &sample).shape[0] >= MIN_SAMPLE_REPEAT_COUNT;
}

ch_keys_and_rows ch_append_round(ch_call *call, ch_received_keys *self, const int *counts) {
  const cuhash_storage *mark = call->scratch;
  bool is_full = self->count + sum_counts(call, self, counts) > CUHASH_MAX_ROWS;
  if (is_full || self->count > self->repeat_check_count) {
    bool should_drop = is_full || has_many_repeats(call, self);
    if (should_drop) drop_repeats(call, self);
    // Geometric growth keeps the total time linear. At least 3/4 of the keys are distinct here.
    self->repeat_check_count = self->count + (should_drop ? self->count : self->count / 2);
    ch_rewind_scratch(call, mark);
  }
  return allocate_round(call, self, counts);
}
