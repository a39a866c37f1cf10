/* cuhash: exact lookup from integer N-D coordinates to rows, on a GPU or the CPU.
 *
 * This header is the manual of the C interface. It needs C99 or C++, and no CUDA header.
 *
 * Errors. A function that can fail returns a status and, if `error` is not NULL, fills it in.
 * A failed call leaks nothing and leaves its handles unchanged. The library never prints,
 * exits or aborts. Messages count rows from 1.
 *
 * Rows. Functions that read or write row numbers take `base`, 0 or 1: the number of the first
 * row. A miss is base - 1.
 *
 * Operands. Work runs on the device of the context or table that is passed first. An operand on
 * another device is copied there, provided that it is in host memory or has an `owner`.
 *
 * Results. A parameter named `out` is either zeroed, and the library allocates the result for
 * cuhash_release, or describes the caller's memory, of exactly the result's type, shape and
 * device and overlapping no operand. A failed call may have written to the caller's memory.
 *
 * Streams. GPU work is queued on the context's stream. Calls wait only where they must return
 * or check something, or copy from pinned or managed host memory. Keep operands and results in GPU
 * memory alive until the stream has run, unless the same context owns them.
 *
 * Graphs. While the context's stream is being captured, a call that would allocate GPU memory,
 * wait, or copy to or from host memory fails with CUHASH_INVALID and leaves the capture valid. Any
 * handle that the graph does not use may be freed during a capture.
 *
 * Threads. Any number of threads may share a context, and read or query one table. A call that
 * changes or frees a handle must not overlap another call on that handle. There is no global
 * state, and the CPU device keeps working in a forked child.
 */
#ifndef CUHASH_H
#define CUHASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CUHASH_API __attribute__((visibility("default")))

#define CUHASH_VERSION "0.1.0"
#define CUHASH_MAX_RANK 8
#define CUHASH_MAX_DIMS 256
#define CUHASH_MAX_ROWS 2147483647
#define CUHASH_MAX_OFFSETS 65536
#define CUHASH_MAX_THREADS 1024

/* ---- Errors -------------------------------------------------------------------------------- */

typedef enum cuhash_status {
  CUHASH_OK,
  CUHASH_INVALID,       /* an argument is invalid, or exceeds a limit */
  CUHASH_OUT_OF_MEMORY, /* a retry may succeed after memory is freed */
  CUHASH_NO_DEVICE,     /* the requested device is not available */
  CUHASH_DEVICE_FAULT,  /* CUDA reported an error, such as an earlier kernel's fault */
  CUHASH_IO,            /* a system call on a file failed */
  CUHASH_BAD_FILE       /* a file is corrupt or unsupported */
} cuhash_status;

typedef struct cuhash_error {
  cuhash_status status;
  char message[1024];
} cuhash_error;

/* ---- Devices and contexts ------------------------------------------------------------------ */

/* A device is the CPU or a CUDA ordinal. */
#define CUHASH_CPU 0
#define CUHASH_CUDA(ordinal) (1 + (ordinal))

/* The number of usable GPUs: 0 without a driver, or in a build without CUDA. */
CUHASH_API int cuhash_gpu_count(void);

/* The device of usable GPU number `index`, from 0, or CUHASH_CPU if there is no such GPU. It
 * differs from CUHASH_CUDA(index) where CUDA lists an unsupported GPU earlier. */
CUHASH_API int cuhash_gpu_device(int index);

/* Parses "cpu", "cuda:N", or "cuda" for the first usable GPU. The device need not be present. */
CUHASH_API bool cuhash_device_parse(const char *name, int *device);

typedef struct cuhash_label {
  char text[200];
} cuhash_label;

/* "cpu" or "cuda:N". */
CUHASH_API cuhash_label cuhash_device_name(int device);

/* A device with its stream, threads and memory. */
typedef struct cuhash_context cuhash_context;

/* Replaces the library's allocator. `allocate` returns memory on `device`, aligned to 16 bytes and
 * usable in the order of `stream`, or NULL. A GPU context requests host memory too. Both may be
 * called from any thread that calls the library, until the last handle is freed. */
typedef struct cuhash_allocator {
  void *(*allocate)(void *user, int device, size_t bytes, void *stream);
  void (*release)(void *user, int device, void *memory, size_t bytes, void *stream);
  void *user;
} cuhash_allocator;

/* Zero means the default in every field. */
typedef struct cuhash_context_options {
  size_t size;                /* sizeof(cuhash_context_options), so that it can grow */
  void *stream;               /* a cudaStream_t; NULL is CUDA's default stream */
  int threads;                /* default: OMP_NUM_THREADS, or the CPUs that the process may use */
  size_t memory_limit;        /* max bytes in use on the device */
  cuhash_allocator allocator; /* default: a cache of freed blocks, or a private CUDA pool */
} cuhash_context_options;

/* `options` may be NULL. No call changes the thread's current CUDA device, or creates a CUDA
 * context on a GPU other than `device`. */
CUHASH_API cuhash_status cuhash_context_new(int device, const cuhash_context_options *options,
                                            cuhash_context **context, cuhash_error *error);

/* Arrays and tables keep their context alive, so handles may be freed in any order. Freeing NULL
 * does nothing, here and for every other handle. */
CUHASH_API void cuhash_context_free(cuhash_context *context);

CUHASH_API int cuhash_context_device(const cuhash_context *context);

/* The GPU's model, or the vector instructions that the CPU back end selected. */
CUHASH_API cuhash_label cuhash_context_hardware(const cuhash_context *context);

/* The max CPU thread count of one call: 1 to CUHASH_MAX_THREADS. Small jobs use fewer. */
CUHASH_API int cuhash_threads(const cuhash_context *context);
CUHASH_API cuhash_status cuhash_set_threads(cuhash_context *context, int threads,
                                            cuhash_error *error);

/* Queues later work on `stream`, after all that the context has queued so far. A stream must live
 * until it is replaced or the context's last handle is freed. If either stream is being captured,
 * the call waits for the GPU. With cudaStreamPerThread, the context's work keeps one order across
 * threads. */
CUHASH_API cuhash_status cuhash_set_stream(cuhash_context *context, void *stream,
                                           cuhash_error *error);
CUHASH_API void *cuhash_stream(const cuhash_context *context);

/* Whether the context's stream is being captured into a CUDA graph. */
CUHASH_API bool cuhash_is_capturing(cuhash_context *context);

/* Waits for the context's queued work. */
CUHASH_API cuhash_status cuhash_sync(cuhash_context *context, cuhash_error *error);

typedef struct cuhash_memory {
  size_t used;   /* bytes held by arrays, tables and running calls */
  size_t cached; /* bytes freed and kept for reuse */
  size_t peak;   /* the max of `used` since the last cuhash_trim */
} cuhash_memory;

CUHASH_API cuhash_memory cuhash_memory_usage(cuhash_context *context);

/* Only the `used` field, cheap enough to read after every call. */
CUHASH_API size_t cuhash_memory_used(const cuhash_context *context);

/* Releases cached memory to the system, and resets `peak`. */
CUHASH_API void cuhash_trim(cuhash_context *context);

/* ---- Arrays -------------------------------------------------------------------------------- */

typedef enum cuhash_dtype {
  CUHASH_NO_DTYPE, /* a zeroed array */
  CUHASH_I8,
  CUHASH_I16,
  CUHASH_I32,
  CUHASH_I64,
  CUHASH_U8,
  CUHASH_U16,
  CUHASH_U32,
  CUHASH_U64,
  CUHASH_F16,
  CUHASH_BF16,
  CUHASH_F32,
  CUHASH_F64,
  CUHASH_BOOL /* one byte; any but 0 is true */
} cuhash_dtype;

/* The element size in bytes, and a name such as "i32"; 0 and NULL for an invalid `dtype`. */
CUHASH_API size_t cuhash_dtype_size(cuhash_dtype dtype);
CUHASH_API const char *cuhash_dtype_name(cuhash_dtype dtype);

typedef struct cuhash_storage cuhash_storage;

/* A view of contiguous row-major elements, aligned to their size. To pass your own memory, fill
 * one in and leave `owner` NULL:
 *
 *   cuhash_array coords = {xyz, CUHASH_I32, CUHASH_CPU, 2, {count, 3}, NULL};
 */
typedef struct cuhash_array {
  void *data;
  cuhash_dtype dtype;
  int device;
  int rank;
  int64_t shape[CUHASH_MAX_RANK];
  cuhash_storage *owner; /* a counted reference to the memory, where the library manages it */
} cuhash_array;

/* The element count, and the size in bytes, of a valid array. */
CUHASH_API int64_t cuhash_elements(const cuhash_array *array);
CUHASH_API size_t cuhash_bytes(const cuhash_array *array);

/* Type and shape as text, such as "i32 [100 x 3]". */
CUHASH_API cuhash_label cuhash_describe(const cuhash_array *array);

/* A view of `count` rows from `first`, which must lie within the array. It takes no reference. */
CUHASH_API cuhash_array cuhash_slice(const cuhash_array *array, int64_t first, int64_t count);

