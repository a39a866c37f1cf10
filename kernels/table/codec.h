// Encodes keys as 64-bit codes, and decodes them.
//
// Narrow keys pack the low bits of each brick coordinate into 59 bits and mix those reversibly, so
// within the table's bounding box equal codes mean equal keys. Wide keys, whose box needs more
// bits, are hashed, and a hit must be verified against the coordinates.
#ifndef CUHASH_KERNELS_TABLE_CODEC_H
#define CUHASH_KERNELS_TABLE_CODEC_H

#include "layout.h"

enum { CH_BRICK_BITS = 59, CH_MAX_INLINE_AXES = 4 };

typedef struct ch_axis {
  int32_t low, high;  // the inclusive bounds, in bricks
  uint32_t mask, position;
} ch_axis;

typedef struct ch_codec {
  uint64_t seed;
  int dims;
  bool wide;
  ch_axis inline_axes[CH_MAX_INLINE_AXES];
  const ch_axis *external_axes;  // replaces `inline_axes` for narrow keys with more axes
} ch_codec;

// A codec's `dims` and `wide`, passed separately so that a caller can make them constants.
typedef struct ch_key_format {
  int dims;
  bool wide;
} ch_key_format;

CH_HOST_DEVICE ch_key_format ch_get_key_format(const ch_codec *codec) {
  ch_key_format format = {codec->dims, codec->wide};
  return format;
}

// A brick is 32 cells of a line, 4 x 8 of a plane, or 2 x 4 x 4 of the last three axes.
CH_HOST_DEVICE int ch_get_brick_shift(int dims, int axis) {
  int from_end = dims - 1 - axis;
  if (axis < 0 || from_end > 2) return 0;
  if (dims == 1) return 5;
  return dims == 2 ? 3 - from_end : 2 - from_end / 2;
}

CH_INLINE uint32_t ch_add_to_cell(uint32_t cell, int32_t coordinate, int shift) {
  return cell << shift | ((uint32_t)coordinate & ((1U << shift) - 1));
}

CH_INLINE ch_axis ch_get_axis(const ch_codec *codec, ch_key_format format, int axis) {
  return format.dims <= CH_MAX_INLINE_AXES ? codec->inline_axes[axis] : codec->external_axes[axis];
}

// A brick outside the box would alias one inside.
CH_INLINE bool ch_is_brick_in_box(const ch_codec *codec, ch_key_format format, int axis,
                                  int32_t brick) {
  if (format.wide) return true;
  ch_axis limits = ch_get_axis(codec, format, axis);
  return (brick >= limits.low) & (brick <= limits.high);
}

#define CH_DEFAULT_SEED 0x2545F4914F6CDD00ULL
#define CH_WIDE_AXIS_MULTIPLIER 0x9E3779B97F4A7C15ULL
#define CH_WIDE_FINAL_MULTIPLIER 0xD6E8FEB86659FD93ULL

// A 64-bit hash. Narrow keys need only 32-bit arithmetic on its halves, which AVX2 vectors and GPUs
// have natively.
typedef struct ch_hash {
  uint32_t low, high;
} ch_hash;

CH_INLINE ch_hash ch_split_hash(uint64_t bits) {
  ch_hash hash = {(uint32_t)bits, (uint32_t)(bits >> 32)};
  return hash;
}

CH_INLINE uint64_t ch_join_hash(ch_hash hash) { return (uint64_t)hash.high << 32 | hash.low; }

CH_INLINE ch_hash ch_multiply_and_fold(ch_hash hash, uint64_t multiplier) {
  hash = ch_split_hash(ch_join_hash(hash) * multiplier);
  hash.low ^= hash.high;
  return hash;
}

