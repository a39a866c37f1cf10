// Definitions of the typed loads and stores that elements.h describes. Include that first.
#ifndef CUHASH_KERNELS_ARRAY_LOAD_STORE_H
#define CUHASH_KERNELS_ARRAY_LOAD_STORE_H

#define CH_UNPACK_BLOCK(elements, run)  \
  ch_elements elements = {data, dtype}; \
  ch_run run = {first, 0, count}

#define CH_DEFINE_LOADS(type, load, gather, get_element, SWITCH_DTYPE)              \
  CH_BLOCK_FUNCTION(load)(CH_BLOCK_PARAMETERS, type *__restrict values) {           \
    CH_UNPACK_BLOCK(input, run);                                                    \
    ch_prefetch_elements(input, run);                                               \
    SWITCH_DTYPE(input, CH_FOR_EACH_LANE (lane, run) values[lane] =                 \
                            (type)get_element(input, ch_get_item_index(run, lane))) \
  }                                                                                 \
  CH_BLOCK_FUNCTION(gather)(CH_BLOCK_PARAMETERS, type *__restrict values,           \
                            const int64_t *indices) {                               \
    CH_UNPACK_BLOCK(input, run);                                                    \
    SWITCH_DTYPE(input, CH_FOR_EACH_LANE (lane, run) values[lane] =                 \
                            (type)get_element(input, indices[lane]))                \
  }
CH_DEFINE_LOADS(int32_t, ch_load_i32, ch_gather_i32, ch_get_element_i64, CH_SWITCH_I32_SUBSET_DTYPE)
CH_DEFINE_LOADS(int64_t, ch_load_i64, ch_gather_i64, ch_get_element_i64, CH_SWITCH_INTEGER_DTYPE)
CH_DEFINE_LOADS(double, ch_load_f64, ch_gather_f64, ch_get_element_f64, CH_SWITCH_DTYPE)

// The test runs twice so that the loop that stores has no branch.
#define CH_STORE_CHECKED(type, condition)                                                      \
  CH_FOR_EACH_LANE (lane, run) {                                                               \
    bool is_valid = condition;                                                                 \
    has_errors |= !is_valid;                                                                   \
    ((type *)output.data)[ch_get_item_index(run, lane)] = (type)(is_valid ? values[lane] : 0); \
  }                                                                                            \
  if (has_errors) {                                                                            \
    CH_FOR_EACH_LANE (lane, run) {                                                             \
      if (!(condition)) ch_atomic_min(error_index, (uint64_t)ch_get_item_index(run, lane));    \
    }                                                                                          \
  }                                                                                            \
  break;

CH_BLOCK_FUNCTION(ch_store_f64)(CH_BLOCK_PARAMETERS, const double *__restrict values,
                                uint64_t *error_index) {
  CH_UNPACK_BLOCK(output, run);
  int has_errors = 0;
  ch_prefetch_elements(output, run);
  switch (output.dtype) {
#define CH_CASE(dtype, type, min, bits) \
  case dtype: CH_STORE_CHECKED(type, ch_is_f64_representable(values[lane], (double)(min), bits))
    CH_INTEGER_TYPES(CH_CASE)
#undef CH_CASE
    case CUHASH_F16:
    case CUHASH_BF16: {
      int fraction_bits = ch_get_fraction_bits(output.dtype);
      CH_FOR_EACH_LANE (lane, run) {
        ((uint16_t *)output.data)[ch_get_item_index(run, lane)] =
            ch_narrow_half(values[lane], fraction_bits);
      }
      break;
    }
    case CUHASH_F32:
      CH_FOR_EACH_LANE (lane, run)
        ((float *)output.data)[ch_get_item_index(run, lane)] = (float)values[lane];
      break;
    case CUHASH_F64:
      CH_FOR_EACH_LANE (lane, run)
        ((double *)output.data)[ch_get_item_index(run, lane)] = values[lane];
      break;
    default:
      CH_FOR_EACH_LANE (lane, run)
        ((uint8_t *)output.data)[ch_get_item_index(run, lane)] = values[lane] != 0;
  }
}

CH_BLOCK_FUNCTION(ch_store_i64)(CH_BLOCK_PARAMETERS, const int64_t *__restrict values, bool is_u64,
                                uint64_t *error_index) {
  CH_UNPACK_BLOCK(output, run);
  int has_errors = 0;
  ch_prefetch_elements(output, run);
  switch (output.dtype) {
#define CH_CASE(dtype, type, min, bits) \
  case dtype: CH_STORE_CHECKED(type, ch_is_i64_representable(values[lane], is_u64, min, bits))
    CH_INTEGER_TYPES(CH_CASE)
#undef CH_CASE
    default:
      CH_FOR_EACH_LANE (lane, run)
        ((uint8_t *)output.data)[ch_get_item_index(run, lane)] = values[lane] != 0;
  }
}

#endif
