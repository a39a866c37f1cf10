// Validates input arrays, copies them to the device, and allocates or validates output arrays.
#include <stdckdint.h>

#include "src/array/array.h"

static bool check_shape(ch_call *call, const cuhash_array *array, const char *name) {
  if (!ch_require(call, array && cuhash_dtype_size(array->dtype),
                  "%s must not be NULL, closed or without a dtype", name) ||
      !ch_require(call, array->rank >= 0 && array->rank <= CUHASH_MAX_RANK,
                  "%s: rank 0 to %d expected, got %d", name, CUHASH_MAX_RANK, array->rank)) {
    return false;
  }
  // An empty axis counts as 1, so that no product of some of the axes overflows either.
  int64_t bytes = sizeof(int64_t);
  for (int axis = 0; axis < array->rank; axis++) {
    if (!ch_require(call, array->shape[axis] >= 0, "%s: non-negative sizes expected, got %s", name,
                    cuhash_describe(array).text)) {
      return false;
    }
    if (ckd_mul(&bytes, bytes, ch_max(array->shape[axis], 1))) {
      return ch_fail(call, CUHASH_OUT_OF_MEMORY, "out of memory: %s is too large for any device",
                     cuhash_describe(array).text);
    }
  }
  return true;
}

bool ch_check_array(ch_call *call, const cuhash_array *array, const char *name) {
  return check_shape(call, array, name) &&
         ch_require(call, array->data || !cuhash_elements(array), "%s: data must not be NULL",
                    name) &&
         ch_require(call, (uintptr_t)array->data % cuhash_dtype_size(array->dtype) == 0,
                    "%s: data is not aligned for %s", name, cuhash_dtype_name(array->dtype));
}

bool ch_check_base(ch_call *call, int base) {
  return ch_require(call, base == 0 || base == 1, "base: 0 or 1 expected, got %d", base);
}

bool ch_check_no_overlap(ch_call *call, const cuhash_array *out, const cuhash_array *operand) {
  if (!out || !out->dtype || !ch_check_array(call, out, "out")) return ch_is_ok(call);
  uintptr_t a = (uintptr_t)out->data, b = (uintptr_t)operand->data;
  return ch_require(call,
                    out->device != operand->device || a + cuhash_bytes(out) <= b ||
                        b + cuhash_bytes(operand) <= a,
                    "out must not overlap an input");
}

static cuhash_array allocate_temporary(ch_call *call, cuhash_context *context, cuhash_array shape) {
  if (!check_shape(call, &shape, "shape")) return (cuhash_array){};
  shape.owner =
      ch_create_storage(call, context, cuhash_elements(&shape), cuhash_dtype_size(shape.dtype));
  shape.data = ch_adopt_storage(call, shape.owner);
  shape.device = context->device;
  return shape.data ? shape : (cuhash_array){};
}

cuhash_array ch_allocate_temporary(ch_call *call, cuhash_array shape) {
  return allocate_temporary(call, call->context, shape);
}

cuhash_array ch_allocate_host_temporary(ch_call *call, cuhash_array shape) {
  return ch_is_ok(call) ? allocate_temporary(call, call->context->host, shape) : (cuhash_array){};
}

// An array of another context on the same GPU is ready only in the order of that context's stream.
static void wait_for_owner(ch_call *call, const cuhash_array *array) {
  cuhash_context *owner = array->owner ? array->owner->context : call->context;
  if (!ch_is_ok(call) || owner == call->context || owner->device == CUHASH_CPU ||
      owner->device != call->context->device || (!owner->stream && !call->context->stream)) {
    return;
  }
  ch_call owner_call = ch_begin_call(owner, call->error);
  owner->backend->order(&owner_call, owner->stream, call->context->stream);
  ch_set_status(call, ch_end_call(&owner_call));
}

