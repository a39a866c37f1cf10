// The lifetime of a DLPack consumer's stream, and of the memory that its work reads.
#include <dlpack/dlpack.h>

#include "gpu_fixture.cuh"

namespace {

// Exports a row of 2 to `consumer`, which queues a delayed copy of it into `copy`.
DLManagedTensor *export_and_consume(const TableFixture &gpu, cudaStream_t consumer,
                                    const cuhash_array &copy) {
  cuhash_array row = gpu.query_key(20);
  DLManagedTensor *tensor = nullptr;
  CHECK_OK(cuhash_to_dlpack(&row, (intptr_t)consumer, &tensor, &error));
  cuhash_release(&row);
  copy_after_delay(consumer, copy.data, tensor->dl_tensor.data);
  return tensor;
}

// Overwrites the blocks that were freed last, and then checks what the consumer has read.
void check_copy_after_reuse(const TableFixture &gpu, cuhash_array *copy) {
  cuhash_array first = gpu.upload_value(-1), second = gpu.upload_value(-1);
  CHECK_OK(cuhash_sync(gpu.context, &error));
  CHECK_CUDA(cudaDeviceSynchronize());
  CHECK(gpu.has_value(*copy, 2));
  release_arrays({&first, &second, copy});
}

void test_consumer_stream_is_destroyed_before_deletion() {
  Stream stream;
  TableFixture gpu(stream);
  cuhash_array copy = gpu.upload_value(0);
  DLManagedTensor *tensor = export_and_consume(gpu, Stream(), copy);
  tensor->deleter(tensor);
  check_copy_after_reuse(gpu, &copy);
}

void test_context_leaves_consumer_stream_before_deletion() {
  Stream old_stream, stream;
  TableFixture gpu(old_stream);
  cuhash_array copy = gpu.upload_value(0), row = gpu.query_key(20);
  DLManagedTensor *tensor = nullptr;
  CHECK_OK(cuhash_to_dlpack(&row, (intptr_t)(cudaStream_t)old_stream, &tensor, &error));
  cuhash_release(&row);
  CHECK_OK(cuhash_set_stream(gpu.context, stream, &error));
  copy_after_delay(old_stream, copy.data, tensor->dl_tensor.data);
  tensor->deleter(tensor);
  check_copy_after_reuse(gpu, &copy);
}

void test_consumer_shares_default_stream() {
  TableFixture gpu(nullptr);
  cuhash_array copy = gpu.upload_value(0);
  DLManagedTensor *tensor = export_and_consume(gpu, cudaStreamLegacy, copy);
  tensor->deleter(tensor);
  check_copy_after_reuse(gpu, &copy);
}

void test_tensor_is_deleted_during_capture() {
  Stream stream, consumer;
  TableFixture gpu(stream);
  for (cudaStream_t captured_stream : {(cudaStream_t)stream, (cudaStream_t)consumer}) {
    cuhash_array copy = gpu.upload_value(0);
    DLManagedTensor *tensor = export_and_consume(gpu, consumer, copy);
    capture_and_replay(captured_stream, [&] {
      tensor->deleter(tensor);
      launch_single_thread(captured_stream, delayed_copy_kernel, 0, nullptr, nullptr);
    });
    check_copy_after_reuse(gpu, &copy);
  }
}

void test_tensor_is_exported_to_captured_stream() {
  Stream stream, consumer;
  TableFixture gpu(stream);
  cuhash_array key = gpu.upload_value(20), row = gpu.query_key(0), copy = gpu.upload_value(0);
  stall_stream(stream);
  CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  DLManagedTensor *tensor = nullptr;
  capture_and_replay(consumer, [&] {
    CHECK_OK(cuhash_to_dlpack(&row, (intptr_t)(cudaStream_t)consumer, &tensor, &error));
    CHECK_CUDA(cudaMemcpyAsync(copy.data, tensor->dl_tensor.data, sizeof(int32_t),
                               cudaMemcpyDeviceToDevice, consumer));
  });
  tensor->deleter(tensor);
  CHECK(gpu.has_value(copy, 2));
  release_arrays({&key, &row, &copy});
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(argc, argv,
                        {TEST_CASE(test_consumer_stream_is_destroyed_before_deletion),
                         TEST_CASE(test_context_leaves_consumer_stream_before_deletion),
                         TEST_CASE(test_consumer_shares_default_stream),
                         TEST_CASE(test_tensor_is_deleted_during_capture),
                         TEST_CASE(test_tensor_is_exported_to_captured_stream)});
}