// Start with the seed as `hash`, call this for each axis in order, and then call ch_finish_hash.
CH_INLINE ch_hash ch_add_to_hash(const ch_codec *codec, ch_key_format format, ch_hash hash,
                                 int axis, int32_t brick) {
  uint32_t bits = (uint32_t)brick;
  if (format.wide) {
    hash.low ^= bits;
    return ch_multiply_and_fold(hash, CH_WIDE_AXIS_MULTIPLIER);
  }
  // A field may straddle the halves, and one rotation aligns it with both.
  ch_axis field = ch_get_axis(codec, format, axis);
  ch_hash field_mask = ch_split_hash((uint64_t)field.mask << field.position);
  bits = bits << (field.position & 31) | bits >> (-field.position & 31);
  hash.low ^= bits & field_mask.low;
  hash.high ^= bits & field_mask.high;
  return hash;
}

// The narrow hash is a two-round Feistel network around an invertible mix of the high half. The
// second round preserves the five zero low bits.
#define CH_MIX_MULTIPLIER 0x85EBCA6BU
#define CH_MIX_INVERSE 0xA5CB9243U
CH_INLINE uint32_t ch_xorshift(uint32_t bits) { return bits ^ bits >> 16; }  // self-inverse
CH_INLINE uint32_t ch_get_first_round(uint32_t low) { return ch_xorshift(low) * 0x9E3779B1U; }
CH_INLINE uint32_t ch_get_second_round(uint32_t high) { return high * 0xC2B2AE20U; }

// The caller XORs the low half with a cell. A wide hash uses its low five bits to permute the
// brick's cells, so two keys collide once in 2^64 pairs, not once in 2^59.
CH_INLINE ch_hash ch_finish_hash(ch_key_format format, ch_hash hash) {
  if (format.wide) return ch_multiply_and_fold(hash, CH_WIDE_FINAL_MULTIPLIER);
  hash.high =
      ch_xorshift(ch_xorshift(hash.high + ch_get_first_round(hash.low)) * CH_MIX_MULTIPLIER);
  hash.low += ch_get_second_round(hash.high);
  return hash;
}

CH_INLINE uint64_t ch_encode_key(const ch_codec *codec, ch_key_format format, const int32_t *key) {
  ch_hash hash = ch_split_hash(codec->seed);
  uint32_t cell = 0;
  for (int axis = 0; axis < format.dims; axis++) {
    int shift = ch_get_brick_shift(format.dims, axis);
    hash = ch_add_to_hash(codec, format, hash, axis, key[axis] >> shift);
    cell = ch_add_to_cell(cell, key[axis], shift);
  }
  hash = ch_finish_hash(format, hash);
  hash.low ^= cell;
  return ch_join_hash(hash);
}

CH_INLINE bool ch_is_key_in_box(const ch_codec *codec, ch_key_format format, const int32_t *key) {
  bool is_inside = true;
  for (int axis = 0; axis < (format.wide ? 0 : format.dims); axis++) {
    is_inside &=
        ch_is_brick_in_box(codec, format, axis, key[axis] >> ch_get_brick_shift(format.dims, axis));
  }
  return is_inside;
}

// Returns the packed brick coordinates of a narrow table's `slot_key`.
CH_INLINE uint64_t ch_unhash(const ch_codec *codec, uint64_t slot_key) {
  ch_hash hash = ch_split_hash(slot_key & ~(uint64_t)CH_CELL_MASK);
  hash.low -= ch_get_second_round(hash.high);
  hash.high = ch_xorshift(ch_xorshift(hash.high) * CH_MIX_INVERSE) - ch_get_first_round(hash.low);
  return ch_join_hash(hash) ^ codec->seed;
}

CH_INLINE void ch_unpack_key(int32_t *key, const ch_codec *codec, ch_key_format format,
                             uint64_t fields, uint32_t cell) {
  for (int axis = format.dims - 1; axis >= 0; axis--) {
    ch_axis field = ch_get_axis(codec, format, axis);
    int shift = ch_get_brick_shift(format.dims, axis);
    uint32_t low = (uint32_t)field.low;
    uint32_t brick = low + (((uint32_t)(fields >> field.position) - low) & field.mask);
    key[axis] = (int32_t)ch_add_to_cell(brick, (int32_t)cell, shift);
    cell >>= shift;
  }
}

#endif