/* Allocates uninitialised memory for an array whose dtype, rank and shape are set. */
CUHASH_API cuhash_status cuhash_allocate(cuhash_context *context, cuhash_array *array,
                                         cuhash_error *error);

/* Sets the `owner` of a view of the caller's memory on the context's device. `release(user)`, if
 * not NULL, is called once the last reference is dropped and queued work has run. During a capture
 * of the stream, that and an allocator's `release` are deferred to the context's next call. */
CUHASH_API cuhash_status cuhash_borrow(cuhash_context *context, cuhash_array *array,
                                       void (*release)(void *user), void *user,
                                       cuhash_error *error);

/* Another reference to the same memory. */
CUHASH_API cuhash_array cuhash_retain(const cuhash_array *array);

/* Drops the array's reference, if it has one, and zeroes it. */
CUHASH_API void cuhash_release(cuhash_array *array);

CUHASH_API cuhash_status cuhash_zero(cuhash_context *context, const cuhash_array *array,
                                     cuhash_error *error);

/* Fill `array` uniformly from [low, high), with the same values on every device. */
CUHASH_API cuhash_status cuhash_random_integers(cuhash_context *context, int64_t low, int64_t high,
                                                uint64_t seed, const cuhash_array *array,
                                                cuhash_error *error);
CUHASH_API cuhash_status cuhash_random_floats(cuhash_context *context, double low, double high,
                                              uint64_t seed, const cuhash_array *array,
                                              cuhash_error *error);

/* Fills `array` with consecutive integers from `base`. Floats round to nearest, and a value out of
 * range for another type is an error. */
CUHASH_API cuhash_status cuhash_arange(cuhash_context *context, int base, const cuhash_array *array,
                                       cuhash_error *error);

/* Copies to the context's device. `out` may also be host memory, and the call then waits. */
CUHASH_API cuhash_status cuhash_copy(cuhash_context *context, const cuhash_array *array,
                                     cuhash_array *out, cuhash_error *error);

/* Floats round to nearest. A fraction or a value out of range for an integer type is an error. */
CUHASH_API cuhash_status cuhash_convert(cuhash_context *context, const cuhash_array *array,
                                        cuhash_dtype dtype, cuhash_array *out, cuhash_error *error);

/* The selected columns, counted from 0, of an N or N x C array, as N x `count`. */
CUHASH_API cuhash_status cuhash_columns(cuhash_context *context, const cuhash_array *array,
                                        const int64_t *columns, int64_t count, cuhash_array *out,
                                        cuhash_error *error);

/* Concatenates rows (axis 0), or the columns of N and N x C arrays (axis 1). Mixed types are
 * promoted as for CUHASH_ADD. */
CUHASH_API cuhash_status cuhash_concat(cuhash_context *context, const cuhash_array *arrays,
                                       int64_t count, int axis, cuhash_array *out,
                                       cuhash_error *error);

/* The rows of `array` at the indices `rows`, in the shape of `rows`. A miss gives the one element
 * of `fill`, or zero if that is NULL. */
CUHASH_API cuhash_status cuhash_gather(cuhash_context *context, const cuhash_array *array,
                                       const cuhash_array *rows, int base, const cuhash_array *fill,
                                       cuhash_array *out, cuhash_error *error);

/* The rows where `mask`, with one element per row, is not zero. */
CUHASH_API cuhash_status cuhash_filter(cuhash_context *context, const cuhash_array *array,
                                       const cuhash_array *mask, cuhash_array *out,
                                       cuhash_error *error);

typedef enum cuhash_operator {
  CUHASH_ADD,
  CUHASH_SUBTRACT,
  CUHASH_MULTIPLY,
  CUHASH_DIVIDE,
  CUHASH_FLOOR_DIVIDE,
  CUHASH_EQ, /* CUHASH_EQ to CUHASH_DIFFERS give bool */
  CUHASH_NE,
  CUHASH_LT,
  CUHASH_LE,
  CUHASH_GT,
  CUHASH_GE,
  CUHASH_AND,
  CUHASH_OR,
  CUHASH_DIFFERS, /* as CUHASH_NE, but one NaN does not differ from another */
  CUHASH_MODULO   /* the remainder of floor division, which has the divisor's sign */
} cuhash_operator;

/* Applies `op` elementwise. Either operand may instead be a scalar (rank 0), one row, or an N x 1
 * column. Two f32 give f32; other floats, and division, give f64. Integers give i32, or i64 if an
 * operand is u32, i64 or u64, and overflow is an error. Comparisons are exact for any two types. */
CUHASH_API cuhash_status cuhash_combine(cuhash_context *context, const cuhash_array *left,
                                        cuhash_operator op, const cuhash_array *right,
                                        cuhash_array *out, cuhash_error *error);

/* Absolute values, in the type of `array` + `array`. Integer overflow is an error. */
CUHASH_API cuhash_status cuhash_abs(cuhash_context *context, const cuhash_array *array,
                                    cuhash_array *out, cuhash_error *error);

/* Square roots: f32 for f32, and otherwise f64. A negative element gives NaN. */
CUHASH_API cuhash_status cuhash_sqrt(cuhash_context *context, const cuhash_array *array,
                                     cuhash_array *out, cuhash_error *error);

/* `if_true` where `mask` is not zero, and `if_false` elsewhere. Two of the three may be broadcast
 * as in cuhash_combine. Mixed types of `if_true` and `if_false` are promoted as for CUHASH_ADD. */
CUHASH_API cuhash_status cuhash_where(cuhash_context *context, const cuhash_array *mask,
                                      const cuhash_array *if_true, const cuhash_array *if_false,
                                      cuhash_array *out, cuhash_error *error);

/* The product of N x C and C x E, or with `transpose_left` the C x E product of N x C transposed
 * and N x E. C and E are at most CUHASH_MAX_MATMUL_COLUMNS. An operand of rank 1 is one column, and
 * such a `right` gives a result of rank 1. Two f32 give f32, and all other types f64. Products are
 * summed in float64, in the same order on every device. */
#define CUHASH_MAX_MATMUL_COLUMNS 64
CUHASH_API cuhash_status cuhash_matmul(cuhash_context *context, const cuhash_array *left,
                                       const cuhash_array *right, bool transpose_left,
                                       cuhash_array *out, cuhash_error *error);

/* The N i32 rows that put an N or N x 1 array in ascending order. The sort is stable, -0 equals 0,
 * and NaNs come last. */
CUHASH_API cuhash_status cuhash_argsort(cuhash_context *context, const cuhash_array *array,
                                        int base, cuhash_array *out, cuhash_error *error);

/* Counts the non-zero elements. */
CUHASH_API cuhash_status cuhash_count(cuhash_context *context, const cuhash_array *array,
                                      int64_t *count, cuhash_error *error);

/* An integer in `integer`, or a float in `real`, depending on the dtype. A u64 is its bit
 * pattern. */
typedef union cuhash_number {
  int64_t integer;
  double real;
} cuhash_number;

/* The sum of all elements. An integer sum beyond int64 is an error. */
CUHASH_API cuhash_status cuhash_sum(cuhash_context *context, const cuhash_array *array,
                                    cuhash_number *sum, cuhash_error *error);

/* The C column sums (axis 0) or N row sums (axis 1) of an N x C array; rank 1 is one column. Floats
 * give f64, summed in the same order on every device. Other types give i64, and overflow is an
 * error. */
CUHASH_API cuhash_status cuhash_sum_axis(cuhash_context *context, const cuhash_array *array,
                                         int axis, cuhash_array *out, cuhash_error *error);

/* The min and max per column of an array with at least one row. NaNs are ignored, unless the column
 * has only NaNs. `min` and `max` each have one element per column. */
CUHASH_API cuhash_status cuhash_bounds(cuhash_context *context, const cuhash_array *array,
                                       cuhash_number *min, cuhash_number *max, cuhash_error *error);

/* Whether the shapes and values are the same, whatever the types. NaN equals NaN here. */
CUHASH_API cuhash_status cuhash_equals(cuhash_context *context, const cuhash_array *left,
                                       const cuhash_array *right, bool *equal, cuhash_error *error);

/* Converts coordinates to N x D i32. Wherever a parameter is `coords` it may be N x D, or N keys of
 * one dimension, in any type whose values are integral and within int32. An empty array of rank 1,
 * or with no columns, matches any dimension. */
CUHASH_API cuhash_status cuhash_coordinates(cuhash_context *context, const cuhash_array *coords,
                                            cuhash_array *out, cuhash_error *error);

/* ---- Tables -------------------------------------------------------------------------------- */

/* Maps each distinct key to the first row that held it. Every int32 is a valid coordinate. */
typedef struct cuhash_table cuhash_table;

/* The table does not depend on `coords` afterwards. `batched` marks the first column as a batch
 * index, to which offsets and strides do not apply. Waits until it has finished with `coords`. */
CUHASH_API cuhash_status cuhash_build(cuhash_context *context, const cuhash_array *coords,
                                      bool batched, cuhash_table **table, cuhash_error *error);

/* Rebuilds a table from the results of cuhash_keys with base 0. `rows` ascend strictly and lie
 * below `numbered`, the number that the next inserted row gets. NULL `rows` are 0, 1, 2 and so
 * on. */