// An array on another GPU is read through the context that owns it, after that one's queued work.
static void download_array(ch_call *call, void *destination, const cuhash_array *array,
                           const char *name) {
  if (!ch_is_ok(call)) return;
  if (array->device == call->context->device) {
    wait_for_owner(call, array);
    ch_copy_bytes(call, destination, array->data, cuhash_bytes(array), CH_DOWNLOAD);
  } else if (ch_require(call, array->owner,
                        "%s is on %s without an owner, but the context is on %s; copy it first",
                        name, cuhash_device_name(array->device).text,
                        cuhash_device_name(call->context->device).text)) {
    ch_call owner_call = ch_begin_call(array->owner->context, call->error);
    ch_copy_bytes(&owner_call, destination, array->data, cuhash_bytes(array), CH_DOWNLOAD);
    ch_set_status(call, ch_end_call(&owner_call));
  }
}

cuhash_array ch_prepare_host_operand(ch_call *call, const cuhash_array *array, const char *name) {
  if (!ch_check_array(call, array, name)) return (cuhash_array){};
  if (array->device == CUHASH_CPU) return *array;
  cuhash_array copy = ch_allocate_host_temporary(call, *array);
  download_array(call, copy.data, array, name);
  return ch_is_ok(call) ? copy : (cuhash_array){};
}

// Between any two devices, if `destination` is in host memory or on the call's.
static void copy_between_devices(ch_call *call, const cuhash_array *destination,
                                 const cuhash_array *source, const char *name) {
  if (!ch_is_ok(call)) return;
  size_t bytes = cuhash_bytes(source);
  if (destination->device == call->context->device && source->device == destination->device) {
    wait_for_owner(call, source);
    ch_copy_bytes(call, destination->data, source->data, bytes, CH_ON_DEVICE);
  } else if (destination->device != CUHASH_CPU) {
    ch_copy_bytes(call, destination->data, ch_prepare_host_operand(call, source, name).data, bytes,
                  CH_UPLOAD);
  } else if (source->device != CUHASH_CPU) {
    download_array(call, destination->data, source, name);
  } else if (bytes && destination->data && source->data) {
    memcpy(destination->data, source->data, bytes);
  }
}

cuhash_array ch_prepare_operand(ch_call *call, const cuhash_array *array, const char *name) {
  if (!ch_check_array(call, array, name)) return (cuhash_array){};
  wait_for_owner(call, array);
  if (array->device == call->context->device) return *array;
  cuhash_array copy = ch_allocate_temporary(call, *array);
  copy_between_devices(call, &copy, array, name);
  return ch_is_ok(call) ? copy : (cuhash_array){};
}

cuhash_array ch_view_points(ch_call *call, const cuhash_array *points, const char *name) {
  if (!ch_check_array(call, points, name) ||
      !ch_require(call, (points->rank == 1 || points->rank == 2) && points->dtype != CUHASH_BOOL,
                  "%s: N x D numbers expected, got %s", name, cuhash_describe(points).text)) {
    return (cuhash_array){};
  }
  int64_t row_count = points->shape[0], dims = points->rank == 2 ? points->shape[1] : row_count > 0;
  ch_require(call, dims <= CUHASH_MAX_DIMS && (dims || !row_count),
             "%s: 1 to %d dimensions expected, got %" PRId64, name, CUHASH_MAX_DIMS, dims);
  cuhash_array matrix = *points;
  matrix.rank = 2;
  matrix.shape[1] = dims;
  return ch_is_ok(call) ? matrix : (cuhash_array){};
}

cuhash_array ch_prepare_points(ch_call *call, const cuhash_array *points, const char *name) {
  cuhash_array matrix = ch_view_points(call, points, name);
  ch_require(call, matrix.shape[0] <= CUHASH_MAX_ROWS, "%s: at most %d rows expected, got %" PRId64,
             name, CUHASH_MAX_ROWS, matrix.shape[0]);
  return ch_prepare_operand(call, &matrix, name);
}

cuhash_array ch_prepare_matrix(ch_call *call, const cuhash_array *array, const char *name) {
  if (!ch_check_array(call, array, name) ||
      !ch_require(call, array->rank == 1 || array->rank == 2, "%s: rank 1 or 2 expected, got %s",
                  name, cuhash_describe(array).text)) {
    return (cuhash_array){};
  }
  ch_require(call, ch_max(array->shape[0], ch_get_row_width(array)) <= CUHASH_MAX_ROWS,
             "%s: at most %d rows and columns expected, got %s", name, CUHASH_MAX_ROWS,
             cuhash_describe(array).text);
  cuhash_array matrix = ch_prepare_operand(call, array, name);
  matrix.rank = 2;
  matrix.shape[1] = ch_get_row_width(array);
  return ch_is_ok(call) ? matrix : (cuhash_array){};
}

