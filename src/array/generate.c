// Fills arrays with zeros, consecutive integers or random numbers.
#include "kernels/array/arange.h"
#include "kernels/array/random.h"
#include "src/array/array.h"

static bool check_output(ch_call *call, const cuhash_array *array) {
  return ch_check_array(call, array, "array") && ch_check_writable(call, array, "array") &&
         ch_require(call, array->device == call->context->device,
                    "array is on %s, but the context is on %s",
                    cuhash_device_name(array->device).text,
                    cuhash_device_name(call->context->device).text);
}

cuhash_status cuhash_zero(cuhash_context *context, const cuhash_array *array, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (check_output(&call, array)) ch_fill_bytes(&call, array->data, 0, cuhash_bytes(array));
  return ch_end_call(&call);
}

static bool is_representable(cuhash_dtype dtype, int64_t value) {
  switch (dtype) {
#define CASE(constant, type, min, bits) \
  case constant: return ch_is_i64_representable(value, false, min, bits);
    CH_INTEGER_TYPES(CASE)
#undef CASE
    default: return dtype == CUHASH_BOOL && (value == 0 || value == 1);
  }
}

cuhash_status cuhash_arange(cuhash_context *context, int base, const cuhash_array *array,
                            cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (check_output(&call, array) && ch_check_base(&call, base)) {
    int64_t count = cuhash_elements(array), last_value = count - 1 + base;
    ch_require(&call,
               !count || ch_is_float(array->dtype) || is_representable(array->dtype, last_value),
               "count: the last value, %" PRId64 ", is out of range for %s", last_value,
               cuhash_dtype_name(array->dtype));
    ch_arange_job job = {ch_get_elements(array), base};
    CH_LAUNCH(&call, arange, job, count);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_random_integers(cuhash_context *context, int64_t low, int64_t high,
                                     uint64_t seed, const cuhash_array *array,
                                     cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (check_output(&call, array) &&
      ch_require(&call,
                 low < high && is_representable(array->dtype, low) &&
                     is_representable(array->dtype, high - 1),
                 "low and high: a range of %s integers expected, got [%" PRId64 ", %" PRId64 ")",
                 cuhash_dtype_name(array->dtype), low, high)) {
    ch_random_job job = {
        ch_get_elements(array), {low}, {high}, .mixed_seed = ch_mix_splitmix64(seed)};
    CH_LAUNCH(&call, random, job, cuhash_elements(array));
  }
  return ch_end_call(&call);
}

// The nearest value of `dtype` that is at least `bound`, or less than it with `is_upper_bound`.
static double find_nearest_representable(cuhash_dtype dtype, double bound, bool is_upper_bound) {
  uint64_t bits = 0, sign = 1ULL << (8 * cuhash_dtype_size(dtype) - 1);
  ch_elements element = {&bits, dtype};
  double lanes[CH_LANE_COUNT] = {bound};
  ch_store_f64(element, lanes, (ch_run){.count = 1}, &(uint64_t){0});
  double rounded = ch_get_element_f64(element, 0);
  if ((rounded < bound) == is_upper_bound) return rounded;
  if (rounded == 0) {
    bits = is_upper_bound ? sign | 1 : 1;
  } else {
    bits = (rounded > 0) == is_upper_bound ? bits - 1 : bits + 1;
  }
  return ch_get_element_f64(element, 0);
}

cuhash_status cuhash_random_floats(cuhash_context *context, double low, double high, uint64_t seed,
                                   const cuhash_array *array, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (check_output(&call, array) &&
      ch_require(&call, ch_is_float(array->dtype), "array: a float type expected, got %s",
                 cuhash_dtype_name(array->dtype))) {
    ch_random_job job = {ch_get_elements(array),
                         {.real = low},
                         {.real = high},
                         find_nearest_representable(array->dtype, low, false),
                         find_nearest_representable(array->dtype, high, true),
                         ch_mix_splitmix64(seed)};
    ch_require(&call, isfinite(low) && isfinite(high) && job.min <= job.max,
               "low and high: a finite range of %s numbers expected, got [%g, %g)",
               cuhash_dtype_name(array->dtype), low, high);
    CH_LAUNCH(&call, random, job, cuhash_elements(array));
  }
  return ch_end_call(&call);
}
