// Sizes a table from a back end's cardinality estimate.
#include "kernels/table/jobs.h"

// At half load, a probe runs this far past the last home in one region of 10^12.
enum { OVERFLOW_SLOTS = 24, SLOTS_PER_LINE = 4 };

// With 4 bytes for its row, a key of a surface then takes less than 9.
constexpr double slot_bytes_per_key = 4.8;
constexpr double min_slots_per_brick = 1.55;

void ch_size_regions(ch_build_job *job, uint32_t region_count, double brick_count,
                     double key_count) {
  double home_count = brick_count * job->slots_per_brick;
  double slot_budget = key_count * slot_bytes_per_key / sizeof(ch_slot) - OVERFLOW_SLOTS;
  if (job->allow_high_load && slot_budget < home_count && slot_budget > brick_count)
    home_count = fmax(slot_budget, brick_count * min_slots_per_brick);
  // Small regions have the largest relative variance, so they get a margin of 4 standard
  // deviations.
  home_count =
      fmax(home_count, (brick_count + 4 * sqrt(brick_count) + 2) * job->slots_per_brick * 0.6);
  int64_t slot_count =
      ch_ceil_div((int64_t)home_count + OVERFLOW_SLOTS, SLOTS_PER_LINE) * SLOTS_PER_LINE;
  // Slot indices are 32-bit. This leaves about two slots for each of the most rows that a table
  // has.
  slot_count = ch_min(slot_count, UINT32_MAX / region_count / SLOTS_PER_LINE * SLOTS_PER_LINE);
  job->layout.region_count = region_count;
  job->layout.slots_per_region = (uint32_t)slot_count;
  job->layout.home_count = (uint32_t)slot_count - OVERFLOW_SLOTS;
}

bool ch_allocate_layout(ch_call *call, ch_build_job *job, double row_list_size) {
  if (!job->row_capacity)
    job->row_capacity = ch_min(job->count, (int64_t)(row_list_size * 1.25) + 4096);
  job->slots = ch_create_storage(call, call->context,
                                 (int64_t)job->layout.region_count * job->layout.slots_per_region,
                                 sizeof(ch_slot));
  job->rows = ch_create_storage(call, call->context, job->row_capacity, sizeof(uint32_t));
  if (!ch_is_ok(call)) return false;
  job->layout.slots = job->slots->data;
  job->layout.rows = job->rows->data;
  return true;
}