cuhash_array ch_prepare_coords(ch_call *call, const cuhash_array *coords, const char *name) {
  cuhash_array keys = ch_prepare_points(call, coords, name);
  return ch_ensure_dtype(call, &keys, CUHASH_I32, name);
}

static void register_result(ch_call *call, cuhash_array *out, const cuhash_array *array) {
  if (!ch_require(call, call->result_count < CH_MAX_RESULTS, "a call has at most %d results",
                  CH_MAX_RESULTS))
    return;
  *out = *array;
  call->results[call->result_count++] = out;
}

static cuhash_array validate_output(ch_call *call, const cuhash_array *out, cuhash_array shape,
                                    int device) {
  bool is_valid = ch_check_array(call, out, "out") && ch_check_writable(call, out, "out") &&
                  ch_require(call,
                             out->dtype == shape.dtype && ch_has_same_shape(out, &shape) &&
                                 out->device == device,
                             "out: %s on %s expected, got %s on %s", cuhash_describe(&shape).text,
                             cuhash_device_name(device).text, cuhash_describe(out).text,
                             cuhash_device_name(out->device).text);
  if (is_valid) wait_for_owner(call, out);
  return is_valid && ch_is_ok(call) ? *out : (cuhash_array){};
}

cuhash_array ch_prepare_result(ch_call *call, cuhash_array *out, cuhash_array shape) {
  if (!ch_is_ok(call)) return (cuhash_array){};
  if (!out || out->dtype) return validate_output(call, out, shape, call->context->device);
  cuhash_array result = ch_allocate_temporary(call, shape);
  register_result(call, out, &result);
  return result;
}

static bool is_whole_temporary(const ch_call *call, const cuhash_array *array) {
  for (const cuhash_storage *allocation = call->scratch; allocation;
       allocation = allocation->older) {
    if (allocation == array->owner) {
      return allocation->context == call->context && allocation->bytes == cuhash_bytes(array);
    }
  }
  return false;
}

void ch_publish_result(ch_call *call, cuhash_array *out, const cuhash_array *array) {
  if (out && !out->dtype && is_whole_temporary(call, array)) {
    register_result(call, out, array);
  } else {
    cuhash_array result = ch_prepare_result(call, out, *array);
    copy_between_devices(call, &result, array, "array");
  }
}

cuhash_status cuhash_allocate(cuhash_context *context, cuhash_array *array, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (check_shape(&call, array, "shape")) {
    cuhash_array allocation = ch_allocate_temporary(&call, *array);
    if (ch_is_ok(&call)) *array = cuhash_retain(&allocation);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_borrow(cuhash_context *context, cuhash_array *array,
                            void (*release)(void *user), void *user, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_check_array(&call, array, "array") &&
      ch_require(&call, !array->owner && array->device == context->device,
                 "array: memory on %s with no owner expected",
                 cuhash_device_name(context->device).text)) {
    array->owner = ch_create_borrowed_storage(&call, release, user);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_copy(cuhash_context *context, const cuhash_array *array, cuhash_array *out,
                          cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_check_array(&call, array, "array") && ch_check_no_overlap(&call, out, array)) {
    bool is_host_output = out && out->dtype && out->device == CUHASH_CPU;
    cuhash_array destination = is_host_output ? validate_output(&call, out, *array, CUHASH_CPU)
                                              : ch_prepare_result(&call, out, *array);
    copy_between_devices(&call, &destination, array, "array");
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_coordinates(cuhash_context *context, const cuhash_array *coords,
                                 cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  cuhash_array keys = ch_prepare_coords(&call, coords, "coords");
  ch_check_no_overlap(&call, out, &keys);
  ch_publish_result(&call, out, &keys);
  return ch_end_call(&call);
}
