// Communication within one public call. Every transfer starts with an agreement on the ranks'
// status, so a failed call keeps taking its steps until that has reported the failure to all ranks.
#ifndef CUHASH_SRC_SHARDED_COLLECTIVE_H
#define CUHASH_SRC_SHARDED_COLLECTIVE_H

#include "cuhash_sharded.h"
#include "src/array/array.h"

typedef struct ch_collective {
  const cuhash_transport *transport;  // NULL only in a call that fails on this rank alone
  cuhash_error *caller_error;
  uint64_t signature;  // a hash of the arguments that must be the same on all ranks
  int64_t bytes_sent;
  bool is_failure_shared;
  cuhash_error error;  // the other ranks need a message even if `caller_error` is NULL
} ch_collective;

ch_call ch_begin_collective(ch_collective *self, cuhash_context *context,
                            const cuhash_transport *transport, const char *name,
                            cuhash_error *error);

// Ends the call after a last agreement.
cuhash_status ch_end_collective(ch_call *call, ch_collective *self);

void ch_add_to_signature(ch_collective *self, const void *data, size_t bytes);

// Returns the max of `value` over all ranks, or 0 if any has failed. Afterwards the call's status
// is the same on all.
int64_t ch_agree_on_max(ch_call *call, ch_collective *self, int64_t value);

// Sends entry r of `send` to rank r, and receives entry r of `receive` from it. Returns false, and
// transfers nothing, if any rank has failed or none has `has_work`.
bool ch_transpose_values(ch_call *call, ch_collective *self, bool has_work, const int64_t *send,
                         int64_t *receive);

// The segments of one round. Each array has an entry per rank, in host scratch.
typedef struct ch_round {
  int *send_counts, *send_offsets, *receive_counts, *receive_offsets;
  int64_t *count_buffer;
  int receive_count;  // the total; received segments are contiguous, in rank order
} ch_round;

ch_round ch_allocate_round(ch_call *call, const ch_collective *self);

// Sets the round's receive side from every rank's `send_counts`. Returns as ch_transpose_values.
bool ch_plan_round(ch_call *call, ch_collective *self, ch_round *round, bool has_work);

// The round that carries a reply to each item of `round`.
static inline ch_round ch_reverse_round(const ch_round *round) {
  return (ch_round){round->receive_counts, round->receive_offsets, round->send_counts,
                    round->send_offsets};
}

void ch_exchange_items(ch_call *call, ch_collective *self, const ch_round *round, size_t item_bytes,
                       const void *send, void *receive);

#endif
