// After a kernel fault every CUDA call of the process fails, so this test is a separate program.
#include "gpu_fixture.cuh"

namespace {

__global__ void trap_kernel() { __trap(); }

// Like any allocator over CUDA, it returns NULL after the fault.
void *allocate_block(void *, int device, size_t bytes, void *) {
  if (device == CUHASH_CPU) return malloc(bytes);
  void *memory = nullptr;
  return cudaMalloc(&memory, bytes) == cudaSuccess ? memory : nullptr;
}

// Device memory is not freed, because cudaFree fails after the fault.
void release_block(void *, int device, void *memory, size_t, void *) {
  if (device == CUHASH_CPU) free(memory);
}

void test_calls_report_kernel_fault() {
  TableFixture pool_gpu(nullptr), allocator_gpu(nullptr, {allocate_block, release_block, nullptr});
  launch_single_thread(nullptr, trap_kernel);
  cudaError_t fault = cudaDeviceSynchronize();
  CHECK(fault != cudaSuccess);
  const char *text = cudaGetErrorString(fault);
  for (const TableFixture *gpu : {&pool_gpu, &allocator_gpu}) {
    cuhash_array array = {nullptr, CUHASH_U8, CUHASH_CUDA(0), 1, {256 << 20}, nullptr};
    int32_t key = 10, row = 0;
    CHECK_STATUS(CUHASH_DEVICE_FAULT, text, cuhash_allocate(gpu->context, &array, &error));
    CHECK_STATUS(CUHASH_DEVICE_FAULT, text, cuhash_find(gpu->table, &key, 1, &row, &error));
    CHECK_STATUS(CUHASH_DEVICE_FAULT, text, cuhash_sync(gpu->context, &error));
  }
  cuhash_context *context = nullptr;
  CHECK_STATUS(CUHASH_DEVICE_FAULT, text,
               cuhash_context_new(CUHASH_CUDA(0), nullptr, &context, &error));
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(argc, argv, {TEST_CASE(test_calls_report_kernel_fault)});
}
