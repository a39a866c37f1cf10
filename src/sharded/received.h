// The keys that a rank receives during a build, with their ascending rows within each source rank.
// It drops repeats as they accumulate, so it holds at most about twice its distinct keys, and the
// last round.
#ifndef CUHASH_SRC_SHARDED_RECEIVED_H
#define CUHASH_SRC_SHARDED_RECEIVED_H

#include "src/array/array.h"

typedef struct ch_keys_and_rows {
  int32_t *keys;
  int64_t *rows;
} ch_keys_and_rows;

// Set the first two fields, and zero the rest.
typedef struct ch_received_keys {
  int rank_count, dims;
  int64_t count;
  int64_t repeat_check_count;  // repeats are looked for once `count` exceeds it
  struct ch_received_round *first_round, *last_round;
  ch_call round_owner;  // the rounds are its scratch
} ch_received_keys;

// Returns host memory for counts[r] keys from each rank r, in rank order.
ch_keys_and_rows ch_append_round(ch_call *call, ch_received_keys *self, const int *counts);

// Copies all keys, by ascending row, to `out` on the call's device, adding first_rows[r] to the
// rows of each rank r. It frees the rounds even if the call has failed.
void ch_move_received_keys(ch_call *call, ch_received_keys *self, ch_keys_and_rows out,
                           const int64_t *first_rows);

#endif
