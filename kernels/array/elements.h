// Loads and stores a run of elements of any type as doubles or 64-bit integers.
#ifndef CUHASH_KERNELS_ARRAY_ELEMENTS_H
#define CUHASH_KERNELS_ARRAY_ELEMENTS_H

#include "cuhash.h"
#include "kernels/array/half.h"
#include "kernels/runtime/run.h"
#include "kernels/runtime/target.h"

// Type, C type, min value and bits of magnitude.
#define CH_INTEGER_TYPES(X)             \
  X(CUHASH_I8, int8_t, INT8_MIN, 7)     \
  X(CUHASH_I16, int16_t, INT16_MIN, 15) \
  X(CUHASH_I32, int32_t, INT32_MIN, 31) \
  X(CUHASH_I64, int64_t, INT64_MIN, 63) \
  X(CUHASH_U8, uint8_t, 0, 8)           \
  X(CUHASH_U16, uint16_t, 0, 16)        \
  X(CUHASH_U32, uint32_t, 0, 32)        \
  X(CUHASH_U64, uint64_t, 0, 64)

typedef struct ch_elements {
  void *data;
  cuhash_dtype dtype;
} ch_elements;

CH_HOST_DEVICE ch_elements ch_get_elements(const cuhash_array *array) {
  ch_elements elements = {array->data, array->dtype};
  return elements;
}

CH_HOST_DEVICE bool ch_is_float(cuhash_dtype dtype) {
  return dtype >= CUHASH_F16 && dtype <= CUHASH_F64;
}

// The types whose values a double cannot all hold.
CH_HOST_DEVICE bool ch_is_64_bit_integer(cuhash_dtype dtype) {
  return dtype == CUHASH_I64 || dtype == CUHASH_U64;
}

// Whether i32 can represent every value of `dtype`.
CH_HOST_DEVICE bool ch_is_i32_subset(cuhash_dtype dtype) {
  return !ch_is_float(dtype) && !ch_is_64_bit_integer(dtype) && dtype != CUHASH_U32;
}

CH_HOST_DEVICE size_t ch_get_dtype_size(cuhash_dtype dtype) {
  if (dtype == CUHASH_I8 || dtype == CUHASH_U8 || dtype == CUHASH_BOOL) return 1;
  if (dtype == CUHASH_I32 || dtype == CUHASH_U32 || dtype == CUHASH_F32) return 4;
  return ch_is_64_bit_integer(dtype) || dtype == CUHASH_F64 ? 8 : 2;
}

CH_INLINE int ch_get_fraction_bits(cuhash_dtype half) {
  return half == CUHASH_F16 ? CH_F16_FRACTION_BITS : CH_BF16_FRACTION_BITS;
}

CH_INLINE void ch_prefetch_elements(ch_elements elements, ch_run run) {
  ch_prefetch_ahead(elements.data, ch_get_dtype_size(elements.dtype), run);
}

// One element of an integer or bool type; a u64 gives its bits.
CH_INLINE int64_t ch_get_element_i64(ch_elements input, int64_t index) {
  switch (input.dtype) {
#define CH_CASE(dtype, type, min, bits) \
  case dtype: return (int64_t)((const type *)input.data)[index];
    CH_INTEGER_TYPES(CH_CASE)
#undef CH_CASE
    default: return ((const uint8_t *)input.data)[index] != 0;
  }
}

CH_INLINE double ch_get_element_f64(ch_elements input, int64_t index) {
  switch (input.dtype) {
#define CH_CASE(dtype, type, min, bits) \
  case dtype: return (double)((const type *)input.data)[index];
    CH_INTEGER_TYPES(CH_CASE)
#undef CH_CASE
    case CUHASH_F16:
      return ch_widen_half(((const uint16_t *)input.data)[index], CH_F16_FRACTION_BITS);
    case CUHASH_BF16:
      return ch_widen_half(((const uint16_t *)input.data)[index], CH_BF16_FRACTION_BITS);
    case CUHASH_F32: return ((const float *)input.data)[index];
    case CUHASH_F64: return ((const double *)input.data)[index];
    default: return (((const uint8_t *)input.data)[index] + 255) >> 8;  // 0 or 1, with no branch
  }
}

// These repeat a statement with `elements.dtype` as a constant, so that the compiler specialises
// its loops for each type.
#define CH_TYPE_CASE(elements, constant, ...) \
  case constant:                              \
    (elements).dtype = constant;              \
    __VA_ARGS__;                              \
    break;

#define CH_SWITCH_I32_SUBSET_DTYPE(elements, ...)             \
  switch ((elements).dtype) {                                 \
    CH_TYPE_CASE(elements, CUHASH_I8, __VA_ARGS__)            \
    CH_TYPE_CASE(elements, CUHASH_I16, __VA_ARGS__)           \
    CH_TYPE_CASE(elements, CUHASH_I32, __VA_ARGS__)           \
    CH_TYPE_CASE(elements, CUHASH_U8, __VA_ARGS__)            \
    CH_TYPE_CASE(elements, CUHASH_U16, __VA_ARGS__)           \
    default: CH_TYPE_CASE(elements, CUHASH_BOOL, __VA_ARGS__) \
  }

