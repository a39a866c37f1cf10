#include "kernels/cpu/cpu.h"

void ch_cpu_exclusive_sum(ch_call *, int64_t *values, int64_t count) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t value = values[i];
    values[i] = total;
    total += value;
  }
}
