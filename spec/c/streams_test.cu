// A host's own streams, graphs, current device and kernels.
#include <dlpack/dlpack.h>

#include "cuhash_device.h"
#include "gpu_fixture.cuh"

namespace {

// A table of two keys, on a stream that is set after the context is created.
struct StreamFixture {
  Stream stream;
  cuhash_context *context = create_context(CUHASH_CUDA(0));
  cuhash_table *table = nullptr;

  StreamFixture(int32_t first, int32_t second) {
    int32_t keys[] = {first, second};
    cuhash_array coords = make_host_vector(keys, 2);
    CHECK_OK(cuhash_set_stream(context, stream, &error));
    CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
  }
  StreamFixture(const StreamFixture &) = delete;
  ~StreamFixture() {
    cuhash_table_free(table);
    CHECK(cuhash_memory_used(context) == 0);
    cuhash_context_free(context);
  }

  // Allocates `array` if it is zeroed.
  void upload_value(int32_t value, cuhash_array *array) const {
    cuhash_array source = make_host_vector(&value, 1);
    CHECK_OK(cuhash_copy(context, &source, array, &error));
  }
  cuhash_array query_key(int32_t key) const {
    cuhash_array source = make_host_vector(&key, 1), row = {};
    CHECK_OK(cuhash_query(table, &source, 1, &row, &error));
    return row;
  }
  bool has_value(const cuhash_array &array, int32_t value) const {
    return array_equals(context, &array, &value, 1);
  }
};

void test_tables_on_two_streams_are_independent() {
  StreamFixture a(1, 2), b(2, 1);
  cuhash_array row_a = a.query_key(1), row_b = b.query_key(1);
  CHECK(b.has_value(row_b, 2) && a.has_value(row_a, 1));
  release_arrays({&row_a, &row_b});
}

void test_new_stream_waits_for_old_stream() {
  StreamFixture gpu(3, 4);
  cuhash_array row = gpu.query_key(4);
  CHECK_OK(cuhash_set_stream(gpu.context, nullptr, &error));
  CHECK(gpu.has_value(row, 2));
  cuhash_release(&row);
}

void test_query_and_neighbors_replay_in_graph() {
  StreamFixture gpu(3, 4);
  cuhash_array key = {}, row = gpu.query_key(0), map = {}, garbage = gpu.query_key(0);
  gpu.upload_value(4, &key);
  CHECK_OK(cuhash_neighbors(gpu.table, &key, nullptr, 1, &map, &error));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_CUDA(cudaStreamBeginCapture(gpu.stream, cudaStreamCaptureModeGlobal));
  CHECK(cuhash_is_capturing(gpu.context));
  CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  cuhash_release(&garbage);  // as Lua's collector might
  CHECK_OK(cuhash_neighbors(gpu.table, &key, nullptr, 1, &map, &error));
  CHECK_CUDA(cudaStreamEndCapture(gpu.stream, &graph));
  CHECK_CUDA(cudaGraphInstantiate(&executable, graph, 0));
  CHECK_CUDA(cudaGraphLaunch(executable, gpu.stream));
  CHECK(gpu.has_value(row, 2));
  gpu.upload_value(3, &key);
  CHECK_CUDA(cudaGraphLaunch(executable, gpu.stream));
  const int32_t expected_map[] = {0, 1, 2};
  CHECK(gpu.has_value(row, 1) && array_equals(gpu.context, &map, expected_map, 3));
  CHECK_CUDA(cudaGraphExecDestroy(executable));
  CHECK_CUDA(cudaGraphDestroy(graph));
  release_arrays({&key, &row, &map});
}

__global__ void find_kernel(cuhash_lookup view, int32_t key, int32_t *row) {
  *row = cuhash_lookup_find(&view, &key, 1);
}

void test_host_kernel_finds_keys() {
  StreamFixture gpu(30, 40);
  cuhash_lookup view;
  CHECK_STATUS(CUHASH_INVALID, "version", cuhash_table_lookup(gpu.table, "0.0.0", &view, &error));
  CHECK_OK(cuhash_table_lookup(gpu.table, CUHASH_VERSION, &view, &error));
  cuhash_array row = gpu.query_key(0);
  launch_single_thread(gpu.stream, find_kernel, view, 40, (int32_t *)row.data);
  CHECK(gpu.has_value(row, 1));
  launch_single_thread(gpu.stream, find_kernel, view, 41, (int32_t *)row.data);
  CHECK(gpu.has_value(row, -1));
  cuhash_release(&row);
}

void test_tensor_is_ready_on_consumer_stream() {
  StreamFixture producer(3, 4), consumer(0, 0);
  cuhash_array row = producer.query_key(4), imported = {};
  DLManagedTensor *tensor = nullptr;
  CHECK_OK(cuhash_to_dlpack(&row, (intptr_t)(cudaStream_t)consumer.stream, &tensor, &error));
  CHECK(tensor->dl_tensor.device.device_type == kDLCUDA && tensor->dl_tensor.data == row.data);
  cuhash_release(&row);
  CHECK_OK(cuhash_from_dlpack(consumer.context, tensor, &imported, &error));
  CHECK(consumer.has_value(imported, 2));
  cuhash_release(&imported);
}

void test_current_device_is_unchanged() {
  int last_ordinal = cuhash_gpu_count() - 1, current_ordinal = -1;
  CHECK_CUDA(cudaSetDevice(last_ordinal));
  cuhash_context *context = create_context(CUHASH_CUDA(0));
  int32_t key = 5;
  cuhash_array coords = make_host_vector(&key, 1);
  cuhash_table *table = nullptr;
  CHECK_OK(cuhash_build(context, &coords, false, &table, &error));
  cuhash_table_free(table);
  cuhash_context_free(context);
  CHECK_CUDA(cudaGetDevice(&current_ordinal));
  CHECK(current_ordinal == last_ordinal);
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(
      argc, argv,
      {TEST_CASE(test_tables_on_two_streams_are_independent),
       TEST_CASE(test_new_stream_waits_for_old_stream),
       TEST_CASE(test_query_and_neighbors_replay_in_graph), TEST_CASE(test_host_kernel_finds_keys),
       TEST_CASE(test_tensor_is_ready_on_consumer_stream),
       TEST_CASE(test_current_device_is_unchanged)});
}
