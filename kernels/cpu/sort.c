// A stable radix sort, least significant digit first.
#include "kernels/cpu/sort.h"

#include "kernels/cpu/cpu.h"
#include "kernels/runtime/portable.h"

static constexpr int DIGIT_BITS = 11;
static constexpr int RADIX = 1 << DIGIT_BITS;
static constexpr int MAX_PASS_COUNT = 3;
static constexpr int64_t PAIRS_PER_THREAD = 65536;

typedef uint32_t histogram[RADIX];

typedef struct sort_pass {
  ch_sort_arrays input, output;
  uint32_t key_mask;
  int index;
  int64_t count, chunk_size;
  histogram *histograms;  // one per chunk: the count of each digit, and then its output offset
} sort_pass;

static uint32_t make_key_mask(int key_bit_count) { return (uint32_t)((1ULL << key_bit_count) - 1); }

static uint32_t get_digit(uint32_t key, int pass_index) {
  return key >> pass_index * DIGIT_BITS & (RADIX - 1);
}

// Turns counts into offsets, ordered by digit and then by chunk. Returns false if all `count` keys
// have the same digit, so that the pass can be skipped.
static bool scan_histograms(histogram *histograms, int64_t chunk_count, int64_t count) {
  uint32_t offset = 0;
  for (int digit = 0; digit < RADIX; digit++) {
    uint32_t first_offset = offset;
    for (int64_t chunk = 0; chunk < chunk_count; chunk++) {
      uint32_t digit_count = histograms[chunk][digit];
      histograms[chunk][digit] = offset;
      offset += digit_count;
    }
    if (offset - first_offset == count) return false;
  }
  return true;
}

static void scatter_chunks(const void *argument, int64_t begin, int64_t end, int) {
  const sort_pass pass = *(const sort_pass *)argument;
  for (int64_t chunk = begin; chunk < end; chunk++) {
    uint32_t *offsets = pass.histograms[chunk];
    int64_t chunk_end = ch_min((chunk + 1) * pass.chunk_size, pass.count);
    for (int64_t i = chunk * pass.chunk_size; i < chunk_end; i++) {
      uint32_t key = pass.input.keys[i];
      uint32_t offset = offsets[get_digit(key & pass.key_mask, pass.index)]++;
      pass.output.keys[offset] = key;
      if (pass.input.values) pass.output.values[offset] = pass.input.values[i];
    }
  }
}

static void count_digits(const void *argument, int64_t begin, int64_t end, int) {
  const sort_pass pass = *(const sort_pass *)argument;
  for (int64_t chunk = begin; chunk < end; chunk++) {
    uint32_t *counts = memset(pass.histograms[chunk], 0, sizeof(histogram));
    int64_t chunk_end = ch_min((chunk + 1) * pass.chunk_size, pass.count);
    for (int64_t i = chunk * pass.chunk_size; i < chunk_end; i++) {
      counts[get_digit(pass.input.keys[i] & pass.key_mask, pass.index)]++;
    }
  }
}

static void swap_arrays(sort_pass *pass) {
  ch_sort_arrays input = pass->input;
  pass->input = pass->output;
  pass->output = input;
}

// A single chunk's histograms do not depend on the order of the keys, so one read counts all
// passes.
ch_sort_arrays ch_sort_pairs_serially(ch_sort_arrays input, ch_sort_arrays temporary, int64_t count,
                                      int key_bit_count) {
  sort_pass pass = {input, temporary, make_key_mask(key_bit_count), 0, count, count};
  histogram histograms[MAX_PASS_COUNT] = {};
  for (int64_t i = 0; i < count; i++) {
    uint32_t key = input.keys[i] & pass.key_mask;
    for (int index = 0; index < MAX_PASS_COUNT; index++) histograms[index][get_digit(key, index)]++;
  }
  for (; pass.index * DIGIT_BITS < key_bit_count; pass.index++) {
    pass.histograms = histograms + pass.index;
    if (!scan_histograms(pass.histograms, 1, count)) continue;
    scatter_chunks(&pass, 0, 1, 0);
    swap_arrays(&pass);
  }
  return pass.input;  // NOLINT(clang-analyzer-core.StackAddressEscape): it holds no histogram
}

void ch_cpu_sort_pairs(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                       int key_bit_count) {
  int thread_count = ch_choose_thread_count(call, count, PAIRS_PER_THREAD);
  sort_pass pass = {.input = input,
                    .output = output,
                    .key_mask = make_key_mask(key_bit_count),
                    .count = count,
                    .chunk_size = ch_ceil_div(count, thread_count),
                    .histograms = ch_allocate_scratch(call, thread_count, sizeof(histogram))};
  for (; ch_is_ok(call) && pass.index * DIGIT_BITS < key_bit_count; pass.index++) {
    ch_parallel_for(call, thread_count, thread_count, 1, count_digits, &pass);
    if (!scan_histograms(pass.histograms, thread_count, count)) continue;
    ch_parallel_for(call, thread_count, thread_count, 1, scatter_chunks, &pass);
    swap_arrays(&pass);
  }
  if (pass.input.keys == output.keys) return;
  size_t bytes = (size_t)count * sizeof(uint32_t);
  ch_copy_bytes(call, output.keys, input.keys, bytes, CH_ON_DEVICE);
  if (input.values) ch_copy_bytes(call, output.values, input.values, bytes, CH_ON_DEVICE);
}
