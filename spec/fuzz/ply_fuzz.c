#include "meshes.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_format("ply", bytes, size);
  fuzz_mesh("ply", bytes, size);
  return 0;
}
