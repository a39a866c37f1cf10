// GPU insertion and erasure, with a thread per key and a kernel per phase.
//
// The thread that sets a brick's dirty bit owns the brick for the batch, and keeps its previous
// mask and base. Insertion copies a run and never overwrites it, so restoring those undoes a batch
// that does not fit.
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/readback.cuh"
#include "kernels/table/rehash.h"

namespace ch {
namespace {

using Word = unsigned long long;

constexpr uint32_t kThreads = 256;
constexpr Word kDirty = 1ULL << 63;  // in a brick's word, which has `base` above `mask`

using BlockScan = cub::BlockScan<uint32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

// What a key carries between phases.
struct __attribute__((aligned(16))) Claim {
  Word previous;  // the brick before the batch; dirty unless this key owns the brick
  int64_t cell;   // the slot's index above the five bits of the cell, or -1 for no further work
};
static_assert(sizeof(Claim) == CH_ERASE_WORKSPACE_BYTES);

struct InsertCounters {
  Word row_list_size;
  uint32_t key_count, brick_count, claimed_slot_count, status;
};

struct EraseCounters {
  uint32_t key_count, brick_count;
};

CH_INLINE int64_t get_key_index() { return (int64_t)blockIdx.x * kThreads + threadIdx.x; }
CH_INLINE Word *get_word(ch_brick *brick) { return (Word *)brick; }
CH_INLINE Word load_word(const void *address) { return *(const volatile Word *)address; }
CH_INLINE bool is_owner(Claim claim) { return !(claim.previous & kDirty); }

CH_INLINE ch_brick *get_brick(const ch_view &view, Claim claim) {
  return &view.layout.slots[claim.cell >> CH_CELL_BITS].brick;
}

CH_INLINE int64_t pack_cell(const ch_view &view, const ch_slot *slot, uint64_t code) {
  return (slot - view.layout.slots) << CH_CELL_BITS | ch_get_cell(code);
}

CH_INLINE uint32_t *get_entry(const ch_view &view, Claim claim) {
  return ch_get_cell_entry(view.layout.rows, get_brick(view, claim), ch_get_cell(claim.cell));
}

// Returns false if the key is outside the box.
CH_INLINE bool try_encode(const ch_view &view, const int32_t *coords, int64_t index,
                          uint64_t *code) {
  auto encode = [&](ch_key_format format) {
    *code = ch_encode_key(&view.codec, format, coords + index * format.dims);
    return ch_is_key_in_box(&view.codec, format, coords + index * format.dims);
  };
  return view.codec.dims == 3 && !view.codec.wide ? encode({3, false})
                                                  : encode(ch_get_key_format(&view.codec));
}

// All threads of a block call it.
CH_INLINE void add_block_count(uint32_t *counter, bool condition) {
  uint32_t count = __syncthreads_count(condition);
  if (threadIdx.x == 0 && count) atomicAdd(counter, count);
}

// ---- Insertion

CH_INLINE uint32_t get_new_row(const ch_insert_job &job, int64_t index) {
  return job.given_rows ? ch_unmark_row(job.given_rows[index]) : (uint32_t)(job.first_row + index);
}

CH_INLINE ch_insert_status get_status(const ch_insert_job &job, const InsertCounters &counters) {
  bool is_full =
      job.counts.used_slot_count + counters.claimed_slot_count > job.limits.used_slot_count ||
      job.counts.row_list_size + (int64_t)counters.row_list_size > job.limits.row_list_size;
  return is_full && counters.status != CH_KEY_OUTSIDE_BOX ? CH_LAYOUT_FULL
                                                          : (ch_insert_status)counters.status;
}

CH_INLINE Claim claim_cell(const ch_insert_job &job, int64_t index, InsertCounters *d_counters,
                           bool *is_claimed) {
  uint64_t code = 0;
  bool is_inside = try_encode(job.view, job.coords, index, &code);
  ch_slot *slot = is_inside ? ch_claim_slot(&job.view.layout, code, is_claimed) : nullptr;
  if (!slot) {
    atomicExch(&d_counters->status, (uint32_t)(is_inside ? CH_HASH_CONFLICT : CH_KEY_OUTSIDE_BOX));
    return {kDirty, -1};
  }
  if (job.view.codec.wide) {
    ch_store_wide_key(&job.view, job.counts.position_count + index,
                      job.coords + index * job.view.codec.dims, get_new_row(job, index));
  }
  Word bit = 1ULL << ch_get_cell(code), seen = *is_claimed ? 0 : load_word(&slot->brick);
  int64_t cell = pack_cell(job.view, slot, code);
  if (!(seen & bit)) return {atomicOr(get_word(&slot->brick), kDirty | bit), cell};
  // In a clean brick the cell predates the batch, and only a wide key still needs verifying.
  return {kDirty, seen & kDirty || job.view.codec.wide ? cell : -1};
}

__global__ void __launch_bounds__(kThreads)
    claim_kernel(const __grid_constant__ ch_insert_job job, Claim *d_claims,
                 InsertCounters *d_counters) {
  int64_t index = get_key_index();
  bool is_claimed = false;
  if (index < job.count) {
    bool has_failed = *(volatile uint32_t *)&d_counters->status != CH_INSERTED;
    d_claims[index] =
        has_failed ? Claim{kDirty, -1} : claim_cell(job, index, d_counters, &is_claimed);
  }
  add_block_count(&d_counters->claimed_slot_count, is_claimed);
}

// Each owner moves its brick's values to a new run, with UINT32_MAX for each new cell.
__global__ void __launch_bounds__(kThreads)
    relocate_kernel(const __grid_constant__ ch_insert_job job, const Claim *d_claims,
                    InsertCounters *d_counters) {
  __shared__ BlockScan::TempStorage scan_storage;
  __shared__ Word block_offset;
  int64_t index = get_key_index();
  Claim claim = index < job.count ? d_claims[index] : Claim{kDirty, -1};
  uint32_t mask = is_owner(claim) ? get_brick(job.view, claim)->mask : 0;
  uint32_t old_mask = (uint32_t)claim.previous, source = (uint32_t)(claim.previous >> 32);
  uint32_t capacity = ch_get_run_capacity(ch_popcount(mask)), prefix, total;
  // A block's sums are below 2^16, so one scan computes both.
  BlockScan(scan_storage)
      .ExclusiveSum((uint32_t)ch_popcount(mask & ~old_mask) << 16 | capacity, prefix, total);
  if (threadIdx.x == 0) {
    block_offset = total ? atomicAdd(&d_counters->row_list_size, (Word)(total & 0xffff)) : 0;
    if (total) atomicAdd(&d_counters->key_count, total >> 16);
  }
  add_block_count(&d_counters->brick_count, mask && !old_mask);
  int64_t base = job.counts.row_list_size + (int64_t)block_offset + (prefix & 0xffff);
  if (!mask || base + capacity > job.limits.row_list_size) return;
  get_brick(job.view, claim)->base = capacity ? (uint32_t)base : UINT32_MAX;
  uint32_t *rows = job.view.layout.rows;
  for (; capacity && mask; mask &= mask - 1) {
    bool was_present = old_mask & mask & -mask;
    rows[base++] = !was_present                      ? UINT32_MAX
                   : ch_has_multiple_cells(old_mask) ? rows[source++]
                                                     : source;
  }
}

// The first row wins. No new value is below that of a cell that predates the batch.
CH_INLINE void assign_value(const ch_insert_job &job, Claim claim, int64_t index) {
  if (claim.cell < 0) return;
  atomicMin(get_entry(job.view, claim), job.view.codec.wide
                                            ? (uint32_t)(job.counts.position_count + index)
                                            : get_new_row(job, index));
}

// Wide keys are assigned their positions, and then verified by a second launch.
__global__ void __launch_bounds__(kThreads)
    wide_kernel(const __grid_constant__ ch_insert_job job, const Claim *d_claims,
                InsertCounters *d_counters, bool verifies) {
  int64_t index = get_key_index();
  if (index >= job.count || get_status(job, *d_counters) != CH_INSERTED) return;
  if (!verifies) {
    assign_value(job, d_claims[index], index);
  } else if (!ch_is_wide_key_at(&job.view, job.coords + index * job.view.codec.dims,
                                *get_entry(job.view, d_claims[index]))) {
    atomicExch(&d_counters->status, (uint32_t)CH_HASH_CONFLICT);
  }
}

enum { kStatus, kKeyCount, kBrickCount, kClaimedSlotCount, kRowListSize, kInsertWordCount };

__global__ void __launch_bounds__(kThreads)
    finish_kernel(const __grid_constant__ ch_insert_job job, const Claim *d_claims,
                  const InsertCounters *d_counters, ReadbackChannel channel) {
  int64_t index = get_key_index();
  if (index >= job.count) return;
  InsertCounters counters = *d_counters;
  ch_insert_status status = get_status(job, counters);
  if (index == 0) {
    send_word(channel, kStatus, status);
    send_word(channel, kKeyCount, counters.key_count);
    send_word(channel, kBrickCount, counters.brick_count);
    send_word(channel, kClaimedSlotCount, counters.claimed_slot_count);
    send_word(channel, kRowListSize, (uint32_t)ch_min((int64_t)counters.row_list_size, INT32_MAX));
  }
  Claim claim = d_claims[index];
  if (status != CH_INSERTED) {
    if (is_owner(claim)) *get_word(get_brick(job.view, claim)) = claim.previous;
  } else if (!job.view.codec.wide) {
    assign_value(job, claim, index);
  }
}

// ---- Erasure

CH_INLINE Claim clear_cell(const ch_erase_job &job, int64_t index) {
  uint64_t code = 0;
  if (!ch_is_key_selected(&job, index) || !try_encode(job.view, job.coords, index, &code))
    return {kDirty, -1};
  ch_slot *slot = job.view.layout.slots + ch_get_home_slot(&job.view.layout, code);
  for (; !ch_is_slot_match(slot->key, ch_get_slot_key(code)); slot++) {
    if (!(slot->key & ch_get_collision_flag(code))) return {kDirty, -1};
  }
  Word bit = 1ULL << ch_get_cell(code), seen = load_word(&slot->brick);
  if (!(seen & bit)) return {kDirty, -1};
  // The dirty bit is set before any cell is cleared, so the owner sees the whole previous mask.
  Word previous = seen & kDirty ? seen : atomicOr(get_word(&slot->brick), kDirty);
  atomicAnd(get_word(&slot->brick), ~bit);
  return {previous, pack_cell(job.view, slot, code)};
}

__global__ void __launch_bounds__(kThreads)
    clear_kernel(const __grid_constant__ ch_erase_job job, Claim *d_claims,
                 EraseCounters *d_counters) {
  int64_t index = get_key_index();
  if (index == 0) *d_counters = {};
  if (index < job.count) d_claims[index] = clear_cell(job, index);
}

// Each owner compacts its brick's run in place.
__global__ void __launch_bounds__(kThreads)
    compact_kernel(const __grid_constant__ ch_erase_job job, const Claim *d_claims,
                   EraseCounters *d_counters) {
  __shared__ BlockScan::TempStorage scan_storage;
  int64_t index = get_key_index();
  Claim claim = index < job.count ? d_claims[index] : Claim{kDirty, -1};
  uint32_t erased_count = 0, kept_count = 0, prefix, total;
  if (is_owner(claim)) {
    ch_brick *brick = get_brick(job.view, claim);
    uint32_t old_mask = (uint32_t)claim.previous, base = (uint32_t)(claim.previous >> 32);
    uint32_t *rows = job.view.layout.rows;
    for (uint32_t mask = brick->mask; mask; mask &= mask - 1) {
      uint32_t rank = ch_get_cell_rank(old_mask, (uint32_t)ch_count_trailing_zeros(mask));
      rows[base + kept_count++] = rows[base + rank];
    }
    brick->base = kept_count > 1 ? base : kept_count ? rows[base] : 0;
    erased_count = ch_popcount(old_mask) - kept_count;
  }
  BlockScan(scan_storage).ExclusiveSum(erased_count, prefix, total);
  if (threadIdx.x == 0 && total) atomicAdd(&d_counters->key_count, total);
  add_block_count(&d_counters->brick_count, erased_count && !kept_count);
}

__global__ void send_kernel(const EraseCounters *d_counters, ReadbackChannel channel) {
  send_word(channel, 0, d_counters->key_count);
  send_word(channel, 1, d_counters->brick_count);
}

}  // namespace

CH_DEFINE_KERNEL(ch_insert_into_layout, ch_insert_job *job) {
  bool is_wide = job->view.codec.wide;
  job->reservation.position_count = job->count;
  if (is_wide && job->counts.position_count + job->count > job->limits.position_count) {
    job->status = CH_POSITIONS_FULL;
    return;
  }
  Claim *d_claims = allocate_scratch<Claim>(call, job->count + 2);
  if (!d_claims) return;
  static_assert(sizeof(InsertCounters) <= 2 * sizeof(Claim));
  auto *d_counters = (InsertCounters *)(d_claims + job->count);
  LaunchConfig config = {count_blocks(job->count, kThreads), kThreads};
  Readback readback(call);
  ch_fill_bytes(call, d_counters, 0, sizeof *d_counters);
  launch(call, claim_kernel, config, *job, d_claims, d_counters);
  launch(call, relocate_kernel, config, *job, d_claims, d_counters);
  if (is_wide) {
    launch(call, wide_kernel, config, *job, d_claims, d_counters, false);
    launch(call, wide_kernel, config, *job, d_claims, d_counters, true);
  }
  launch(call, finish_kernel, config, *job, d_claims, d_counters,
         readback.expect_words(kInsertWordCount));
  if (!readback.wait()) return;
  job->status = (ch_insert_status)readback[kStatus];
  job->counts.used_slot_count += readback[kClaimedSlotCount];
  if (job->status != CH_INSERTED) {
    // An attempt stops early, so its counts are lower bounds.
    ch_reservation &needed = job->reservation;
    needed.brick_count = ch_min(ch_max(2 * needed.brick_count, readback[kBrickCount]), job->count);
    needed.row_list_size = ch_max(needed.row_list_size, readback[kRowListSize]);
    return;
  }
  job->next_key = job->count;
  job->new_key_count = readback[kKeyCount];
  job->counts.key_count += readback[kKeyCount];
  job->counts.brick_count += readback[kBrickCount];
  job->counts.row_list_size += readback[kRowListSize];
  if (is_wide) job->counts.position_count += job->count;
}

CH_DEFINE_KERNEL(ch_erase_from_layout, ch_erase_job *job) {
  auto *d_claims = (Claim *)job->workspace;
  auto *d_counters = (EraseCounters *)(d_claims + job->count);
  LaunchConfig config = {count_blocks(job->count, kThreads), kThreads};
  Readback readback(call);
  launch(call, clear_kernel, config, *job, d_claims, d_counters);
  launch(call, compact_kernel, config, *job, d_claims, d_counters);
  launch(call, send_kernel, {1, 1}, d_counters, readback.expect_words(2));
  if (!readback.wait()) return;
  job->erased_key_count = readback[0];
  job->erased_brick_count = readback[1];
}

}  // namespace ch