CUHASH_API cuhash_status cuhash_restore(cuhash_context *context, const cuhash_array *coords,
                                        const cuhash_array *rows, int64_t numbered, bool batched,
                                        cuhash_table **table, cuhash_error *error);

/* Copies `source` to the context's device. */
CUHASH_API cuhash_status cuhash_table_copy(cuhash_context *context, cuhash_table *source,
                                           cuhash_table **table, cuhash_error *error);

/* Takes another reference, which cuhash_table_free drops. */
CUHASH_API cuhash_table *cuhash_table_retain(cuhash_table *table);
CUHASH_API void cuhash_table_free(cuhash_table *table);

/* The table's own context, which the caller must not free. */
CUHASH_API cuhash_context *cuhash_table_context(const cuhash_table *table);

/* The key dimension; 0 for an empty table whose `coords` matched any dimension. */
CUHASH_API int cuhash_table_dims(const cuhash_table *table);

/* Adds keys in place, with row numbers that continue from the last; existing keys keep their row.
 * It takes amortised constant time per key of `coords`, and waits. */
CUHASH_API cuhash_status cuhash_insert(cuhash_table *table, const cuhash_array *coords,
                                       cuhash_error *error);

/* Removes the keys that are present. Other keys keep their rows, and no row is reused. Waits. */
CUHASH_API cuhash_status cuhash_erase_keys(cuhash_table *table, const cuhash_array *coords,
                                           cuhash_error *error);

/* One i32 row per key. Given i32 `coords` and an `out` on the table's device, it neither allocates
 * nor waits, and can be captured in a CUDA graph, which is valid until the table is edited. */
CUHASH_API cuhash_status cuhash_query(cuhash_table *table, const cuhash_array *coords, int base,
                                      cuhash_array *out, cuhash_error *error);

/* One bool per key. */
CUHASH_API cuhash_status cuhash_contains(cuhash_table *table, const cuhash_array *coords,
                                         cuhash_array *out, cuhash_error *error);

/* The row of one key in host memory, from 0, or -1. Waits. */
CUHASH_API cuhash_status cuhash_find(cuhash_table *table, const int32_t *key, int dims,
                                     int32_t *row, cuhash_error *error);

/* The distinct keys (N x D i32) and their rows (N i32), by ascending row. Both are results. */
CUHASH_API cuhash_status cuhash_keys(cuhash_table *table, int base, cuhash_array *coords,
                                     cuhash_array *rows, cuhash_error *error);

typedef struct cuhash_stats {
  int64_t keys;   /* distinct keys */
  int64_t rows;   /* rows numbered so far */
  int64_t bricks; /* slots in use */
  int64_t slots;
  size_t bytes;
  int dims;
  bool batched;
  bool wide; /* the keys' box needs over 59 bits, so the table stores their coordinates */
} cuhash_stats;

CUHASH_API cuhash_status cuhash_table_stats(cuhash_table *table, cuhash_stats *stats,
                                            cuhash_error *error);

typedef struct cuhash_verdict {
  int64_t query;    /* the first incorrect query, from 0; -1 if all are correct */
  int64_t expected; /* its correct row */
  int64_t given;    /* its entry in `rows` */
} cuhash_verdict;

/* Verifies `rows` as the result of looking up `queries` in `coords`, on the host, with none of the
 * table's code. */
CUHASH_API cuhash_status cuhash_check(cuhash_context *context, const cuhash_array *coords,
                                      const cuhash_array *queries, const cuhash_array *rows,
                                      int base, cuhash_verdict *verdict, cuhash_error *error);

/* ---- Voxels -------------------------------------------------------------------------------- */

/* One value for every axis (`count` 1), one per axis, or the default (`count` 0). Host memory. */
typedef struct cuhash_reals {
  const double *values;
  int count;
} cuhash_reals;

typedef struct cuhash_integers {
  const int32_t *values;
  int count;
} cuhash_integers;

typedef struct cuhash_grid {
  cuhash_reals size;   /* positive and finite; it has no default */
  cuhash_reals origin; /* default 0 */
} cuhash_grid;

/* floor((point - origin) / size) in float64, as N x D i32. A point that is not finite, or a cell
 * beyond int32, is an error. */
CUHASH_API cuhash_status cuhash_quantize(cuhash_context *context, const cuhash_array *points,
                                         const cuhash_grid *grid, cuhash_array *out,
                                         cuhash_error *error);

/* Records the grid that the table's keys were quantized on, which copies and files keep. Its axes
 * exclude a batch column. NULL, or counts of 0, remove it. No other call may be using the table. */
CUHASH_API cuhash_status cuhash_table_set_grid(cuhash_table *table, const cuhash_grid *grid,
                                               cuhash_error *error);

/* The recorded grid, valid until it is set again or the table is freed. Both counts are 0 without
 * one, 1 if all axes have the same size and origin, and otherwise the number of spatial axes. */
CUHASH_API cuhash_grid cuhash_table_get_grid(const cuhash_table *table);

/* Rows grouped by key, in first-seen order. All arrays are i32 and allocated by the library. */
typedef struct cuhash_groups {
  cuhash_array coords;  /* G x D: the distinct keys */
  cuhash_array inverse; /* N: each row's group, or a miss if it was dropped */
  cuhash_array counts;  /* G: the row count per group */
  cuhash_array first;   /* G: each group's first row */
  int64_t dropped;
} cuhash_groups;

CUHASH_API void cuhash_groups_release(cuhash_groups *groups);

CUHASH_API cuhash_status cuhash_unique(cuhash_context *context, const cuhash_array *coords,
                                       int base, cuhash_groups *groups, cuhash_error *error);

/* Only the `coords` of cuhash_unique, which is faster. */
CUHASH_API cuhash_status cuhash_distinct(cuhash_context *context, const cuhash_array *coords,
                                         cuhash_array *out, cuhash_error *error);

/* Groups points by cell, dropping those that are not finite. `batch`, if not NULL, is one integer
 * per point, and becomes the first column. */
CUHASH_API cuhash_status cuhash_voxelize(cuhash_context *context, const cuhash_array *points,
                                         const cuhash_grid *grid, const cuhash_array *batch,
                                         int base, cuhash_groups *groups, cuhash_error *error);

/* Groups keys by floor(key / stride). */
CUHASH_API cuhash_status cuhash_coarsen(cuhash_context *context, const cuhash_array *coords,
                                        cuhash_integers stride, bool batched, int base,
                                        cuhash_groups *groups, cuhash_error *error);

typedef enum cuhash_reduction {
  CUHASH_SUM,  /* i64 or f64; overflow is an error */
  CUHASH_MEAN, /* f64 */
  CUHASH_MIN,  /* this and the rest keep the values' type; min and max propagate NaN */
  CUHASH_MAX,
  CUHASH_FIRST
} cuhash_reduction;

/* One row per group, from `values` with one row per grouped row. Floats accumulate in float64, and
 * the result is bitwise reproducible on one device. */
CUHASH_API cuhash_status cuhash_reduce(cuhash_context *context, const cuhash_groups *groups,
                                       int base, const cuhash_array *values, cuhash_reduction op,
                                       cuhash_array *out, cuhash_error *error);

/* The offsets around a key, over its spatial axes: at most CUHASH_MAX_OFFSETS. An odd size is
 * centred, an even one runs from 0, and the last axis varies fastest. Zeroed, it is 3 x 3 x ... */
typedef struct cuhash_kernel {
  cuhash_integers size;        /* default 3 */
  cuhash_integers dilation;    /* default 1 */
  cuhash_integers stride;      /* default 1 */
  const cuhash_array *offsets; /* K x spatial axes, instead of size and dilation */
  bool transpose;              /* (key - offset) / stride where exact, not key * stride + offset */
} cuhash_kernel;

/* The kernel's offsets for `axes` spatial axes, as K x axes i32. */
CUHASH_API cuhash_status cuhash_kernel_offsets(cuhash_context *context, const cuhash_kernel *kernel,
                                               int axes, cuhash_array *out, cuhash_error *error);

/* K x M i32: the row of each offset of each key. It allocates and waits as cuhash_query does,
 * provided that custom offsets are i32 in host memory. */
CUHASH_API cuhash_status cuhash_neighbors(cuhash_table *table, const cuhash_array *coords,
                                          const cuhash_kernel *kernel, int base, cuhash_array *out,
                                          cuhash_error *error);

/* The hits of a K x M map, by offset and then by query. All three are results: `rows` in the
 * map's type (i32 or i64), `queries` and the K `counts` in i32. */
CUHASH_API cuhash_status cuhash_pairlist(cuhash_context *context, const cuhash_array *map, int base,
                                         cuhash_array *rows, cuhash_array *queries,
                                         cuhash_array *counts, cuhash_error *error);

/* The distinct keys that cuhash_neighbors would look up, by row and then by offset. One beyond
 * int32 is an error. */
CUHASH_API cuhash_status cuhash_dilate(cuhash_context *context, const cuhash_array *coords,
                                       const cuhash_kernel *kernel, bool batched, cuhash_array *out,
                                       cuhash_error *error);

/* Keys are connected when they differ by 1 on one axis, on up to two, or on any number. */
typedef enum cuhash_connectivity { CUHASH_FACE, CUHASH_EDGE, CUHASH_CORNER } cuhash_connectivity;

