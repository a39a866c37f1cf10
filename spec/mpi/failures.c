// Under mpiexec: fails each allocation of one rank in turn, on a communicator with reversed ranks.
// Usage: mpi_failures DEVICE PATH
#include "../c/test_allocator.h"
#include "cuhash_mpi.h"

enum { KEY_COUNT = 24, CHUNK_SIZE = 12 };

static test_allocator allocator;

// Provides the rows of `user`, a cuhash_array[2] of the unread rows and the last chunk.
static cuhash_status read_chunk(void *user, cuhash_sharded_chunk *chunk, cuhash_error *error) {
  cuhash_array *arrays = user;
  (void)error;
  if (arrays[0].shape[0] == 0) return CUHASH_OK;
  arrays[1] = cuhash_slice(arrays, 0, CHUNK_SIZE);
  arrays[0] = cuhash_slice(arrays, CHUNK_SIZE, arrays[0].shape[0] - CHUNK_SIZE);
  chunk->coords = arrays + 1;
  return CUHASH_OK;
}

// Builds, queries and saves a table, up to the first failure.
static cuhash_status run_operations(cuhash_context *context, const cuhash_transport *transport,
                                    const char *path, cuhash_error *error) {
  int32_t keys[KEY_COUNT];
  for (int i = 0; i < KEY_COUNT; i++) keys[i] = i % 20 * 255;
  cuhash_array coords = make_host_vector(keys, KEY_COUNT), results[4] = {{0}};
  cuhash_sharded *table = NULL;
  int64_t row = -1;
  cuhash_array source[2] = {coords};
  cuhash_status status =
      cuhash_sharded_build_from_chunks(context, transport, read_chunk, source, NULL, &table, error);
  if (!status) status = cuhash_sharded_find(table, keys + 23, 1, &row, error);
  if (!status) CHECK(row == 3 && cuhash_sharded_get_stats(table).keys == 20);
  if (!status) status = cuhash_sharded_contains(table, &coords, results, error);
  if (!status) status = cuhash_sharded_neighbors(table, &coords, NULL, 0, results + 1, error);
  if (!status) status = cuhash_sharded_get_local_keys(table, 0, results + 2, results + 3, error);
  if (!status) status = cuhash_sharded_save(table, path, 1 << 16, error);
  for (int i = 0; i < 4; i++) cuhash_release(results + i);
  cuhash_sharded_free(table);
  return status;
}

// Returns whether allocation number `index` of `failing_rank` was reached.
static bool fail_allocation(int device, const cuhash_transport *transport, const char *path,
                            int failing_rank, long index) {
  cuhash_context_options options = {sizeof options, NULL, 1, 0, get_callbacks(&allocator)};
  cuhash_context *context = NULL;
  allocator.failure_begin = allocator.failure_end = 0;
  CHECK_OK(cuhash_context_new(device, &options, &context, &error));
  if (transport->rank == failing_rank) {
    allocator.failure_begin = allocator.call_count + index;
    allocator.failure_end = allocator.failure_begin + 1;
  }
  cuhash_error error = {CUHASH_OK, ""};
  cuhash_status status = run_operations(context, transport, path, &error);
  cuhash_context_free(context);
  CHECK(allocator.live_count == 0);
  char expected[64];
  (void)snprintf(expected, sizeof expected, "rank %d: out of memory", failing_rank);
  CHECK(!status || (status == CUHASH_OUT_OF_MEMORY && strstr(error.message, expected)));
  int64_t values[] = {status, -(int64_t)status, allocator.call_count < allocator.failure_begin};
  CHECK(transport->reduce_max(transport->user, values, 3) && values[0] == -values[1]);
  CHECK(!values[2] || !status);
  return !values[2];
}

int main(int argc, char **argv) {
  cuhash_transport transport;
  int device = CUHASH_CPU, world_rank = 0;
  CHECK(argc == 3 && cuhash_device_parse(argv[1], &device));
  CHECK_STATUS(CUHASH_INVALID, "initialised",
               cuhash_mpi_init_transport(MPI_COMM_WORLD, &transport, &error));
  MPI_Init(&argc, &argv);
  MPI_Comm communicator;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &communicator);
  CHECK_STATUS(CUHASH_INVALID, "intracommunicator",
               cuhash_mpi_init_transport(MPI_COMM_NULL, &transport, &error));
  CHECK_OK(cuhash_mpi_init_transport(communicator, &transport, &error));
  CHECK(transport.rank == transport.rank_count - 1 - world_rank);
  // Only rank 0's file writer differs between ranks, and it allocates no GPU memory.
  for (int rank = device != CUHASH_CPU; rank < transport.rank_count; rank++) {
    long index = 1;
    while (fail_allocation(device, &transport, argv[2], rank, index)) index++;
    CHECK(index > 50);
  }
  cuhash_context_free(allocator.gpu);
  MPI_Comm_free(&communicator);
  MPI_Finalize();
  return 0;
}
