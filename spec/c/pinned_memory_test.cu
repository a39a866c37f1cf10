// Operands in pinned and managed memory, which CUDA reads only when the stream reaches the copy.
#include <dlpack/dlpack.h>

#include "gpu_fixture.cuh"

namespace {

void overwrite_key(void *key) { *(int32_t *)key = 30; }

// Queries `keys`, which holds 20, behind a stalled stream, and releases it at once.
void check_query_survives_release(cuhash_array keys) {
  Stream stream;
  TableFixture gpu(stream);
  cuhash_array warmup_row = gpu.query_key(10);  // loading a kernel may wait for the device
  stall_stream(stream);
  cuhash_array row = gpu.query_keys(keys);
  cuhash_release(&keys);
  CHECK(gpu.has_value(row, 2));
  release_arrays({&row, &warmup_row});
}

void check_borrowed_key(int32_t *key) {
  cuhash_context *cpu = create_context(CUHASH_CPU);
  *key = 20;
  cuhash_array keys = make_host_vector(key, 1);
  CHECK_OK(cuhash_borrow(cpu, &keys, overwrite_key, key, &error));
  check_query_survives_release(keys);
  CHECK(*key == 30);
  cuhash_context_free(cpu);
}

int32_t *allocate_pinned_key() {
  void *memory = nullptr;
  CHECK_CUDA(cudaHostAlloc(&memory, sizeof(int32_t), cudaHostAllocDefault));
  return (int32_t *)memory;
}

void test_borrowed_pinned_operand() {
  int32_t *key = allocate_pinned_key();
  check_borrowed_key(key);
  CHECK_CUDA(cudaFreeHost(key));
}

void test_borrowed_managed_operand() {
  void *key = nullptr;
  CHECK_CUDA(cudaMallocManaged(&key, sizeof(int32_t)));
  check_borrowed_key((int32_t *)key);
  CHECK_CUDA(cudaFree(key));
}

void test_pinned_dlpack_operand() {
  cuhash_context *cpu = create_context(CUHASH_CPU);
  int32_t *key = allocate_pinned_key();
  *key = 20;
  int64_t length = 1;
  DLManagedTensor tensor = {{key, {kDLCUDAHost, 0}, 1, {kDLInt, 32, 1}, &length, nullptr, 0},
                            key,
                            [](DLManagedTensor *self) { overwrite_key(self->manager_ctx); }};
  cuhash_array keys = {};
  CHECK_OK(cuhash_from_dlpack(cpu, &tensor, &keys, &error));
  check_query_survives_release(keys);
  CHECK_CUDA(cudaFreeHost(key));
  cuhash_context_free(cpu);
}

// The allocator has one pinned block, which serves the only request of that size.
void test_operand_from_pinned_allocator() {
  int32_t *key = allocate_pinned_key();
  cuhash_context_options options = {};
  options.size = sizeof options;
  options.allocator = {[](void *block, int, size_t bytes, void *) {
                         return bytes == sizeof(int32_t) ? block : malloc(bytes);
                       },
                       [](void *block, int, void *memory, size_t, void *) {
                         memory == block ? overwrite_key(block) : free(memory);
                       },
                       key};
  cuhash_context *cpu = nullptr;
  CHECK_OK(cuhash_context_new(CUHASH_CPU, &options, &cpu, &error));
  cuhash_array keys = make_host_vector(nullptr, 1);
  CHECK_OK(cuhash_allocate(cpu, &keys, &error));
  CHECK(keys.data == key);
  *key = 20;
  check_query_survives_release(keys);
  cuhash_context_free(cpu);
  CHECK_CUDA(cudaFreeHost(key));
}

void test_pinned_view_is_read_in_stream_order() {
  Stream stream;
  TableFixture gpu(stream);
  int32_t *key = allocate_pinned_key();
  *key = 10;
  cuhash_array source = gpu.upload_value(20);
  stall_stream(stream);
  CHECK_CUDA(cudaMemcpyAsync(key, source.data, sizeof *key, cudaMemcpyDeviceToHost, stream));
  cuhash_array row = gpu.query_keys(make_host_vector(key, 1));
  CHECK(gpu.has_value(row, 2));
  release_arrays({&source, &row});
  CHECK_CUDA(cudaFreeHost(key));
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(
      argc, argv,
      {TEST_CASE(test_borrowed_pinned_operand), TEST_CASE(test_borrowed_managed_operand),
       TEST_CASE(test_pinned_dlpack_operand), TEST_CASE(test_operand_from_pinned_allocator),
       TEST_CASE(test_pinned_view_is_read_in_stream_order)});
}