/* One i32 label per row, from `base` in first-seen order, and the number of labels. */
CUHASH_API cuhash_status cuhash_components(cuhash_context *context, const cuhash_array *coords,
                                           cuhash_connectivity connectivity, bool batched, int base,
                                           cuhash_array *out, int64_t *count, cuhash_error *error);

/* ---- Point search -------------------------------------------------------------------------- */

/* Exact neighbour search among N x 2 or N x 3 points. Distances are f32 when the points and the
 * queries both are, and otherwise f64. Every result has the same bits on every device. */
typedef struct cuhash_tree cuhash_tree;

/* The tree does not depend on `points` afterwards. A point that is not finite keeps its row and is
 * never found. `batch`, if not NULL, is one int32 value per point. */
CUHASH_API cuhash_status cuhash_build_tree(cuhash_context *context, const cuhash_array *points,
                                           const cuhash_array *batch, cuhash_tree **tree,
                                           cuhash_error *error);
CUHASH_API void cuhash_tree_free(cuhash_tree *tree);

typedef struct cuhash_tree_info {
  int64_t rows; /* including points that are not finite */
  size_t bytes;
  cuhash_dtype dtype; /* f32 for f32 points, otherwise f64 */
  int dims;           /* 0 for an empty tree whose `points` matched any dimension */
  int device;
  bool batched;
} cuhash_tree_info;

/* All zero for a NULL tree. */
CUHASH_API cuhash_tree_info cuhash_tree_get_info(const cuhash_tree *tree);

/* In the next three functions, NULL `queries` are the tree's own points, with their own batches.
 * Otherwise `batch` is one integer per query for a batched tree, and NULL for any other. A
 * neighbour's distance is at most `radius`, which may be INFINITY. A query that is not finite has
 * no neighbours. */

/* The `k` nearest points, by ascending distance and then row. The results are M x k: `rows` in i32,
 * and `distances`. A missing neighbour is a miss at distance INFINITY. */
CUHASH_API cuhash_status cuhash_find_nearest(const cuhash_tree *tree, const cuhash_array *queries,
                                             const cuhash_array *batch, int64_t k, double radius,
                                             int base, cuhash_array *rows, cuhash_array *distances,
                                             cuhash_error *error);

/* Every pair of a point and a query within `radius`, grouped by ascending query. All three are i32
 * results: `rows` and `query_rows` have one entry per pair, and `counts` one per query. Waits. */
CUHASH_API cuhash_status cuhash_find_within(const cuhash_tree *tree, const cuhash_array *queries,
                                            const cuhash_array *batch, double radius, int base,
                                            cuhash_array *rows, cuhash_array *query_rows,
                                            cuhash_array *counts, cuhash_error *error);

/* Only the `counts` of cuhash_find_within. */
CUHASH_API cuhash_status cuhash_count_within(const cuhash_tree *tree, const cuhash_array *queries,
                                             const cuhash_array *batch, double radius,
                                             cuhash_array *out, cuhash_error *error);

/* Fits a plane, or a line in 2-D, to each point's `k` nearest within `radius`, itself included. The
 * results are N x D unit `normals` and N `curvatures`, f32 for f32 points and otherwise f64, and
 * NaN with fewer than three neighbours. Normals face `viewpoint`, which has D values, or none for
 * the positive direction of the last axis. */
CUHASH_API cuhash_status cuhash_estimate_normals(cuhash_context *context,
                                                 const cuhash_array *points, int64_t k,
                                                 double radius, cuhash_reals viewpoint,
                                                 cuhash_array *normals, cuhash_array *curvatures,
                                                 cuhash_error *error);

/* DBSCAN. A core point has at least `min_points` within `radius`, itself included, and any other
 * point joins its nearest core point within `radius`. Gives one i32 label per point, from `base` in
 * first-seen order with a miss for noise, and the number of clusters. */
CUHASH_API cuhash_status cuhash_cluster_points(cuhash_context *context, const cuhash_array *points,
                                               double radius, int64_t min_points, int base,
                                               cuhash_array *out, int64_t *count,
                                               cuhash_error *error);

/* ---- Maps ---------------------------------------------------------------------------------- */

/* A table with named, typed values for each key. A key has one slot while it is present. Erased
 * slots are reused, and are the same on every device. Every edit waits. */
typedef struct cuhash_map cuhash_map;

#define CUHASH_MAX_MAP_FIELDS 64
#define CUHASH_MAX_MAP_FIELD_NAME 63 /* bytes */
#define CUHASH_MAX_MAP_FIELD_WIDTH 4096

typedef struct cuhash_map_field {
  char name[CUHASH_MAX_MAP_FIELD_NAME + 1];
  cuhash_dtype dtype;
  int width; /* the values of N keys are N x `width`, or N if it is 0 */
} cuhash_map_field;

typedef struct cuhash_map_options {
  int dims;
  bool batched;
  const cuhash_map_field *fields;
  int field_count;
  cuhash_grid grid; /* optional, and only recorded; over the spatial axes */
  int64_t capacity; /* the number of slots to preallocate */
} cuhash_map_options;

CUHASH_API cuhash_status cuhash_map_create(cuhash_context *context,
                                           const cuhash_map_options *options, cuhash_map **map,
                                           cuhash_error *error);
CUHASH_API void cuhash_map_free(cuhash_map *map);

/* The map's own table, whose rows are the slots, for cuhash_query, cuhash_neighbors and every other
 * function that reads a table. The caller must not free it, and cannot edit it. */
CUHASH_API cuhash_table *cuhash_map_get_table(const cuhash_map *map);

/* The map's options, with its current capacity. The pointers are valid until the map is freed. */
CUHASH_API cuhash_map_options cuhash_map_get_options(const cuhash_map *map);

/* The index of a field, or -1. */
CUHASH_API int cuhash_map_find_field(const cuhash_map *map, const char *name);

typedef enum cuhash_map_op {
  CUHASH_MAP_REPLACE, /* by the first of a key's rows */
  CUHASH_MAP_ADD,     /* in row order, in the field's type; integer overflow is an error */
  CUHASH_MAP_MIN,     /* min and max propagate NaN */
  CUHASH_MAP_MAX
} cuhash_map_op;

typedef struct cuhash_map_update {
  const cuhash_array *values; /* a row per key, one row or number for all, or NULL for no change */
  cuhash_map_op op;
} cuhash_map_update;

/* Inserts the missing keys, and applies `updates`, which has an entry per field. A new key starts
 * from its first row, or from zero in a field without `values`. */
CUHASH_API cuhash_status cuhash_map_set_values(cuhash_map *map, const cuhash_array *coords,
                                               const cuhash_map_update *updates,
                                               cuhash_error *error);

/* `values` has a pointer per field: a zeroed array that receives a row per key, or NULL to skip the
 * field. A missing key gives the one element of `fill`, or zero if that is NULL. `found` is a
 * result with a bool per key. */
CUHASH_API cuhash_status cuhash_map_get_values(cuhash_map *map, const cuhash_array *coords,
                                               const cuhash_array *fill,
                                               cuhash_array *const *values, cuhash_array *found,
                                               cuhash_error *error);

/* The keys, their values and their slots, by ascending slot. `values` is as above. */
CUHASH_API cuhash_status cuhash_map_get_items(cuhash_map *map, int base, cuhash_array *coords,
                                              cuhash_array *const *values, cuhash_array *slots,
                                              cuhash_error *error);

/* As cuhash_gather, on the values of a field. A slot whose key was erased is a miss. */
CUHASH_API cuhash_status cuhash_map_gather_field(cuhash_map *map, int field,
                                                 const cuhash_array *slots, int base,
                                                 const cuhash_array *fill, cuhash_array *out,
                                                 cuhash_error *error);

CUHASH_API cuhash_status cuhash_map_erase_keys(cuhash_map *map, const cuhash_array *coords,
                                               cuhash_error *error);

/* Removes every key, and numbers slots from the first again. */
CUHASH_API cuhash_status cuhash_map_clear(cuhash_map *map, cuhash_error *error);

/* One key in host memory. `value` has a number for each element of the field. */
CUHASH_API cuhash_status cuhash_map_get_value(cuhash_map *map, int field, const int32_t *key,
                                              int dims, cuhash_number *value, bool *found,
                                              cuhash_error *error);
CUHASH_API cuhash_status cuhash_map_set_value(cuhash_map *map, int field, const int32_t *key,
                                              int dims, const cuhash_number *value,
                                              cuhash_error *error);
CUHASH_API cuhash_status cuhash_map_erase_key(cuhash_map *map, const int32_t *key, int dims,
                                              bool *found, cuhash_error *error);

/* The complete state of a map, in arrays that the library allocates. Slots count from 0. */
typedef struct cuhash_map_snapshot {
  cuhash_array coords, slots;                 /* by ascending slot */
  cuhash_array free_slots;                    /* the last is reused first */
  cuhash_array values[CUHASH_MAX_MAP_FIELDS]; /* per field, a row for each key */
} cuhash_map_snapshot;

