// Machines with several GPUs. It is a separate program, so that GPU 0 starts without a context.
#include <cuda.h>
#include <lua.hpp>

#include "cuhash_lua.h"
#include "gpu_fixture.cuh"

namespace {

bool has_primary_context(int ordinal) {
  void *function = nullptr;
#if CUDART_VERSION >= 12050
  CHECK_CUDA(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState", &function, 12000,
                                              cudaEnableDefault));
#else
  CHECK_CUDA(cudaGetDriverEntryPoint("cuDevicePrimaryCtxGetState", &function, cudaEnableDefault));
#endif
  unsigned flags = 0;
  int is_active = 0;
  auto get_state = (decltype(&cuDevicePrimaryCtxGetState))function;
  CHECK(get_state(ordinal, &flags, &is_active) == CUDA_SUCCESS);
  return is_active;
}

void use_second_gpu(cudaStream_t stream) {
  TableFixture gpu(stream, {}, CUHASH_CUDA(1));
  cuhash_array row = gpu.query_key(20);
  CHECK(gpu.has_value(row, 2) && !cuhash_is_capturing(gpu.context));
  cuhash_release(&row);
  cuhash_trim(gpu.context);
  CHECK(cuhash_memory_usage(gpu.context).used > 0 && has_primary_context(1));
}

void test_second_gpu_creates_no_context_on_first() {
  use_second_gpu(nullptr);
  use_second_gpu(cudaStreamPerThread);
  int current_ordinal = -1;
  CHECK_CUDA(cudaGetDevice(&current_ordinal));
  CHECK(current_ordinal == 0 && !has_primary_context(0));
}

#ifdef CUDA_EMULATOR
void test_unsupported_gpu_is_skipped() {
  CHECK(setenv("CUHASH_EMULATE_UNSUPPORTED_GPU", "1", 1) == 0);
  int device = -1;
  cuhash_context *context = nullptr;
  CHECK(cuhash_gpu_count() == 1);
  CHECK(cuhash_gpu_device(0) == CUHASH_CUDA(1) && cuhash_gpu_device(1) == CUHASH_CPU);
  CHECK(cuhash_device_parse("cuda", &device) && device == CUHASH_CUDA(1));
  CHECK_STATUS(CUHASH_NO_DEVICE, "cuda:0",
               cuhash_context_new(CUHASH_CUDA(0), nullptr, &context, &error));
  use_second_gpu(nullptr);

  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  luaL_requiref(L, "cuhash", luaopen_cuhash, 1);
  CHECK(luaL_dostring(L, R"(
    assert(table.concat(cuhash.devices(), " ") == "cuda:1 cpu")
    assert(os.getenv "CUHASH_DEVICE" or cuhash.device() == "cuda:1")
    cuhash.device "cpu"
    cuhash.stream(nil)
    assert(cuhash.device "cuda" == "cuda:1"))") == LUA_OK);
  lua_close(L);
  CHECK(unsetenv("CUHASH_EMULATE_UNSUPPORTED_GPU") == 0);
}
#endif

}  // namespace

int main(int argc, char **argv) {
  if (cuhash_gpu_count() < 2) return EXIT_SKIPPED;
  return run_test_cases(argc, argv,
                        {
                            TEST_CASE(test_second_gpu_creates_no_context_on_first),
#ifdef CUDA_EMULATOR
                            TEST_CASE(test_unsupported_gpu_is_skipped),
#endif
                        });
}
