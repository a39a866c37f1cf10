// One thread's keys within a block, and their lookups. Each step runs for all of the keys before
// the next, so that their loads are in flight together.
#pragma once

#include "kernels/cuda/cuda.cuh"
#include "kernels/table/cuda/tuning.cuh"
#include "kernels/table/jobs.h"

namespace ch {

// Selects the instance of a kernel template for keys of `dims` axes; instance 0 handles any count.
#define CH_KERNEL_FOR_DIMS(dims, kernel, ...) \
  ((dims) == 3   ? kernel<3, __VA_ARGS__>     \
   : (dims) == 4 ? kernel<4, __VA_ARGS__>     \
   : (dims) == 2 ? kernel<2, __VA_ARGS__>     \
                 : kernel<0, __VA_ARGS__>)

#define CH_UNROLLED_FOR(j, count) CH_UNROLL for (uint32_t j = 0; (j) != (count); (j)++)

// For a short or rarely executed loop, where unrolling only increases code size.
#define CH_NO_UNROLL _Pragma("unroll 1")

// A block processes `Items * Threads` consecutive items, and each thread those at stride `Threads`.
template <uint32_t Items, uint32_t Threads>
struct ThreadItems {
  int64_t first;
  uint32_t valid_count;

  explicit __device__ __forceinline__ ThreadItems(int64_t count)
      : first(blockIdx.x * (int64_t)(Items * Threads)),
        valid_count((uint32_t)ch_min(count - first, Items * Threads)) {}

  static __device__ __forceinline__ uint32_t item(uint32_t j) { return j * Threads + threadIdx.x; }
  __device__ __forceinline__ bool has(uint32_t j) const { return item(j) < valid_count; }
};

// Loads keys into registers with streaming loads, or addresses them in global memory if `Dims` is
// 0. Items at or beyond `count` repeat the last key.
template <int Dims, uint32_t Items, uint32_t Threads>
struct Keys : ThreadItems<Items, Threads> {
  int32_t registers[Items][Dims ? Dims : 1];
  const int32_t *address[Items];
  const ch_codec &codec;

  __device__ __forceinline__ Keys(const ch_codec &codec, const int32_t *coords, int64_t count)
      : ThreadItems<Items, Threads>(count), codec(codec) {
    uint32_t dims = get_format(false).dims, last = this->valid_count - 1;
    coords += this->first * dims;
    CH_UNROLLED_FOR (j, Items) {
      address[j] = coords + (size_t)((this->has(j) ? this->item(j) : last) * dims);
      CH_UNROLLED_FOR (axis, Dims) registers[j][axis] = __ldcs(address[j] + axis);
    }
  }

  // Quantizes the points, and stores their cells for later kernels.
  __device__ __forceinline__ Keys(const ch_codec &codec, const ch_point_source &source,
                                  int64_t count)
      : ThreadItems<Items, Threads>(count), codec(codec) {
    static_assert(Dims == CH_POINT_AXES);
    if (source.is_f64) {
      quantize_points<double>(source);
    } else {
      quantize_points<float>(source);
    }
    int32_t *cells = source.cells + this->first * Dims;
    CH_UNROLLED_FOR (j, Items) {
      if (!this->has(j)) continue;
      CH_UNROLLED_FOR (axis, Dims) cells[this->item(j) * Dims + axis] = registers[j][axis];
    }
  }

  // The points of a batch are loaded together, because a division keeps later loads from starting.
  template <class Real>
  __device__ __forceinline__ void quantize_points(const ch_point_source &source) {
    constexpr uint32_t kBatchSize = Items * sizeof(Real) > 16 ? 16 / sizeof(Real) : Items;
    const Real *points = (const Real *)source.points + this->first * Dims;
    CH_UNROLLED_FOR (batch, Items / kBatchSize) {
      Real values[kBatchSize][Dims];
      CH_UNROLLED_FOR (k, kBatchSize) {
        uint32_t j = batch * kBatchSize + k,
                 item = this->has(j) ? this->item(j) : this->valid_count - 1;
        CH_UNROLLED_FOR (axis, Dims) values[k][axis] = __ldcs(points + (item * Dims + axis));
      }
      CH_UNROLLED_FOR (k, kBatchSize) {
        CH_UNROLLED_FOR (axis, Dims)
          registers[batch * kBatchSize + k][axis] =
              ch_get_point_cell(&source, (int)axis, values[k][axis]);
      }
    }
  }

  __device__ __forceinline__ const int32_t *operator[](uint32_t j) const {
    return Dims ? registers[j] : address[j];
  }
  __device__ __forceinline__ ch_key_format get_format(bool wide) const {
    return {Dims ? Dims : codec.dims, wide};
  }

  // Keys of two axes are never wide.
  __device__ __forceinline__ bool is_wide() const { return Dims != 2 && codec.wide; }

  __device__ __forceinline__ void encode(uint64_t (&code)[Items]) const {
    if (is_wide()) {
      CH_UNROLLED_FOR (j, Items) code[j] = ch_encode_key(&codec, get_format(true), (*this)[j]);
    } else {
      CH_UNROLLED_FOR (j, Items) code[j] = ch_encode_key(&codec, get_format(false), (*this)[j]);
    }
  }

  // Whether item `j` is valid and could be in the table.
  __device__ __forceinline__ bool may_hit(uint32_t j) const {
    return this->has(j) && (is_wide() || ch_is_key_in_box(&codec, get_format(false), (*this)[j]));
  }
};

// An inactive item gets an absent brick.
template <uint32_t Items>
CH_INLINE void probe_all(const ch_layout &layout, const uint64_t (&code)[Items],
                         const bool (&is_active)[Items], ch_brick *brick) {
  const ch_slot *address[Items];
  ch_slot slot[Items];
  CH_UNROLLED_FOR (j, Items) {
    address[j] = layout.slots + ch_get_home_slot(&layout, code[j]);
    slot[j] = is_active[j] ? ch_load_slot(address[j]) : ch_slot{};
  }
  CH_UNROLLED_FOR (j, Items) brick[j] = ch_finish_probe(address[j], slot[j], code[j]);
}

template <uint32_t Items>
CH_INLINE void find_all(const ch_layout &layout, const uint64_t (&code)[Items],
                        const bool (&is_active)[Items], int32_t (&row)[Items]) {
  ch_brick brick[Items];
  probe_all(layout, code, is_active, brick);
  CH_UNROLLED_FOR (j, Items) row[j] = ch_get_cell_row(&layout, brick[j], ch_get_cell(code[j]));
}

}  // namespace ch
