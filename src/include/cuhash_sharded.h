/* Tables that are sharded over the processes of a parallel job. cuhash_mpi.h connects them to MPI.
 *
 * The rules of cuhash.h apply, and these:
 *
 * Collective calls. Every rank makes the same collective calls in the same order, from one thread
 * at a time. They wait, so none can be captured in a CUDA graph.
 *
 * Errors. A collective call that fails on one rank fails on all, with the same status and message.
 * The message starts with "rank N: ", for the lowest rank that failed. Ranks that make different
 * calls, or pass different kernels or options, get CUHASH_INVALID. A NULL `transport` or `table`
 * cannot be reported to the other ranks.
 */
#ifndef CUHASH_SHARDED_H
#define CUHASH_SHARDED_H

#include "cuhash.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Transports ---------------------------------------------------------------------------- */

/* One side of an exchange, in host memory: counts[r] items from item offsets[r], for each rank. */
typedef struct cuhash_segments {
  void *data;
  const int *counts, *offsets;
} cuhash_segments;

/* A group of ranks, and its collective operations. Each returns false if communication fails. */
typedef struct cuhash_transport {
  int rank, rank_count;
  int node_rank; /* among the ranks of this machine */
  void *user;
  /* Replaces each value with its max over all ranks. */
  bool (*reduce_max)(void *user, int64_t *values, int count);
  bool (*broadcast)(void *user, void *data, int bytes, int root);
  /* Sends item r of `send` to rank r, and receives item r of `receive` from it. */
  bool (*transpose)(void *user, const int64_t *send, int64_t *receive);
  bool (*exchange)(void *user, int item_bytes, cuhash_segments send, cuhash_segments receive);
} cuhash_transport;

/* Usable GPU number `node_rank`, modulo their count, or CUHASH_CPU if there is none. */
CUHASH_API int cuhash_transport_select_device(const cuhash_transport *transport);

/* Collective. Shares the caller's own failure: `status` and, unless that is CUHASH_OK, `message`.
 * A rank that has failed may call this in place of any collective call, which then fails on the
 * other ranks. */
CUHASH_API cuhash_status cuhash_transport_agree(const cuhash_transport *transport,
                                                cuhash_status status, const char *message,
                                                cuhash_error *error);

/* Waits until every rank has called this, and fails their collective calls meanwhile. */
CUHASH_API void cuhash_transport_leave(const cuhash_transport *transport);

/* ---- Sharded tables ------------------------------------------------------------------------ */

/* Rows are i64, numbered through rank 0's keys, then rank 1's, and so on. */
typedef struct cuhash_sharded cuhash_sharded;

/* Zero means the default in every field. `batched` and `grid` are the same on all ranks. */
typedef struct cuhash_sharded_options {
  size_t size; /* sizeof(cuhash_sharded_options), so that it can grow */
  bool batched;
  cuhash_grid grid;         /* as for cuhash_table_set_grid */
  const cuhash_array *rows; /* within this rank, ascending from `base`; default: consecutive */
  int base;
  int64_t row_count;  /* that this rank numbers; default: up to its last key */
  size_t round_bytes; /* sent per round; default: 4 MiB or 64 KiB per rank, and 64 MiB on a GPU */
} cuhash_sharded_options;

/* Collective. Builds one table from every rank's `coords`, with this rank's shard on the context's
 * device. It copies `transport`. `options` may be NULL. */
CUHASH_API cuhash_status cuhash_sharded_build(cuhash_context *context,
                                              const cuhash_transport *transport,
                                              const cuhash_array *coords,
                                              const cuhash_sharded_options *options,
                                              cuhash_sharded **table, cuhash_error *error);

/* The next keys of a rank. `rows` and `row_count` are as in the options, but within this chunk. */
typedef struct cuhash_sharded_chunk {
  const cuhash_array *coords, *rows;
  int64_t row_count;
} cuhash_sharded_chunk;

/* Sets the zeroed `chunk`, or leaves its `coords` NULL after the last. The arrays are read until
 * the next call. To fail the build, it writes error->message and returns a status other than
 * CUHASH_OK. It may use the context. It must not make a collective call, or leave another CUDA
 * device current. */
typedef cuhash_status (*cuhash_sharded_source)(void *user, cuhash_sharded_chunk *chunk,
                                               cuhash_error *error);

/* Collective. As cuhash_sharded_build, for keys that need not fit in memory together. Ranks may
 * have any numbers of chunks. The options' `rows` and `row_count` must be zero. */
CUHASH_API cuhash_status cuhash_sharded_build_from_chunks(
    cuhash_context *context, const cuhash_transport *transport, cuhash_sharded_source source,
    void *user, const cuhash_sharded_options *options, cuhash_sharded **table, cuhash_error *error);

/* Not collective. */
CUHASH_API void cuhash_sharded_free(cuhash_sharded *table);

/* Collective. Each rank passes its own queries, and gets what one table of all rows would give. */
CUHASH_API cuhash_status cuhash_sharded_query(cuhash_sharded *table, const cuhash_array *coords,
                                              int base, cuhash_array *out, cuhash_error *error);
CUHASH_API cuhash_status cuhash_sharded_contains(cuhash_sharded *table, const cuhash_array *coords,
                                                 cuhash_array *out, cuhash_error *error);
CUHASH_API cuhash_status cuhash_sharded_find(cuhash_sharded *table, const int32_t *key, int dims,
                                             int64_t *row, cuhash_error *error);
CUHASH_API cuhash_status cuhash_sharded_neighbors(cuhash_sharded *table, const cuhash_array *coords,
                                                  const cuhash_kernel *kernel, int base,
                                                  cuhash_array *out, cuhash_error *error);

/* Collective. The distinct keys (N x D i32) of this rank's shard and their rows (N i64), by
 * ascending row. Both are results. */
CUHASH_API cuhash_status cuhash_sharded_get_local_keys(cuhash_sharded *table, int base,
                                                       cuhash_array *coords, cuhash_array *rows,
                                                       cuhash_error *error);

/* Collective. Rank 0 writes one tiled table to its `path`, as cuhash_tiled_create would with the
 * budget `memory`. */
CUHASH_API cuhash_status cuhash_sharded_save(cuhash_sharded *table, const char *path, size_t memory,
                                             cuhash_error *error);

typedef struct cuhash_sharded_stats {
  int64_t keys, rows; /* of all ranks */
  int64_t local_keys;
  int64_t bytes_sent; /* keys and rows, from this rank to others, since the build began */
  int dims, device;
  bool batched;
  cuhash_grid grid; /* valid until the table is freed */
} cuhash_sharded_stats;

/* Not collective. Zeroed for a NULL table. */
CUHASH_API cuhash_sharded_stats cuhash_sharded_get_stats(const cuhash_sharded *table);

#ifdef __cplusplus
}
#endif

#endif
