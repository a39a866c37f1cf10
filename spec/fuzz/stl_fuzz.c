#include "meshes.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_format("stl", bytes, size);
  fuzz_mesh("stl", bytes, size);
  return 0;
}
