#include "formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_format("pcd", bytes, size);
  return 0;
}
