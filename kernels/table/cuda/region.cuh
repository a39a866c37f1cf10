// Builds one region in a block's shared memory.
//
// A warp is as slow as its longest probe. So the bricks are collected in a hash set with a low load
// factor, where probes are short, and then stored in home order, which keeps lookups short.
#pragma once

#include <initializer_list>

#include "kernels/table/cuda/gather.cuh"

namespace ch {
namespace {

// Only adversarial keys exceed this.
constexpr uint32_t kMaxProbeLength = 256;

// Shared memory capacity: the hash set's entries, a power of two up to 4,096, and the rows.
struct RegionCapacity {
  uint32_t entry_count, rows;
};

inline size_t get_region_shared_bytes(const ch_layout &layout, RegionCapacity capacity) {
  return capacity.entry_count * sizeof(ch_slot) +
         (layout.slots_per_region + capacity.rows) * sizeof(uint32_t);
}

// What a block counts in shared memory.
struct BlockCounts {
  uint32_t gathered_count, row_list_size, single_cell_count, first_row;
};

// The scan operator over ranges of homes. A value's low half is the range's brick count, and its
// high half the slot after its last brick, if no earlier range displaces it.
struct MergeHomeRanges {
  __device__ __forceinline__ uint32_t operator()(uint32_t first, uint32_t second) const {
    uint32_t displaced = first + (second & 0xffff) * 0x10001,
             undisplaced = second + (first & 0xffff);
    return displaced > undisplaced ? displaced : undisplaced;
  }
};

class Region {
 public:
  __device__ __forceinline__ Region(const ch_layout &layout, RegionCapacity capacity, uint4 *memory)
      : layout_(layout),
        entry_count_(capacity.entry_count),
        key_((uint64_t *)memory),
        mask_((uint32_t *)(key_ + entry_count_)),
        slot_(mask_ + entry_count_),
        base_(slot_ + layout_.slots_per_region) {
    uint4 *zeros = (uint4 *)key_, *ones = (uint4 *)(base_ + entry_count_);
    CH_NO_UNROLL for (uint32_t i = threadIdx.x;
                      i < (3 * entry_count_ + layout_.slots_per_region) / 4; i += kFillThreads) {
      zeros[i] = make_uint4(0, 0, 0, 0);
    }
    CH_NO_UNROLL for (uint32_t i = threadIdx.x; i < capacity.rows / 4; i += kFillThreads) {
      ones[i] = make_uint4(~0U, ~0U, ~0U, ~0U);
    }
  }

  // Returns the brick's entry index above the cell's bits. A new brick is counted at its home. The
  // whole warp must call this: it votes, because threads that diverge in a loop of atomics do not
  // reconverge.
  __device__ __forceinline__ uint32_t find_or_insert(uint64_t code, bool is_active) {
    uint64_t key = ch_get_slot_key(code), found = is_active ? ~key : key;
    uint32_t step = (uint32_t)(code >> 32) | 1, entry = (uint32_t)code >> 7, probe_length = 0;
    CH_NO_UNROLL for (; probe_length < kMaxProbeLength; probe_length++) {
      bool continues = (found != 0) & (found != key);
      if (!__any_sync(~0U, continues)) break;
      if (!continues) continue;
      entry = (entry + step) & (entry_count_ - 1);
      found = *(volatile uint64_t *)(key_ + entry);
      if (!found) found = atomicCAS((unsigned long long *)key_ + entry, 0ULL, key);
    }
    max_probe_length_ = probe_length > max_probe_length_ ? probe_length : max_probe_length_;
    if (!found) atomicAdd(slot_ + ch_get_home(code, layout_.home_count), 1U << kNextShift);
    return entry << CH_CELL_BITS | ch_get_cell(code);
  }

  __device__ __forceinline__ void mark_cell(uint32_t cell_ref) {
    atomicOr(mask_ + (cell_ref >> CH_CELL_BITS), 1U << (cell_ref & CH_CELL_MASK));
  }

  // Assigns each multi-cell brick its offset in the region's row list.
  __device__ __forceinline__ void assign_row_offsets(BlockCounts &counts) {
    uint32_t cell_count = 0, single_cell_count = 0;
    CH_NO_UNROLL for (uint32_t vector_index = threadIdx.x; vector_index < entry_count_ / 4;
                      vector_index += kFillThreads) {
      uint4 masks = ((const uint4 *)mask_)[vector_index];
      for (uint32_t mask : {masks.x, masks.y, masks.z, masks.w}) {
        cell_count += __popc(mask);
        single_cell_count += __popc(mask) == 1;
      }
    }
    atomicAdd(&counts.single_cell_count, single_cell_count);
    uint32_t row_offset = atomicAdd(&counts.row_list_size, cell_count - single_cell_count);
    auto allocate_rows = [&](uint32_t mask) {
      uint32_t size = ch_has_multiple_cells(mask) ? __popc(mask) : 0;
      row_offset += size;
      return size ? row_offset - size : ~0U;
    };
    CH_NO_UNROLL for (uint32_t vector_index = threadIdx.x; vector_index < entry_count_ / 4;
                      vector_index += kFillThreads) {
      uint4 masks = ((const uint4 *)mask_)[vector_index];
      ((uint4 *)base_)[vector_index] = {allocate_rows(masks.x), allocate_rows(masks.y),
                                        allocate_rows(masks.z), allocate_rows(masks.w)};
    }
  }

