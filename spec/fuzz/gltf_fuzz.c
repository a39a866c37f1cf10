#include "meshes.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_format("gltf", bytes, size);
  fuzz_mesh("gltf", bytes, size);
  return 0;
}
