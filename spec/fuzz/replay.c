// Runs a fuzz target on the files named, in a build without libFuzzer. Each must be valid.
#include "fuzz.h"

int main(int count, char **paths) {
  static uint8_t bytes[1 << 20];
  CHECK(count > 1);
  for (int i = 1; i < count; i++) {
    FILE *file = fopen(paths[i], "rb");
    CHECK(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    CHECK(feof(file) && fclose(file) == 0);
    fuzz_accepted_count = 0;
    LLVMFuzzerTestOneInput(bytes, size);
    if (!fuzz_accepted_count) (void)fprintf(stderr, "%s was rejected\n", paths[i]);
    CHECK(fuzz_accepted_count > 0);
    CHECK(cuhash_memory_used(get_fuzz_context()) == 0);
  }
  return 0;
}