CUHASH_API cuhash_status cuhash_map_take_snapshot(cuhash_map *map, cuhash_map_snapshot *snapshot,
                                                  cuhash_error *error);
CUHASH_API void cuhash_map_release_snapshot(cuhash_map_snapshot *snapshot);

/* Validates `snapshot`, and creates the map that it describes on the context's device. */
CUHASH_API cuhash_status cuhash_map_restore(cuhash_context *context,
                                            const cuhash_map_options *options,
                                            const cuhash_map_snapshot *snapshot, cuhash_map **map,
                                            cuhash_error *error);

/* Copies `source` to the context's device. */
CUHASH_API cuhash_status cuhash_map_copy(cuhash_context *context, cuhash_map *source,
                                         cuhash_map **map, cuhash_error *error);
/* ---- Meshes -------------------------------------------------------------------------------- */

/* A mesh is V x 3 `vertices`, and F x 3 `faces` that hold rows of `vertices`. Results are the same
 * on every device. A result that exceeds CUHASH_MAX_ROWS or the device's memory is an error. */

/* The distinct cells, as N x 3 i32, that contain a point of a triangle. Cells are half-open, as in
 * cuhash_quantize. With `solid`, also the cells from which no path through the faces of empty cells
 * leads outside. A vertex that is not finite or whose cell is beyond int32 is an error. */
CUHASH_API cuhash_status cuhash_voxelize_mesh(cuhash_context *context, const cuhash_array *vertices,
                                              const cuhash_array *faces, const cuhash_grid *grid,
                                              bool solid, int base, cuhash_array *out,
                                              cuhash_error *error);

/* The faces of the N x 3 `coords` that no neighbour covers, as two triangles each, anticlockwise
 * from outside. All three are results: `vertices` (i32) are distinct cell corners, cell c spanning
 * c to c + 1; `faces` is i32; and `rows` (i32) has the first row of each triangle's cell. */
CUHASH_API cuhash_status cuhash_extract_faces(cuhash_context *context, const cuhash_array *coords,
                                              int base, cuhash_array *vertices, cuhash_array *faces,
                                              cuhash_array *rows, cuhash_error *error);

/* Marching cubes over each cube whose eight corners are among the N x 3 `coords`, with one of the
 * N `values` per row. Triangles are anticlockwise from the side of the values >= `level`. A cube
 * with a value that is not finite is skipped. Both are results: shared `vertices` (f64) in the
 * units of `coords`, and `faces` (i32). */
CUHASH_API cuhash_status cuhash_extract_isosurface(cuhash_context *context,
                                                   const cuhash_array *coords,
                                                   const cuhash_array *values, double level,
                                                   int base, cuhash_array *vertices,
                                                   cuhash_array *faces, cuhash_error *error);

/* ---- DLPack -------------------------------------------------------------------------------- */

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Borrows a contiguous tensor on the context's device, whose deleter is called when the last
 * reference is dropped. If this fails, the tensor is still the caller's. Ask its producer to make
 * it ready on cuhash_stream(context), which is 1 in DLPack when that is NULL. */
CUHASH_API cuhash_status cuhash_from_dlpack(cuhash_context *context, struct DLManagedTensor *tensor,
                                            cuhash_array *array, cuhash_error *error);

/* A tensor that holds its own reference to an array with an `owner`. On a GPU, `stream` is the
 * consumer's, as __dlpack__ takes it: 1 for the legacy default stream, 2 for the per-thread one, a
 * cudaStream_t, or -1 to order nothing. That stream waits for the array, and is not used after this
 * call. The memory is not reused before the stream's work up to the deletion is done: the deleter
 * waits for the GPU, unless the stream is then the context's and not the per-thread one. A
 * read-only array is rejected. */
CUHASH_API cuhash_status cuhash_to_dlpack(const cuhash_array *array, intptr_t stream,
                                          struct DLManagedTensor **tensor, cuhash_error *error);

/* The same for the tensors of DLPack 1.x; another major version is rejected. A tensor with the
 * read-only flag gives a read-only array: a call that would write to it fails, and its exports have
 * the flag. */
CUHASH_API cuhash_status cuhash_from_dlpack_versioned(cuhash_context *context,
                                                      struct DLManagedTensorVersioned *tensor,
                                                      cuhash_array *array, cuhash_error *error);
CUHASH_API cuhash_status cuhash_to_dlpack_versioned(const cuhash_array *array, intptr_t stream,
                                                    struct DLManagedTensorVersioned **tensor,
                                                    cuhash_error *error);

/* ---- Files --------------------------------------------------------------------------------- */

/* docs/files.md describes the formats. Reading a file that was truncated or overwritten since it
 * was opened is CUHASH_IO. When file descriptors run out, errno is EMFILE or ENFILE. */

#define CUHASH_MAX_COLUMNS 65536
#define CUHASH_MAX_FIELDS 4096
#define CUHASH_MAX_FIELD_NAME 255

/* A file's column: by name or, if that is NULL, by `index`, from 0. */
typedef struct cuhash_column {
  const char *name;
  int index;
} cuhash_column;

/* Zero means the default in every field. */
typedef struct cuhash_read_options {
  size_t size;                  /* sizeof(cuhash_read_options), so that it can grow */
  const char *format;           /* an extension such as "ply"; default: the path's; ignores case */
  const cuhash_column *columns; /* of `values`; default: the positions, or else all */
  int column_count;
  const cuhash_column *fields; /* default: none */
  int field_count;
  bool all_fields;          /* instead of `fields`: every numeric column that is not in `values` */
  cuhash_dtype dtype;       /* of `values`; default: the file's own */
  int width;                /* float32 values in each row of a .bin file, which needs it */
  char decimal;             /* '.' or ',' in delimited text; default: detected */
  const char *name;         /* the tensor of a pack that has several */
  bool rejects_text_fields; /* with `all_fields`: a non-numeric column fails, and is not omitted */
} cuhash_read_options;

typedef struct cuhash_field {
  const char *name;
  cuhash_array values; /* N, or N x C */
} cuhash_field;

/* What a file says about its points. Zero means absent, or the default, in every field. A writer
 * keeps what its format can hold. */
typedef struct cuhash_header {
  const char *crs;            /* WKT, "EPSG:code" or "EPSG:horizontal+vertical" */
  double scale[3], offset[3]; /* LAS stores round((position - offset) / scale) */
  int point_format;           /* of LAS, from 0 to 10 */
  bool has_offset, has_point_format;
  int minor_version; /* of LAS 1.x */
  const void *las;   /* opaque: a LAS file's identifiers and variable-length records */
  size_t las_size;
  double viewpoint[7];              /* of PCD: a translation, then a quaternion with w first */
  int64_t width, height;            /* of PCD; ignored unless their product is the row count */
  const cuhash_column *f32_columns; /* by name: f64 columns that a text file declares as f32 */
  int f32_column_count;
  const char *color_fields[3]; /* red, green and blue, where their names do not identify them */
  int64_t face_count;          /* a mesh's polygons, before triangulation; writers ignore it */
} cuhash_header;

/* Rows of a file, on the context's device. Retain an array to keep it beyond the release. */
typedef struct cuhash_data {
  cuhash_array values;
  cuhash_field *fields;
  int field_count;
  cuhash_storage *owner; /* of the list of fields and their names */
  cuhash_header header;  /* only if fields were requested; valid until the release */
  cuhash_storage *header_owner;
} cuhash_data;

/* Releases the arrays and fields of `data`, and zeroes it. */
CUHASH_API void cuhash_data_release(cuhash_data *data);

/* Reads a whole file. `options` may be NULL. */
CUHASH_API cuhash_status cuhash_load(cuhash_context *context, const char *path,
                                     const cuhash_read_options *options, cuhash_data *data,
                                     cuhash_error *error);

/* As cuhash_load, for a PLY, OBJ, STL, glTF or GLB mesh. `faces`, a result, is F x 3 i32 rows of
 * the vertices, from `base`; polygons become triangles. `options` must select no `columns`. */
CUHASH_API cuhash_status cuhash_load_mesh(cuhash_context *context, const char *path,
                                          const cuhash_read_options *options, int base,
                                          cuhash_data *data, cuhash_array *faces,
                                          cuhash_error *error);

/* Reads a file in chunks, in bounded memory. The rows and types are those of cuhash_load, so
 * opening a text file scans it to count the rows and infer their types. */
typedef struct cuhash_reader cuhash_reader;

CUHASH_API cuhash_status cuhash_reader_open(cuhash_context *context, const char *path,
                                            const cuhash_read_options *options,
                                            cuhash_reader **reader, cuhash_error *error);
CUHASH_API void cuhash_reader_free(cuhash_reader *reader);

/* Up to `rows` more rows; 0 requests about 16 MB of them. After the last, `data` is zeroed. */
CUHASH_API cuhash_status cuhash_reader_next(cuhash_reader *reader, int64_t rows, cuhash_data *data,
                                            cuhash_error *error);

/* The file's row count, and the number of rows read so far. */
CUHASH_API int64_t cuhash_reader_rows(const cuhash_reader *reader);
CUHASH_API int64_t cuhash_reader_position(const cuhash_reader *reader);

