// Fixtures for the CUDA tests.
#pragma once

#include <cuda_runtime.h>

#include <initializer_list>

#include "check.h"

#define CHECK_CUDA(call) CHECK((call) == cudaSuccess)

template <class... Parameters, class... Arguments>
void launch_single_thread(cudaStream_t stream, void (*kernel)(Parameters...),
                          Arguments... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = config.blockDim = 1;
  config.stream = stream;
  CHECK_CUDA(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// Spins for `cycle_count` cycles, and then copies `*source` unless that is null.
static __global__ void delayed_copy_kernel(long long cycle_count, int32_t *destination,
                                           const int32_t *source) {
  for (long long start = clock64(); clock64() - start < cycle_count;) {
  }
  if (source) *destination = *source;
}

// Queues a copy that runs after the host has continued. The delay is finite, so no wait deadlocks.
inline void copy_after_delay(cudaStream_t stream, void *destination, const void *source) {
  constexpr long long kDelayCycles = 100'000'000;
  launch_single_thread(stream, delayed_copy_kernel, kDelayCycles, (int32_t *)destination,
                       (const int32_t *)source);
}

inline void stall_stream(cudaStream_t stream) { copy_after_delay(stream, nullptr, nullptr); }

class Stream {
 public:
  explicit Stream(unsigned flags = cudaStreamNonBlocking) {
    CHECK_CUDA(cudaStreamCreateWithFlags(&handle_, flags));
  }
  Stream(const Stream &) = delete;
  ~Stream() { CHECK_CUDA(cudaStreamDestroy(handle_)); }
  operator cudaStream_t() const { return handle_; }

 private:
  cudaStream_t handle_ = nullptr;
};

// A stream-ordered allocator over a private pool, as a host would write it.
class PoolAllocator {
 public:
  PoolAllocator() {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    CHECK_CUDA(cudaMemPoolCreate(&pool_, &properties));
  }
  PoolAllocator(const PoolAllocator &) = delete;
  ~PoolAllocator() {
    CHECK_CUDA(cudaDeviceSynchronize());
    CHECK(live_block_count_ == 0);
    CHECK_CUDA(cudaMemPoolDestroy(pool_));
  }

  cuhash_allocator get_callbacks() { return {allocate_block, release_block, this}; }

 private:
  static void *allocate_block(void *user, int device, size_t bytes, void *stream) {
    if (device == CUHASH_CPU) return malloc(bytes);
    auto *self = (PoolAllocator *)user;
    void *memory = nullptr;
    if (cudaMallocFromPoolAsync(&memory, bytes, self->pool_, (cudaStream_t)stream) != cudaSuccess) {
      return nullptr;
    }
    self->live_block_count_++;
    return memory;
  }

  static void release_block(void *user, int device, void *memory, size_t, void *stream) {
    if (device == CUHASH_CPU) return free(memory);
    ((PoolAllocator *)user)->live_block_count_--;
    CHECK_CUDA(cudaFreeAsync(memory, (cudaStream_t)stream));
  }

  cudaMemPool_t pool_ = nullptr;
  int live_block_count_ = 0;
};

// A context on `stream`, with a table in which key 10 has row 1, 20 has row 2 and 30 has row 3.
struct TableFixture {
  cuhash_context *context = nullptr;
  cuhash_table *table = nullptr;

  explicit TableFixture(cudaStream_t stream, cuhash_allocator allocator = {},
                        int device = CUHASH_CUDA(0)) {
    cuhash_context_options options = {};
    options.size = sizeof options;
    options.stream = stream;
    options.allocator = allocator;
    CHECK_OK(cuhash_context_new(device, &options, &context, &error));
    int32_t keys[] = {10, 20, 30};
    cuhash_array coords = make_host_vector(keys, 3);
    CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
  }
  TableFixture(const TableFixture &) = delete;
  ~TableFixture() {
    cuhash_table_free(table);
    cuhash_context_free(context);
  }

  cuhash_array upload_value(int32_t value) const {
    cuhash_array source = make_host_vector(&value, 1), result = {};
    CHECK_OK(cuhash_copy(context, &source, &result, &error));
    return result;
  }
  cuhash_array query_keys(const cuhash_array &keys) const {
    cuhash_array rows = {};
    CHECK_OK(cuhash_query(table, &keys, 1, &rows, &error));
    return rows;
  }
  cuhash_array query_key(int32_t key) const { return query_keys(make_host_vector(&key, 1)); }
  bool has_value(const cuhash_array &array, int32_t expected) const {
    return array_equals(context, &array, &expected, 1);
  }
};

inline void release_arrays(std::initializer_list<cuhash_array *> arrays) {
  for (cuhash_array *array : arrays) cuhash_release(array);
}

// Captures what `body` queues on `stream`, and launches that graph twice. Nothing in `body` may
// invalidate the capture.
template <class Body>
void capture_and_replay(cudaStream_t stream, Body body) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  body();
  CHECK_CUDA(cudaStreamEndCapture(stream, &graph));
  CHECK_CUDA(cudaGraphInstantiate(&executable, graph, 0));
  CHECK_CUDA(cudaGraphLaunch(executable, stream));
  CHECK_CUDA(cudaGraphLaunch(executable, stream));
  CHECK_CUDA(cudaStreamSynchronize(stream));
  CHECK_CUDA(cudaGraphExecDestroy(executable));
  CHECK_CUDA(cudaGraphDestroy(graph));
}

struct TestCase {
  const char *name;
  void (*run)();
};
#define TEST_CASE(function) \
  TestCase { #function, function }

// Runs the case that the program's argument names, or all of them. Returns the exit status.
inline int run_test_cases(int argc, char **argv, std::initializer_list<TestCase> cases) {
  if (cuhash_gpu_count() == 0) return EXIT_SKIPPED;
  int run_count = 0;
  for (const TestCase &test : cases) {
    if (argc > 1 && strcmp(argv[1], test.name) != 0) continue;
    (void)fprintf(stderr, "%s\n", test.name);
    test.run();
    run_count++;
  }
  return run_count > 0 ? 0 : 1;
}
