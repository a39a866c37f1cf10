#include "formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  fuzz_format("las", bytes, size);
  return 0;
}
