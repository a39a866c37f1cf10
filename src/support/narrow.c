#include "src/support/narrow.h"

#include "kernels/runtime/parallel.h"

enum { BLOCK_LENGTH = 1024, GRAIN_SIZE = 1 << 18 };

typedef uint16_t __attribute__((aligned(1))) unaligned_u16;
typedef uint32_t __attribute__((aligned(1))) unaligned_u32;

ch_narrowing ch_choose_narrowing(ch_call *call, const cuhash_array *values, int32_t *minima,
                                 int32_t *maxima) {
  ch_narrowing narrowing = {1, ch_get_row_width(values), minima};
  if (!ch_is_ok(call)) return narrowing;
  memset(minima, 0, (size_t)narrowing.column_count * sizeof *minima);
  if (!cuhash_elements(values)) return narrowing;
  const cuhash_storage *scratch_mark = call->scratch;
  cuhash_context *context = values->device == CUHASH_CPU ? call->context->host : call->context;
  cuhash_number *bounds =
      ch_allocate_host_scratch(call, 2 * narrowing.column_count, sizeof *bounds);
  if (ch_run_step(call, cuhash_bounds(context, values, bounds, bounds + narrowing.column_count,
                                      call->error))) {
    for (int64_t column = 0; column < narrowing.column_count; column++) {
      minima[column] = (int32_t)bounds[column].integer;
      if (maxima) maxima[column] = (int32_t)bounds[narrowing.column_count + column].integer;
      int64_t extent = bounds[narrowing.column_count + column].integer - bounds[column].integer;
      narrowing.width = (int)ch_max(narrowing.width, ch_get_narrow_width((uint64_t)extent));
    }
  }
  ch_rewind_scratch(call, scratch_mark);
  return narrowing;
}

// A block holds several short rows, with `minima` repeated, so that the loops vectorize.
typedef struct offset_job {
  void *destination;
  const void *source;
  const uint32_t *minima;
  int64_t block_length, element_count;  // in int32 values
  int width;
  bool is_widening;
} offset_job;

#define OFFSET_BLOCK(output_type, input_type, sign)                                    \
  do {                                                                                 \
    typedef output_type output_element;                                                \
    typedef input_type input_element;                                                  \
    output_element *restrict destination = (output_element *)job->destination + first; \
    const input_element *restrict source = (const input_element *)job->source + first; \
    for (int64_t i = 0; i < element_count; i++)                                        \
      destination[i] = (output_element)(source[i] sign minima[i]);                     \
  } while (0)

static void narrow_block(const offset_job *job, int64_t first, int64_t element_count) {
  const uint32_t *restrict minima = job->minima;
  if (job->width == 1) OFFSET_BLOCK(uint8_t, uint32_t, -);
  if (job->width == 2) OFFSET_BLOCK(unaligned_u16, uint32_t, -);
  if (job->width == 4) OFFSET_BLOCK(unaligned_u32, uint32_t, -);
}

static void widen_block(const offset_job *job, int64_t first, int64_t element_count) {
  const uint32_t *restrict minima = job->minima;
  if (job->width == 1) OFFSET_BLOCK(uint32_t, uint8_t, +);
  if (job->width == 2) OFFSET_BLOCK(uint32_t, unaligned_u16, +);
  if (job->width == 4) OFFSET_BLOCK(uint32_t, unaligned_u32, +);
}

static void convert_blocks(const void *argument, int64_t begin, int64_t end, int) {
  const offset_job *job = argument;
  for (int64_t first = begin * job->block_length; first < end * job->block_length;
       first += job->block_length) {
    (job->is_widening ? widen_block : narrow_block)(
        job, first, ch_min(job->block_length, job->element_count - first));
  }
}

static void convert_rows(ch_call *call, offset_job job, int64_t row_count, ch_narrowing narrowing) {
  job.element_count = row_count * narrowing.column_count;
  if (!ch_is_ok(call) || !job.element_count) return;
  uint32_t repeated[BLOCK_LENGTH] = {};
  job.width = narrowing.width;
  job.minima = repeated;
  job.block_length = BLOCK_LENGTH;
  if (narrowing.minima && narrowing.column_count > BLOCK_LENGTH) {
    job.minima = (const uint32_t *)narrowing.minima;
    job.block_length = narrowing.column_count;
  } else if (narrowing.minima) {
    job.block_length =
        ch_min(BLOCK_LENGTH / narrowing.column_count, row_count) * narrowing.column_count;
    for (int64_t i = 0; i < job.block_length; i += narrowing.column_count) {
      memcpy(repeated + i, narrowing.minima, (size_t)narrowing.column_count * sizeof *repeated);
    }
  }
  ch_parallel_for(call, ch_choose_thread_count(call, job.element_count, GRAIN_SIZE),
                  ch_ceil_div(job.element_count, job.block_length),
                  ch_ceil_div(GRAIN_SIZE, job.block_length), convert_blocks, &job);
}

void ch_narrow_values(ch_call *call, void *destination, const int32_t *source, int64_t row_count,
                      ch_narrowing narrowing) {
  convert_rows(call, (offset_job){.destination = destination, .source = source}, row_count,
               narrowing);
}

void ch_widen_values(ch_call *call, int32_t *destination, const void *source, int64_t row_count,
                     ch_narrowing narrowing) {
  convert_rows(call,
               (offset_job){.destination = destination, .source = source, .is_widening = true},
               row_count, narrowing);
}