/* Whether the file names every column of `values`. A plain array or headerless text does not. */
CUHASH_API bool cuhash_reader_has_column_names(const cuhash_reader *reader);

typedef struct cuhash_write_options {
  size_t size;                /* sizeof(cuhash_write_options) */
  const char *format;         /* as for reading */
  const cuhash_field *fields; /* further columns, each with the array's row count */
  int field_count;
  const cuhash_header *header; /* may be NULL */
  const cuhash_array *faces;   /* F x 3 rows of the array, for PLY, OBJ and STL; may be NULL */
  int base;                    /* of `faces` */
} cuhash_write_options;

/* Replaces the file only once the new one is complete and synced. Values, shapes or names that
 * the format cannot store are CUHASH_INVALID. `options` may be NULL. */
CUHASH_API cuhash_status cuhash_save(cuhash_context *context, const cuhash_array *array,
                                     const char *path, const cuhash_write_options *options,
                                     cuhash_error *error);

typedef struct cuhash_writer_options {
  size_t size;                 /* sizeof(cuhash_writer_options) */
  const char *format;          /* as for reading */
  const cuhash_header *header; /* copied; may be NULL */
  int64_t row_count;           /* the total that will be appended; 0 if it is unknown */
} cuhash_writer_options;

/* Writes the file that cuhash_save would, in chunks and in bounded memory, in any format but .bpk
 * and .stl. After a failure, every later call on the writer repeats it. */
typedef struct cuhash_writer cuhash_writer;

CUHASH_API cuhash_status cuhash_writer_open(cuhash_context *context, const char *path,
                                            const cuhash_writer_options *options,
                                            cuhash_writer **writer, cuhash_error *error);

/* Every chunk must have the first one's types, row shapes and field names, in the same order. */
CUHASH_API cuhash_status cuhash_writer_append(cuhash_writer *writer, const cuhash_array *array,
                                              const cuhash_field *fields, int field_count,
                                              cuhash_error *error);

/* Completes and syncs the file, which only then replaces the destination. */
CUHASH_API cuhash_status cuhash_writer_finish(cuhash_writer *writer, cuhash_error *error);

/* Discards the file unless it is finished. */
CUHASH_API void cuhash_writer_free(cuhash_writer *writer);

/* ---- Packs --------------------------------------------------------------------------------- */

/* Named tensors and text metadata, stored as a Burnpack (.bpk) file. */
typedef struct cuhash_pack cuhash_pack;

/* The max number of tensors, and of metadata entries, in a pack. */
#define CUHASH_MAX_PACK_ENTRIES 100000

/* UTF-8 that need not be null-terminated, and may contain null bytes. Text that a pack returns is
 * null-terminated, and valid until the pack is changed or freed. */
typedef struct cuhash_text {
  const char *bytes;
  size_t size;
} cuhash_text;

/* A C string as text. */
CUHASH_API cuhash_text cuhash_text_of(const char *string);

CUHASH_API cuhash_status cuhash_pack_new(cuhash_context *context, cuhash_pack **pack,
                                         cuhash_error *error);

/* Opens the file and reads only its header. The pack keeps reading that file if another
 * replaces it, as in every save. */
CUHASH_API cuhash_status cuhash_pack_open(cuhash_context *context, const char *path,
                                          cuhash_pack **pack, cuhash_error *error);

/* Reads a copy of a file's bytes. */
CUHASH_API cuhash_status cuhash_pack_parse(cuhash_context *context, const void *bytes, size_t size,
                                           cuhash_pack **pack, cuhash_error *error);

CUHASH_API void cuhash_pack_free(cuhash_pack *pack);

/* Adds a tensor after all earlier ones, under an unused name. `id` may be NULL. An array
 * with an `owner` is retained, not copied, so do not modify its elements afterwards. */
CUHASH_API cuhash_status cuhash_pack_add(cuhash_pack *pack, cuhash_text name,
                                         const cuhash_array *array, const uint64_t *id,
                                         cuhash_error *error);

/* Adds a metadata entry, or replaces its value. */
CUHASH_API cuhash_status cuhash_pack_set(cuhash_pack *pack, cuhash_text key, cuhash_text value,
                                         cuhash_error *error);

/* A table or a map is stored as tensors and one metadata entry, which are listed too. */
typedef enum cuhash_pack_list {
  CUHASH_PACK_TENSORS,
  CUHASH_PACK_METADATA,
  CUHASH_PACK_TABLES,
  CUHASH_PACK_MAPS
} cuhash_pack_list;

/* Names are sorted bytewise, and `index` counts from 0. Past the end, `bytes` is NULL. */
CUHASH_API int64_t cuhash_pack_count(const cuhash_pack *pack, cuhash_pack_list list);
CUHASH_API cuhash_text cuhash_pack_name(const cuhash_pack *pack, cuhash_pack_list list,
                                        int64_t index);
CUHASH_API bool cuhash_pack_has(const cuhash_pack *pack, cuhash_pack_list list, cuhash_text name);

/* A metadata value; `bytes` is NULL if there is no such key. */
CUHASH_API cuhash_text cuhash_pack_value(const cuhash_pack *pack, cuhash_text key);

typedef struct cuhash_tensor {
  cuhash_array shape; /* without data; it has no dtype if cuhash_pack_get cannot read it */
  uint64_t bytes;     /* in the file */
  uint64_t id;        /* if none is stored, a random one that is not 0 and is never saved */
  bool id_is_stored;
} cuhash_tensor;

/* Describes a tensor without reading it. False if there is none of that name. */
CUHASH_API bool cuhash_pack_describe(const cuhash_pack *pack, cuhash_text name,
                                     cuhash_tensor *tensor);

/* Copies a tensor to the context's device. A missing name is CUHASH_INVALID, and a tensor that no
 * array can hold, such as a quantised one, is CUHASH_BAD_FILE. */
CUHASH_API cuhash_status cuhash_pack_get(cuhash_context *context, const cuhash_pack *pack,
                                         cuhash_text name, cuhash_array *out, cuhash_error *error);

/* Streams the pack to a file that replaces `path` only once it is complete and synced. */
CUHASH_API cuhash_status cuhash_pack_save(const cuhash_pack *pack, const char *path,
                                          cuhash_error *error);

/* The bytes of that file, as u8 in host memory. */
CUHASH_API cuhash_status cuhash_pack_bytes(const cuhash_pack *pack, cuhash_array *out,
                                           cuhash_error *error);

/* Adds a snapshot of `table`. Equal tables give equal bytes on any device. */
CUHASH_API cuhash_status cuhash_pack_add_table(cuhash_pack *pack, cuhash_text name,
                                               cuhash_table *table, cuhash_error *error);

/* Validates a stored table and builds it on the context's device. A name with NULL `bytes` means
 * the pack's only table. A table that is missing or damaged is CUHASH_BAD_FILE. */
CUHASH_API cuhash_status cuhash_pack_get_table(cuhash_context *context, const cuhash_pack *pack,
                                               cuhash_text name, cuhash_table **table,
                                               cuhash_error *error);

/* Saves a pack of this table alone, under the name "table". */
CUHASH_API cuhash_status cuhash_table_save(cuhash_table *table, const char *path,
                                           cuhash_error *error);

/* Opens the only table of a pack file. It does not depend on the file afterwards. */
CUHASH_API cuhash_status cuhash_table_open(cuhash_context *context, const char *path,
                                           cuhash_table **table, cuhash_error *error);

/* As the four functions above, for a map. cuhash_map_save uses the name "map". */
CUHASH_API cuhash_status cuhash_pack_add_map(cuhash_pack *pack, cuhash_text name, cuhash_map *map,
                                             cuhash_error *error);
CUHASH_API cuhash_status cuhash_pack_get_map(cuhash_context *context, const cuhash_pack *pack,
                                             cuhash_text name, cuhash_map **map,
                                             cuhash_error *error);
CUHASH_API cuhash_status cuhash_map_save(cuhash_map *map, const char *path, cuhash_error *error);
CUHASH_API cuhash_status cuhash_map_open(cuhash_context *context, const char *path,
                                         cuhash_map **map, cuhash_error *error);

/* ---- Pictures ------------------------------------------------------------------------------ */

#define CUHASH_MAX_PICTURE 4096 /* pixels per side */
#define CUHASH_MAX_SKETCH 1000  /* characters per side */

typedef enum cuhash_view {
  CUHASH_DEFAULT_VIEW, /* iso for three columns, and top for fewer */
  CUHASH_ISO,
  CUHASH_TOP,   /* x to the right, y up */
  CUHASH_FRONT, /* x to the right, z up */
  CUHASH_SIDE   /* y to the right, z up */
} cuhash_view;

typedef enum cuhash_palette {
  CUHASH_DEFAULT_PALETTE, /* labels for integers that are numbered in first-seen order */
  CUHASH_VALUES,          /* a ramp from blue to red */
  CUHASH_LABELS           /* a hue per label */
} cuhash_palette;

/* Zero means the default in every field. */
typedef struct cuhash_picture_options {
  const cuhash_array *color; /* a number, or red, green and blue, per row; default: height */
  cuhash_palette palette;
  cuhash_view view;
  bool keeps_ceiling; /* by default a view from above cuts away a room's ceiling */
  int width;          /* default: 1200 pixels, or 80 characters */
  int height;         /* the max; default: the width in pixels, or 24 lines */
  bool omits_legend;  /* by default the range of the colour ramp is shown below the points */
} cuhash_picture_options;