#define CH_SWITCH_INTEGER_DTYPE(elements, ...)                 \
  switch ((elements).dtype) {                                  \
    CH_TYPE_CASE(elements, CUHASH_I64, __VA_ARGS__)            \
    CH_TYPE_CASE(elements, CUHASH_U32, __VA_ARGS__)            \
    CH_TYPE_CASE(elements, CUHASH_U64, __VA_ARGS__)            \
    default: CH_SWITCH_I32_SUBSET_DTYPE(elements, __VA_ARGS__) \
  }

#define CH_SWITCH_DTYPE(elements, ...)                      \
  switch ((elements).dtype) {                               \
    CH_TYPE_CASE(elements, CUHASH_F16, __VA_ARGS__)         \
    CH_TYPE_CASE(elements, CUHASH_BF16, __VA_ARGS__)        \
    CH_TYPE_CASE(elements, CUHASH_F32, __VA_ARGS__)         \
    CH_TYPE_CASE(elements, CUHASH_F64, __VA_ARGS__)         \
    default: CH_SWITCH_INTEGER_DTYPE(elements, __VA_ARGS__) \
  }

CH_INLINE bool ch_is_f64_representable(double value, double min, int bits) {
  return (value >= min) & (value < 2.0 * (double)(1ULL << (bits - 1))) & (value == floor(value));
}

// One comparison with no branch, so that its loops vectorise.
CH_INLINE bool ch_is_i64_representable(int64_t value, bool is_u64, int64_t min, int bits) {
  uint64_t low = is_u64 ? 0 : (uint64_t)min;
  uint64_t high = UINT64_MAX >> (64 - ch_min(bits, 63 + is_u64));
  return (uint64_t)value - low <= high - low;
}

// Typed loads and stores of a run, which load_store.h defines. A GPU inlines them, to keep lanes in
// registers. On the CPU they are ordinary functions, compiled once for each instruction set.
#ifdef __CUDACC__
#define CH_BLOCK_FUNCTION(name) CH_INLINE void CH_FOR_TARGET(name)
#else
#define CH_BLOCK_FUNCTION(name) void CH_FOR_TARGET(name)
#endif

// They take scalars. A structure argument is copied through the stack, where a failed store
// forwarding waits for the previous run's output to reach the cache.
#define CH_BLOCK_PARAMETERS void *data, cuhash_dtype dtype, int64_t first, int count
#define CH_BLOCK_ARGUMENTS(elements, run) \
  (elements).data, (elements).dtype, (run).first, (run).count

// `load` reads the run's own elements, and `gather` the element at each lane's index.
#define CH_DECLARE_LOADS(type, load, gather)                                                       \
  CH_BLOCK_FUNCTION(load)(CH_BLOCK_PARAMETERS, type *__restrict values);                           \
  CH_BLOCK_FUNCTION(gather)(CH_BLOCK_PARAMETERS, type *__restrict values, const int64_t *indices); \
  CH_INLINE void load(type *values, ch_elements input, ch_run run) {                               \
    CH_FOR_TARGET(load)(CH_BLOCK_ARGUMENTS(input, run), values);                                   \
  }                                                                                                \
  CH_INLINE void gather(type *values, ch_elements input, const int64_t *indices, ch_run run) {     \
    CH_FOR_TARGET(gather)(CH_BLOCK_ARGUMENTS(input, run), values, indices);                        \
  }
CH_DECLARE_LOADS(int32_t, ch_load_i32, ch_gather_i32)
CH_DECLARE_LOADS(int64_t, ch_load_i64, ch_gather_i64)
CH_DECLARE_LOADS(double, ch_load_f64, ch_gather_f64)

CH_BLOCK_FUNCTION(ch_store_f64)(CH_BLOCK_PARAMETERS, const double *__restrict values,
                                uint64_t *error_index);
CH_BLOCK_FUNCTION(ch_store_i64)(CH_BLOCK_PARAMETERS, const int64_t *__restrict values, bool is_u64,
                                uint64_t *error_index);

// The min index of a value that an integer type cannot represent goes to `error_index`.
CH_INLINE void ch_store_f64(ch_elements output, const double *values, ch_run run,
                            uint64_t *error_index) {
  CH_FOR_TARGET(ch_store_f64)(CH_BLOCK_ARGUMENTS(output, run), values, error_index);
}

// To an integer or bool type. With `is_u64`, `values` are reinterpreted as unsigned.
CH_INLINE void ch_store_i64(ch_elements output, const int64_t *values, bool is_u64, ch_run run,
                            uint64_t *error_index) {
  CH_FOR_TARGET(ch_store_i64)(CH_BLOCK_ARGUMENTS(output, run), values, is_u64, error_index);
}

#ifdef __CUDACC__
#include "kernels/array/load_store.h"
#endif

#endif
