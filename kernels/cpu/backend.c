// The CPU's back end, for the widest instruction set that the processor and CUHASH_VECTORS allow.
#include <stdlib.h>

#include "kernels/cpu/cpu.h"
#include "kernels/runtime/run.h"

static const cuhash_label target_names[] = {{"baseline"}, {"avx2"}, {"avx512"}};

static cuhash_label get_hardware(const cuhash_context *context) {
  return target_names[context->backend->target];
}

static ch_target detect_target() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4") && __builtin_cpu_supports("avx512vpopcntdq"))
    return CH_TARGET_AVX512;
  if (__builtin_cpu_supports("x86-64-v3")) return CH_TARGET_AVX2;
#endif
  return CH_TARGET_BASELINE;
}

#define BACKEND(target_value)                   \
  {.target = (target_value),                    \
   .open = ch_cpu_open,                         \
   .close = ch_cpu_close,                       \
   .get_hardware = get_hardware,                \
   .allocate = ch_cpu_allocate,                 \
   .release = ch_cpu_release,                   \
   .get_cached_bytes = ch_cpu_get_cached_bytes, \
   .trim = ch_cpu_trim,                         \
   .copy = ch_cpu_copy,                         \
   .fill = ch_cpu_fill,                         \
   .items_per_block = CH_LANE_COUNT,            \
   .exclusive_sum = ch_cpu_exclusive_sum,       \
   .sort_pairs = ch_cpu_sort_pairs}

const ch_backend *ch_get_cpu_backend() {
  static const ch_backend backends[] = {BACKEND(CH_TARGET_BASELINE), BACKEND(CH_TARGET_AVX2),
                                        BACKEND(CH_TARGET_AVX512)};
  const char *limit = getenv("CUHASH_VECTORS");
  ch_target widest = detect_target(), target = CH_TARGET_BASELINE;
  while (target < widest && !(limit && strcmp(limit, target_names[target].text) == 0)) target++;
  return backends + target;
}
