#include "src/sharded/collective.h"

#include <stdio.h>
#include <xxhash.h>

// Every agreement reduces these values, so any two match, whichever calls they belong to.
enum { FAILURE_PRIORITY, SIGNATURE, INVERTED_SIGNATURE, VALUE, IS_ACTIVE, AGREEMENT_SIZE };

static void replace_failure(ch_call *call, ch_collective *self, cuhash_status status,
                            const char *message) {
  call->status = CUHASH_OK;
  ch_fail(call, status, "%s", message);
  self->is_failure_shared = true;
}

static bool check_transfer(ch_call *call, ch_collective *self, bool is_transferred) {
  if (!is_transferred) replace_failure(call, self, CUHASH_IO, "communication between ranks failed");
  return is_transferred;
}

static void share_failure(ch_call *call, ch_collective *self, int failed_rank) {
  const cuhash_transport *transport = self->transport;
  cuhash_error error = {call->status};
  if (transport->rank == failed_rank) {
    (void)snprintf(error.message, sizeof error.message, "rank %d: %.1000s", failed_rank,
                   self->error.message);
  }
  if (check_transfer(call, self,
                     transport->broadcast(transport->user, &error, sizeof error, failed_rank))) {
    replace_failure(call, self, error.status, error.message);
  }
}

// Returns false if communication fails.
static bool run_agreement(ch_call *call, ch_collective *self, int64_t values[AGREEMENT_SIZE]) {
  const cuhash_transport *transport = self->transport;
  values[FAILURE_PRIORITY] = ch_is_ok(call) ? 0 : transport->rank_count - transport->rank;
  values[SIGNATURE] = (int64_t)self->signature;
  values[INVERTED_SIGNATURE] = ~values[SIGNATURE];
  if (!check_transfer(call, self, transport->reduce_max(transport->user, values, AGREEMENT_SIZE))) {
    return false;
  }
  if (values[FAILURE_PRIORITY]) {
    share_failure(call, self, transport->rank_count - (int)values[FAILURE_PRIORITY]);
  } else if (values[SIGNATURE] != ~values[INVERTED_SIGNATURE]) {
    replace_failure(call, self, CUHASH_INVALID,
                    "all ranks must make the same call, with the same table, kernel and options");
  }
  return true;
}

int64_t ch_agree_on_max(ch_call *call, ch_collective *self, int64_t value) {
  int64_t values[AGREEMENT_SIZE] = {[VALUE] = value, [IS_ACTIVE] = true};
  if (self->transport && !self->is_failure_shared) run_agreement(call, self, values);
  return ch_is_ok(call) ? values[VALUE] : 0;
}

void ch_add_to_signature(ch_collective *self, const void *data, size_t bytes) {
  self->signature = XXH3_64bits_withSeed(data, bytes, self->signature);
}

ch_call ch_begin_collective(ch_collective *self, cuhash_context *context,
                            const cuhash_transport *transport, const char *name,
                            cuhash_error *error) {
  *self = (ch_collective){.transport = transport, .caller_error = error};
  ch_add_to_signature(self, name, strlen(name));
  ch_call call = ch_begin_call(context, &self->error);
  if (ch_is_ok(&call)) ch_check_not_capturing(&call, "communicate with other ranks");
  return call;
}

cuhash_status ch_end_collective(ch_call *call, ch_collective *self) {
  ch_agree_on_max(call, self, 0);
  if (!ch_is_ok(call) && self->caller_error) *self->caller_error = self->error;
  return ch_end_call(call);
}

bool ch_transpose_values(ch_call *call, ch_collective *self, bool has_work, const int64_t *send,
                         int64_t *receive) {
  return ch_agree_on_max(call, self, has_work) &&
         check_transfer(call, self,
                        self->transport->transpose(self->transport->user, send, receive));
}

ch_round ch_allocate_round(ch_call *call, const ch_collective *self) {
  int64_t rank_count = ch_is_ok(call) ? self->transport->rank_count : 0;
  int *values = ch_allocate_host_scratch(call, 4 * rank_count, sizeof *values);
  int64_t *count_buffer = ch_allocate_host_scratch(call, 2 * rank_count, sizeof *count_buffer);
  if (!ch_is_ok(call)) return (ch_round){};
  memset(values, 0, 4 * (size_t)rank_count * sizeof *values);
  return (ch_round){values, values + rank_count, values + 2 * rank_count, values + 3 * rank_count,
                    count_buffer};
}

bool ch_plan_round(ch_call *call, ch_collective *self, ch_round *round, bool has_work) {
  if (!ch_is_ok(call)) return ch_agree_on_max(call, self, 0);
  int rank_count = self->transport->rank_count;
  int64_t *send = round->count_buffer, *receive = send + rank_count, total = 0;
  for (int rank = 0; rank < rank_count; rank++) send[rank] = round->send_counts[rank];
  if (!ch_transpose_values(call, self, has_work, send, receive)) return false;
  for (int rank = 0; rank < rank_count; total += receive[rank++]) {
    round->receive_counts[rank] = (int)receive[rank];
    round->receive_offsets[rank] = (int)total;
  }
  round->receive_count = (int)total;
  return true;
}

void ch_exchange_items(ch_call *call, ch_collective *self, const ch_round *round, size_t item_bytes,
                       const void *send, void *receive) {
  if (!ch_agree_on_max(call, self, true)) return;
  const cuhash_transport *transport = self->transport;
  check_transfer(call, self,
                 transport->exchange(
                     transport->user, (int)item_bytes,
                     (cuhash_segments){(void *)send, round->send_counts, round->send_offsets},
                     (cuhash_segments){receive, round->receive_counts, round->receive_offsets}));
  for (int rank = 0; rank < transport->rank_count; rank++) {
    if (rank != transport->rank) self->bytes_sent += round->send_counts[rank] * (int64_t)item_bytes;
  }
}

cuhash_status cuhash_transport_agree(const cuhash_transport *transport, cuhash_status status,
                                     const char *message, cuhash_error *error) {
  ch_collective self = {.transport = transport, .caller_error = error};
  ch_call call = {.error = &self.error};
  ch_require(&call, transport, "transport must not be NULL");
  if (status != CUHASH_OK) ch_fail(&call, status, "%s", message ? message : "failed");
  return ch_end_collective(&call, &self);
}

void cuhash_transport_leave(const cuhash_transport *transport) {
  for (bool has_active_rank = transport; has_active_rank;) {
    ch_collective self = {.transport = transport};
    ch_call call = {.error = &self.error};
    int64_t values[AGREEMENT_SIZE] = {};
    ch_fail(&call, CUHASH_INVALID, "the process has exited before this collective call");
    has_active_rank = run_agreement(&call, &self, values) && values[IS_ACTIVE];
  }
}

int cuhash_transport_select_device(const cuhash_transport *transport) {
  int gpu_count = cuhash_gpu_count();
  return gpu_count && transport ? cuhash_gpu_device(transport->node_rank % gpu_count) : CUHASH_CPU;
}
