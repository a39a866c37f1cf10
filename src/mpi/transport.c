// The collective operations of a transport, on an MPI communicator.
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "cuhash_mpi.h"

// A Fortran handle is an integer in every MPI, so it fits in `user` without an allocation.
static void *encode_communicator(MPI_Comm communicator) {
  return (void *)(intptr_t)MPI_Comm_c2f(communicator);  // NOLINT(performance-no-int-to-ptr)
}

static MPI_Comm decode_communicator(void *user) { return MPI_Comm_f2c((MPI_Fint)(intptr_t)user); }

// MPI_Wait spins, which starves the awaited rank where ranks share a core. `may_sleep` suits an
// operation that transfers too little data to need polling.
static bool wait_for_request(MPI_Request *request, bool may_sleep) {
  enum { SPIN_COUNT = 64, YIELD_COUNT = 4096, SLEEP_NANOSECONDS = 100000 };
  for (int64_t poll_count = 0;; poll_count++) {
    int is_complete = 0;
    if (MPI_Test(request, &is_complete, MPI_STATUS_IGNORE) != MPI_SUCCESS) return false;
    if (is_complete) return true;
    if (may_sleep && poll_count > YIELD_COUNT) {
      nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, nullptr);
    } else if (poll_count > SPIN_COUNT) {
      sched_yield();
    }
  }
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not model completion by MPI_Test.
static bool reduce_max(void *user, int64_t *values, int count) {
  MPI_Request request;
  return MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX,
                        decode_communicator(user), &request) == MPI_SUCCESS &&
         wait_for_request(&request, true);
}

static bool broadcast_bytes(void *user, void *data, int bytes, int root) {
  MPI_Request request;
  return MPI_Ibcast(data, bytes, MPI_BYTE, root, decode_communicator(user), &request) ==
             MPI_SUCCESS &&
         wait_for_request(&request, true);
}

static bool transpose_values(void *user, const int64_t *send, int64_t *receive) {
  MPI_Request request;
  return MPI_Ialltoall(send, 1, MPI_INT64_T, receive, 1, MPI_INT64_T, decode_communicator(user),
                       &request) == MPI_SUCCESS &&
         wait_for_request(&request, true);
}

static bool exchange_items(void *user, int item_bytes, cuhash_segments send,
                           cuhash_segments receive) {
  MPI_Datatype item;
  MPI_Request request;
  if (MPI_Type_contiguous(item_bytes, MPI_BYTE, &item) != MPI_SUCCESS) return false;
  bool is_ok =
      MPI_Type_commit(&item) == MPI_SUCCESS &&
      MPI_Ialltoallv(send.data, send.counts, send.offsets, item, receive.data, receive.counts,
                     receive.offsets, item, decode_communicator(user), &request) == MPI_SUCCESS &&
      wait_for_request(&request, false);
  return MPI_Type_free(&item) == MPI_SUCCESS && is_ok;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static cuhash_status set_error(cuhash_error *error, cuhash_status status, const char *message) {
  if (error) {
    error->status = status;
    (void)snprintf(error->message, sizeof error->message, "%s", message);
  }
  return status;
}

cuhash_status cuhash_mpi_init_transport(MPI_Comm communicator, cuhash_transport *transport,
                                        cuhash_error *error) {
  int is_initialized = 0, is_finalized = 0, is_intercommunicator = 0;
  MPI_Initialized(&is_initialized);
  MPI_Finalized(&is_finalized);
  if (!transport) return set_error(error, CUHASH_INVALID, "transport must not be NULL");
  if (!is_initialized || is_finalized) {
    return set_error(error, CUHASH_INVALID, "MPI must be initialised, and not finalised");
  }
  if (communicator == MPI_COMM_NULL ||
      MPI_Comm_test_inter(communicator, &is_intercommunicator) != MPI_SUCCESS ||
      is_intercommunicator) {
    return set_error(error, CUHASH_INVALID, "communicator: an intracommunicator expected");
  }
  cuhash_transport result = {.user = encode_communicator(communicator),
                             .reduce_max = reduce_max,
                             .broadcast = broadcast_bytes,
                             .transpose = transpose_values,
                             .exchange = exchange_items};
  MPI_Comm node;
  if (MPI_Comm_rank(communicator, &result.rank) != MPI_SUCCESS ||
      MPI_Comm_size(communicator, &result.rank_count) != MPI_SUCCESS ||
      MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) !=
          MPI_SUCCESS) {
    return set_error(error, CUHASH_IO, "communicator: MPI cannot list its ranks");
  }
  MPI_Comm_rank(node, &result.node_rank);
  MPI_Comm_free(&node);
  *transport = result;
  return CUHASH_OK;
}
