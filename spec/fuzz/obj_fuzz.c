#include "meshes.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_format("obj", bytes, size);
  fuzz_mesh("obj", bytes, size);
  return 0;
}