/* Draws N x 1 to N x 3 `points` on the host as a PNG: integers as cubes, and floats as dots. Points
 * that are not finite, or are outliers, are omitted. `options` may be NULL. */
CUHASH_API cuhash_status cuhash_render(cuhash_context *context, const cuhash_array *points,
                                       const char *path, const cuhash_picture_options *options,
                                       cuhash_error *error);

/* The same picture as lines of UTF-8 half blocks with 24-bit ANSI colours. `text` must be zeroed,
 * and becomes u8 in host memory, with no terminator, for cuhash_release. */
CUHASH_API cuhash_status cuhash_sketch(cuhash_context *context, const cuhash_array *points,
                                       const cuhash_picture_options *options, cuhash_array *text,
                                       cuhash_error *error);

/* ---- Rays ---------------------------------------------------------------------------------- */

/* Rays have 2 or 3 dimensions. Their vectors are N x D, or one vector of rank 1, and one origin may
 * serve all rays. Cell c is the half-open box from origin + c * size to origin + (c + 1) * size. */

/* Finds the first key that each ray enters within `max_distance`, inclusive, which may be INFINITY.
 * The grid is the table's, or else has size 1. The results are N i32 rows, N f64 Euclidean
 * distances, and the N x D i32 normals of the faces entered. A miss, which includes a ray that is
 * not finite or has a zero direction, has an infinite distance and a zero normal. A ray that starts
 * in a key has distance 0 and a zero normal. An origin more than 2^47 cells from the grid's is an
 * error. Threads may cast rays at one table concurrently. It waits for the device. */
CUHASH_API cuhash_status cuhash_cast_rays(cuhash_table *table, const cuhash_array *origins,
                                          const cuhash_array *directions, double max_distance,
                                          int base, cuhash_array *rows, cuhash_array *distances,
                                          cuhash_array *normals, cuhash_error *error);

/* The distinct cells that the segments pass through, as M x D i32, by segment and then along it. A
 * segment does not contribute its end cell. One that is not finite is skipped, and a cell beyond
 * int32 is an error. */
CUHASH_API cuhash_status cuhash_traverse_rays(cuhash_context *context, const cuhash_array *origins,
                                              const cuhash_array *ends, const cuhash_grid *grid,
                                              cuhash_array *out, cuhash_error *error);

/* ---- Pools --------------------------------------------------------------------------------- */

#define CUHASH_MAX_POOL 1073741824

/* An LRU cache that maps int64 indices to slots 0 to size - 1. The caller keeps one object per
 * slot. Memory is proportional to `size`, and only `new` and `reset` take more than constant time.
 * Functions that return a slot return -1 for none. */
typedef struct cuhash_pool cuhash_pool;

CUHASH_API cuhash_status cuhash_pool_new(cuhash_context *context, int64_t size, cuhash_pool **pool,
                                         cuhash_error *error);
CUHASH_API void cuhash_pool_free(cuhash_pool *pool);

/* The slot of `index`, which becomes the most recently used. If it had none (`*hit` is false) it
 * takes the lowest unused slot, or else the least recently used. */
CUHASH_API int cuhash_pool_get(cuhash_pool *pool, int64_t index, bool *hit);

/* The slot of `index`, without changing the LRU order. */
CUHASH_API int cuhash_pool_find(const cuhash_pool *pool, int64_t index);

/* Reassigns the slot of `from` to `to`, as most recently used, and frees any other that `to` had.
 * Does nothing if `from` has none. */
CUHASH_API void cuhash_pool_steal(cuhash_pool *pool, int64_t from, int64_t to);

/* Frees and returns the slot of `index`, for use when loading its object has failed. */
CUHASH_API int cuhash_pool_drop(cuhash_pool *pool, int64_t index);

/* Frees and returns the least recently used slot, for use when memory runs out before slots do. */
CUHASH_API int cuhash_pool_evict(cuhash_pool *pool);

/* Frees every slot. */
CUHASH_API void cuhash_pool_reset(cuhash_pool *pool);

/* ---- Binned pages -------------------------------------------------------------------------- */

#define CUHASH_MAX_BINS 1073741824 /* over all columns */

/* The bin boundaries per column. Cuts and pages are immutable. */
typedef struct cuhash_cuts cuhash_cuts;

/* Cuts in host memory. Column j has the bins from starts[j] up to starts[j + 1]: at least one. */
typedef struct cuhash_cut_list {
  int32_t columns;
  const uint32_t *starts; /* columns + 1, from 0 */
  const float *uppers;    /* each bin's upper bound, ascending within a column */
  const float *lowers;    /* each column's lower bound, which binning does not use */
  int32_t max_bins;       /* sets the bytes per bin; 0 for 256, or more if a column needs it */
  bool categorical;       /* columns that run 0, 1, 2... from a lower bound of 0 hold categories */
} cuhash_cut_list;

CUHASH_API cuhash_status cuhash_cuts_new(cuhash_context *context, const cuhash_cut_list *list,
                                         cuhash_cuts **cuts, cuhash_error *error);

/* Cuts at the exact quantiles of each column of N or N x D `values`, taken as float32 with NaN for
 * missing. `max_bins` is at least 2, or 0 for 256. */
CUHASH_API cuhash_status cuhash_cuts_fit(cuhash_context *context, const cuhash_array *values,
                                         int32_t max_bins, cuhash_cuts **cuts, cuhash_error *error);

CUHASH_API cuhash_cuts *cuhash_cuts_retain(cuhash_cuts *cuts);
CUHASH_API void cuhash_cuts_free(cuhash_cuts *cuts);

/* `cuts` owns both results. */
CUHASH_API const cuhash_cut_list *cuhash_cuts_list(const cuhash_cuts *cuts);
CUHASH_API cuhash_context *cuhash_cuts_context(const cuhash_cuts *cuts);

/* Rows in which each value is replaced by its bin, on the device of their cuts. */
typedef struct cuhash_page cuhash_page;

typedef enum cuhash_page_form {
  CUHASH_DENSE_IF_COMPLETE,
  CUHASH_DENSE, /* a missing value is an error */
  CUHASH_NOT_DENSE
} cuhash_page_form;

/* NULL options are CUHASH_DENSE_IF_COMPLETE and CUHASH_SPARSE_THRESHOLD. */
#define CUHASH_SPARSE_THRESHOLD 0.2
typedef struct cuhash_page_options {
  cuhash_page_form form;
  double sparse_threshold; /* 0 to 1: a file stores a column of lower density as sparse */
} cuhash_page_options;

/* Bins values as float32. One equal to a cut goes to the bin above it, and one beyond the cuts to
 * the first or last. NaN is missing, and an infinity is an error. Waits. */
CUHASH_API cuhash_status cuhash_bin(cuhash_cuts *cuts, const cuhash_array *values,
                                    const cuhash_page_options *options, cuhash_page **page,
                                    cuhash_error *error);

/* A page from bin numbers, which count from `base` within each column; base - 1 is missing. */
CUHASH_API cuhash_status cuhash_page_new(cuhash_cuts *cuts, const cuhash_array *coords, int base,
                                         const cuhash_page_options *options, cuhash_page **page,
                                         cuhash_error *error);

CUHASH_API cuhash_page *cuhash_page_retain(cuhash_page *page);
CUHASH_API void cuhash_page_free(cuhash_page *page);

typedef struct cuhash_page_info {
  cuhash_cuts *cuts; /* the page's own reference */
  int64_t rows;
  int64_t first_row;       /* rows in the earlier pages of its file */
  int width;               /* bytes per bin: 1, 2 or 4 */
  bool dense;              /* the page's layout cannot represent a missing value */
  double sparse_threshold; /* once read from raw bytes, one that gives the same bytes */
} cuhash_page_info;

/* `page` owns the result. */
CUHASH_API const cuhash_page_info *cuhash_page_about(const cuhash_page *page);

/* N x D i32 bin numbers, as cuhash_page_new takes them. */
CUHASH_API cuhash_status cuhash_page_coords(const cuhash_page *page, int base, cuhash_array *out,
                                            cuhash_error *error);

/* The i64 count of values per bin, in column order. */
CUHASH_API cuhash_status cuhash_page_hits(const cuhash_page *page, cuhash_array *out,
                                          cuhash_error *error);

/* The values present in a column, counted from 0: their i32 bins and rows within the page. */
CUHASH_API cuhash_status cuhash_page_column(const cuhash_page *page, int32_t column, int base,
                                            cuhash_array *bins, cuhash_array *rows,
                                            cuhash_error *error);

/* The page as XGBoost 2.1 writes it: u8 in host memory, for cuhash_release. */
CUHASH_API cuhash_status cuhash_page_encode(const cuhash_page *page, cuhash_array *bytes,
                                            cuhash_error *error);

/* Validates and copies one page of XGBoost 2 or 3. `cuts` may be NULL except for XGBoost 3. */
CUHASH_API cuhash_status cuhash_page_decode(cuhash_context *context, const void *bytes, size_t size,
                                            const cuhash_cuts *cuts, cuhash_page **page,
                                            cuhash_error *error);