  // Assigns each home its first slot, and returns the brick count.
  __device__ __forceinline__ uint32_t assign_home_offsets() {
    using Scan = cub::BlockScan<uint32_t, kFillThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage scan;
    uint32_t homes_per_thread =
        (layout_.home_count + kFillThreads - 1) / kFillThreads | 1;  // odd, to avoid bank conflicts
    uint32_t first = threadIdx.x * homes_per_thread,
             end = (uint32_t)ch_min(first + homes_per_thread, layout_.home_count);
    uint32_t brick_count = 0, end_slot = 0, prefix, total;
    CH_NO_UNROLL for (uint32_t home = first; home < end; home++) {
      uint32_t count = slot_[home] >> kNextShift;
      brick_count += count;
      end_slot = (end_slot > home ? end_slot : home) + count;
    }
    Scan(scan).ExclusiveScan(end_slot << 16 | brick_count, prefix, 0U, MergeHomeRanges(), total);
    end_slot = prefix >> 16;
    CH_NO_UNROLL for (uint32_t home = first; home < end; home++) {
      uint32_t count = slot_[home] >> kNextShift;
      end_slot = end_slot > home ? end_slot : home;
      slot_[home] = end_slot << kNextShift;
      end_slot += count;
      max_probe_length_ = end_slot - home > max_probe_length_ ? end_slot - home : max_probe_length_;
    }
    if (total >> 16 > layout_.slots_per_region) max_probe_length_ = kMaxProbeLength;
    return total & 0xffff;
  }

  __device__ __forceinline__ bool has_overflow() const {
    return max_probe_length_ >= kMaxProbeLength;
  }

  // Assigns each brick the next free slot of its home, and sets its collision flag in the slots
  // that it skips.
  __device__ __forceinline__ void assign_slots() {
    CH_NO_UNROLL for (uint32_t entry = threadIdx.x; entry < entry_count_; entry += kFillThreads) {
      __syncwarp();
      uint64_t key = key_[entry];
      if (!key) continue;
      uint32_t home = ch_get_home(key, layout_.home_count);
      uint32_t slot_index = atomicAdd(slot_ + home, 1U << kNextShift) >> kNextShift;
      atomicOr(slot_ + slot_index, entry << CH_CELL_BITS | CH_OCCUPIED);
      CH_NO_UNROLL for (; home < slot_index; home++)
          atomicOr(slot_ + home, ch_get_collision_flag(key));
    }
  }

  // Keeps the cell's min row. `rows` is null while the row list is in shared memory.
  __device__ __forceinline__ void update_min_row(uint32_t cell_ref, uint32_t row, uint32_t *rows) {
    uint32_t entry = cell_ref >> CH_CELL_BITS, mask = mask_[entry];
    bool is_multi_cell = ch_has_multiple_cells(mask);
    uint32_t row_offset =
        (is_multi_cell ? base_[entry] : 0) + ch_get_cell_rank(mask, cell_ref & CH_CELL_MASK);
    if (rows && is_multi_cell) {
      atomicMin(rows + row_offset, row);
    } else {
      atomicMin(base_ + (is_multi_cell ? entry_count_ + row_offset : entry), row);
    }
  }

  __device__ __forceinline__ void write_slots(uint32_t first_row) const {
    uint4 *out = (uint4 *)layout_.slots + blockIdx.x * (size_t)layout_.slots_per_region;
    _Pragma("unroll 2") for (uint32_t slot_index = threadIdx.x;
                             slot_index < layout_.slots_per_region; slot_index += kFillThreads) {
      uint32_t word = slot_[slot_index], entry = (word & ((1U << kNextShift) - 1)) >> CH_CELL_BITS;
      uint4 slot = make_uint4(0, 0, 0, 0);
      if (word & CH_OCCUPIED) {
        uint64_t key = key_[entry];
        slot = make_uint4((uint32_t)key | (word & CH_COLLISION_FLAGS), (uint32_t)(key >> 32),
                          mask_[entry], base_[entry]);
      }
      if (ch_has_multiple_cells(slot.z)) slot.w += first_row;
      out[slot_index] = slot;
    }
  }

  __device__ __forceinline__ const uint32_t *get_shared_rows() const {
    return base_ + entry_count_;
  }

 private:
  // A word of `slot_` holds a slot's flags, and its brick's entry. Above those, as a home, it holds
  // the number of its bricks, and later the next slot for one.
  static constexpr uint32_t kNextShift = 17;

  const ch_layout &layout_;
  uint32_t entry_count_, max_probe_length_ = 0;
  uint64_t *key_;
  uint32_t *mask_, *slot_, *base_;
};

}  // namespace
}  // namespace ch