/* An encoder and decoder of one page. The library adds the file's framing and checksums. `write`
 * fills a zeroed array with host memory, which the library releases. `read` receives bytes that may
 * be unaligned and are valid only during the call. `error` is never NULL, and `user` must outlive
 * the files and writers that use the format. */
typedef struct cuhash_page_format {
  char name[32];
  cuhash_status (*write)(void *user, cuhash_page *page, cuhash_array *bytes, cuhash_error *error);
  cuhash_status (*read)(void *user, cuhash_context *context, const void *bytes, size_t size,
                        cuhash_page **page, cuhash_error *error);
  void *user;
} cuhash_page_format;

/* Formats by name. It starts with "raw" and "zstd", and NULL means only those two. */
typedef struct cuhash_page_formats cuhash_page_formats;

CUHASH_API cuhash_status cuhash_page_formats_new(cuhash_context *context,
                                                 cuhash_page_formats **formats,
                                                 cuhash_error *error);
CUHASH_API void cuhash_page_formats_free(cuhash_page_formats *formats);

/* Copies `format`. A duplicate name is an error. */
CUHASH_API cuhash_status cuhash_page_formats_add(cuhash_page_formats *formats,
                                                 const cuhash_page_format *format,
                                                 cuhash_error *error);

/* The formats in the order added, from 0, and NULL after the last. */
CUHASH_API const cuhash_page_format *cuhash_page_formats_at(const cuhash_page_formats *formats,
                                                            int index);

/* Writes pages one at a time. The file appears at `finish`; freeing before that discards it. */
typedef struct cuhash_page_writer cuhash_page_writer;

/* A NULL `format` is "raw". */
CUHASH_API cuhash_status cuhash_page_writer_new(cuhash_context *context, const char *path,
                                                const cuhash_page_formats *formats,
                                                const char *format, cuhash_page_writer **writer,
                                                cuhash_error *error);

/* Row numbers continue across pages. A page whose cuts or form differ from the first page's is an
 * error. */
CUHASH_API cuhash_status cuhash_page_writer_append(cuhash_page_writer *writer,
                                                   const cuhash_page *page, cuhash_error *error);

/* A file needs at least one page. */
CUHASH_API cuhash_status cuhash_page_writer_finish(cuhash_page_writer *writer, cuhash_error *error);
CUHASH_API void cuhash_page_writer_free(cuhash_page_writer *writer);

/* An open file of pages, of which the most recently used are cached. One thread may use it at a
 * time. */
typedef struct cuhash_page_file cuhash_page_file;

/* Zero means the default in every field. */
typedef struct cuhash_page_file_options {
  const cuhash_page_formats *formats;
  const char *format;      /* default: the one that the file names, or else "raw" */
  const cuhash_cuts *cuts; /* needed for XGBoost 3; other files must agree with them */
  int64_t resident;        /* default 4 */
} cuhash_page_file_options;

/* Validates the whole file. `options` may be NULL. */
CUHASH_API cuhash_status cuhash_page_file_open(cuhash_context *context, const char *path,
                                               const cuhash_page_file_options *options,
                                               cuhash_page_file **file, cuhash_error *error);
CUHASH_API void cuhash_page_file_free(cuhash_page_file *file);

/* A reference to page `index`, counted from 0, which may outlive the file. */
CUHASH_API cuhash_status cuhash_page_file_get(cuhash_page_file *file, int64_t index,
                                              cuhash_page **page, cuhash_error *error);

typedef struct cuhash_page_file_info {
  const char *format;
  int64_t pages, rows;
  int64_t hits, loads; /* requested pages that were resident, and that were not */
} cuhash_page_file_info;

/* `file` owns the result. */
CUHASH_API const cuhash_page_file_info *cuhash_page_file_about(const cuhash_page_file *file);

/* ---- Tiled tables -------------------------------------------------------------------------- */

/* A table in a file, partitioned into compact tiles of which only some are in memory at once. Its
 * lookups return the same rows as cuhash_build of all its keys, as i64. The file starts with these
 * 8 bytes. */
#define CUHASH_TILED_MAGIC "CUHTILES"

/* `memory`, wherever it appears below, is a budget in bytes. 0 selects this default. */
#define CUHASH_TILED_MEMORY 1073741824

typedef struct cuhash_tiled_writer cuhash_tiled_writer;

/* The writer works on the CPU, and spills to an unnamed file in the directory of `path`. Tiles are
 * sized so that a reader with the same budget holds several. */
CUHASH_API cuhash_status cuhash_tiled_create(cuhash_context *context, const char *path,
                                             bool batched, size_t memory,
                                             cuhash_tiled_writer **writer, cuhash_error *error);

/* Adds keys, with row numbers that continue from the last. */
CUHASH_API cuhash_status cuhash_tiled_append(cuhash_tiled_writer *writer,
                                             const cuhash_array *coords, cuhash_error *error);

/* Adds keys with the given `rows`, which count from `base`, ascend strictly and follow all earlier
 * rows. The rows between them are numbered and have no key. */
CUHASH_API cuhash_status cuhash_tiled_append_rows(cuhash_tiled_writer *writer,
                                                  const cuhash_array *coords,
                                                  const cuhash_array *rows, int base,
                                                  cuhash_error *error);

/* As cuhash_table_set_grid, for the file that the writer will finish. */
CUHASH_API cuhash_status cuhash_tiled_set_grid(cuhash_tiled_writer *writer, const cuhash_grid *grid,
                                               cuhash_error *error);

/* Numbers `count` rows that have no key. */
CUHASH_API cuhash_status cuhash_tiled_skip(cuhash_tiled_writer *writer, int64_t count,
                                           cuhash_error *error);

/* The row count so far. */
CUHASH_API int64_t cuhash_tiled_numbered(const cuhash_tiled_writer *writer);

/* `done` never decreases, and ends at `total`, the rows appended. Returning false stops the
 * work. */
typedef bool cuhash_progress(void *user, int64_t done, int64_t total);

/* Writes the file. `progress` may be NULL, and must not use the writer. After a failure, other than
 * of the last sync and rename, it can be called again. */
CUHASH_API cuhash_status cuhash_tiled_finish(cuhash_tiled_writer *writer, cuhash_progress *progress,
                                             void *user, cuhash_error *error);

/* Discards the rows unless they were finished. */
CUHASH_API void cuhash_tiled_writer_free(cuhash_tiled_writer *writer);

/* Threads may share one; their calls are serialised. */
typedef struct cuhash_tiled cuhash_tiled;

/* Reads and validates the directory. A tile is validated when it is loaded, so any call that loads
 * one can fail with CUHASH_BAD_FILE. One tile is held even if it exceeds the budget. */
CUHASH_API cuhash_status cuhash_tiled_open(cuhash_context *context, const char *path, size_t memory,
                                           cuhash_tiled **tiled, cuhash_error *error);
CUHASH_API void cuhash_tiled_free(cuhash_tiled *tiled);

/* As for a table, but rows are i64. A call loads each tile at most once, after querying those
 * that are resident. All of them wait, so none can be captured in a CUDA graph. */
CUHASH_API cuhash_status cuhash_tiled_query(cuhash_tiled *tiled, const cuhash_array *coords,
                                            int base, cuhash_array *out, cuhash_error *error);
CUHASH_API cuhash_status cuhash_tiled_contains(cuhash_tiled *tiled, const cuhash_array *coords,
                                               cuhash_array *out, cuhash_error *error);
CUHASH_API cuhash_status cuhash_tiled_find(cuhash_tiled *tiled, const int32_t *key, int dims,
                                           int64_t *row, cuhash_error *error);
CUHASH_API cuhash_status cuhash_tiled_neighbors(cuhash_tiled *tiled, const cuhash_array *coords,
                                                const cuhash_kernel *kernel, int base,
                                                cuhash_array *out, cuhash_error *error);

/* The distinct keys (N x D i32) of one tile, counted from 0, and their rows (N i64), by ascending
 * row. Both are results. The tile does not become resident. */
CUHASH_API cuhash_status cuhash_tiled_chunk(cuhash_tiled *tiled, int64_t tile, int base,
                                            cuhash_array *coords, cuhash_array *rows,
                                            cuhash_error *error);

typedef struct cuhash_tiled_stats {
  int64_t keys, rows, tiles;
  int64_t resident;      /* tiles in memory now */
  int64_t tile_hits;     /* tiles that a call found resident, summed over calls */
  int64_t tile_loads;    /* tiles read from the file */
  int64_t bricks, slots; /* of the resident tiles */
  size_t bytes;          /* held by the resident tiles and the directory */
  size_t memory, file_bytes;
  int dims, device;
  bool batched;
} cuhash_tiled_stats;

/* As cuhash_table_get_grid. */
CUHASH_API cuhash_grid cuhash_tiled_get_grid(const cuhash_tiled *tiled);

CUHASH_API cuhash_status cuhash_tiled_get_stats(cuhash_tiled *tiled, cuhash_tiled_stats *stats,
                                                cuhash_error *error);

#ifdef __cplusplus
}
#endif

#endif
