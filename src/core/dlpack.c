// Arrays as DLPack tensors, and back, with no copy.
#include "src/array/array.h"
#include "src/core/dlpack_versioned.h"

typedef struct DLManagedTensorVersioned versioned_tensor;

// The version of the ABI that this file implements, whichever the header has.
enum { MAJOR_VERSION = 1, MINOR_VERSION = 0 };

// kDLBool, which headers before DLPack 0.8 lack.
enum { BOOL_CODE = 6 };

static DLDataType get_dlpack_dtype(cuhash_dtype dtype) {
  uint8_t code = dtype <= CUHASH_I64 ? kDLInt : dtype <= CUHASH_U64 ? kDLUInt : kDLFloat;
  if (dtype == CUHASH_BF16) code = kDLBfloat;
  if (dtype == CUHASH_BOOL) code = BOOL_CODE;
  return (DLDataType){code, (uint8_t)(8 * cuhash_dtype_size(dtype)), 1};
}

static cuhash_dtype find_array_dtype(DLDataType input) {
  for (cuhash_dtype dtype = CUHASH_I8; dtype <= CUHASH_BOOL; dtype++) {
    DLDataType type = get_dlpack_dtype(dtype);
    if (type.code == input.code && type.bits == input.bits && input.lanes == 1) return dtype;
  }
  return CUHASH_NO_DTYPE;
}

static int convert_device(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return CUHASH_CPU;
  bool is_cuda = device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged;
  return is_cuda && device.device_id >= 0 && device.device_id < INT32_MAX
             ? CUHASH_CUDA(device.device_id)
             : -1;
}

// Strides are ignored for an axis of size 1, and for an empty array.
static bool is_row_major(const DLTensor *tensor, const cuhash_array *array) {
  if (!tensor->strides || array->rank < 1 || array->rank > CUHASH_MAX_RANK) return true;
  int64_t expected = 1;
  for (int axis = array->rank - 1; cuhash_elements(array) && axis >= 0; axis--) {
    if (array->shape[axis] > 1 && tensor->strides[axis] != expected) return false;
    expected *= array->shape[axis];
  }
  return true;
}

static void delete_imported(void *tensor) {
  DLManagedTensor *managed = tensor;
  if (managed->deleter) managed->deleter(managed);
}

static void delete_imported_versioned(void *tensor) {
  versioned_tensor *managed = tensor;
  if (managed->deleter) managed->deleter(managed);
}

static cuhash_array make_array_view(ch_call *call, const DLTensor *tensor) {
  cuhash_array array = {tensor->data ? (char *)tensor->data + tensor->byte_offset : nullptr,
                        find_array_dtype(tensor->dtype), convert_device(tensor->device),
                        tensor->ndim};
  ch_require(call, array.dtype, "tensor: no type has code %d, %d bits and %d lanes",
             tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes);
  ch_require(call, tensor->shape || array.rank <= 0, "tensor: shape must not be NULL");
  for (int axis = 0; tensor->shape && axis < array.rank && axis < CUHASH_MAX_RANK; axis++) {
    array.shape[axis] = tensor->shape[axis];
  }
  ch_check_array(call, &array, "tensor");
  ch_require(call, is_row_major(tensor, &array),
             "tensor: strides must be contiguous in row-major order");
  return array;
}

static bool borrow_tensor(ch_call *call, const DLTensor *tensor, void (*deleter)(void *managed),
                          void *managed, cuhash_array *array) {
  cuhash_array view = make_array_view(call, tensor);
  if (ch_run_step(call, cuhash_borrow(call->context, &view, deleter, managed, call->error))) {
    *array = view;
  }
  return ch_is_ok(call);
}

cuhash_status cuhash_from_dlpack(cuhash_context *context, struct DLManagedTensor *tensor,
                                 cuhash_array *array, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, tensor && array, "tensor and array must not be NULL")) {
    borrow_tensor(&call, &tensor->dl_tensor, delete_imported, tensor, array);
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_from_dlpack_versioned(cuhash_context *context, versioned_tensor *tensor,
                                           cuhash_array *array, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  if (ch_require(&call, tensor && array, "tensor and array must not be NULL") &&
      ch_require(&call, tensor->version.major == MAJOR_VERSION,
                 "tensor: DLPack major version %d expected, got %" PRIu32 ".%" PRIu32,
                 MAJOR_VERSION, tensor->version.major, tensor->version.minor) &&
      borrow_tensor(&call, &tensor->dl_tensor, delete_imported_versioned, tensor, array)) {
    array->owner->is_read_only = tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY;
  }
  return ch_end_call(&call);
}

typedef struct exported_tensor {
  union {
    DLManagedTensor unversioned;
    versioned_tensor versioned;
  };
  cuhash_array array;
  int64_t strides[CUHASH_MAX_RANK];
  void *consumer_stream;  // only compared after the export, since it may have been destroyed
  bool is_ordered;
} exported_tensor;

// The memory is reused in the order of the context's stream, so that must follow the consumer's.
static void free_export(exported_tensor *self) {
  cuhash_array array = self->array;
  cuhash_context *context = array.owner->context;
  if (self->is_ordered) context->backend->wait_for_consumer(context, self->consumer_stream);
  ch_free_object(context, self, sizeof *self);
  cuhash_release(&array);
}

static void delete_exported(DLManagedTensor *tensor) { free_export(tensor->manager_ctx); }

static void delete_exported_versioned(versioned_tensor *tensor) {
  free_export(tensor->manager_ctx);
}

static DLTensor describe_export(exported_tensor *self) {
  cuhash_array *array = &self->array;
  for (int64_t axis = array->rank - 1, stride = 1; axis >= 0; stride *= array->shape[axis--]) {
    self->strides[axis] = stride;
  }
  DLDevice gpu = {kDLCUDA, array->device - CUHASH_CUDA(0)};
  return (DLTensor){.data = array->data,
                    .device = array->device == CUHASH_CPU ? (DLDevice){kDLCPU, 0} : gpu,
                    .ndim = array->rank,
                    .dtype = get_dlpack_dtype(array->dtype),
                    .shape = array->shape,
                    .strides = self->strides};
}

// Begins a call on the context that owns `array`. The call has failed if there is none.
static ch_call begin_export(const cuhash_array *array, cuhash_error *error) {
  ch_call call = {.error = error};
  if (ch_check_array(&call, array, "array") &&
      ch_require(&call, array->owner, "array must have an owner")) {
    return ch_begin_call(array->owner->context, error);
  }
  return call;
}

// DLPack's streams 1 and 2 are CUDA's own handles for the legacy and per-thread default streams.
static exported_tensor *create_export(ch_call *call, const cuhash_array *array, intptr_t stream) {
  bool is_ordered = call->context->device != CUHASH_CPU && stream != -1;
  if (is_ordered) call->context->backend->order(call, call->context->stream, (void *)stream);
  exported_tensor *self = ch_allocate_object(call, sizeof *self);
  if (!self) return nullptr;
  self->array = cuhash_retain(array);
  self->consumer_stream = (void *)stream;
  self->is_ordered = is_ordered;
  return self;
}

cuhash_status cuhash_to_dlpack(const cuhash_array *array, intptr_t stream,
                               struct DLManagedTensor **tensor, cuhash_error *error) {
  ch_call call = begin_export(array, error);
  ch_require(&call, !array->owner->is_read_only,
             "array: the memory is read-only, which only cuhash_to_dlpack_versioned can express");
  if (!ch_require(&call, tensor, "tensor must not be NULL")) return ch_end_call(&call);
  exported_tensor *self = create_export(&call, array, stream);
  if (self) {
    self->unversioned = (DLManagedTensor){describe_export(self), self, delete_exported};
    *tensor = &self->unversioned;
  }
  return ch_end_call(&call);
}

cuhash_status cuhash_to_dlpack_versioned(const cuhash_array *array, intptr_t stream,
                                         versioned_tensor **tensor, cuhash_error *error) {
  ch_call call = begin_export(array, error);
  if (!ch_require(&call, tensor, "tensor must not be NULL")) return ch_end_call(&call);
  exported_tensor *self = create_export(&call, array, stream);
  if (self) {
    self->versioned =
        (versioned_tensor){.version = {MAJOR_VERSION, MINOR_VERSION},
                           .manager_ctx = self,
                           .deleter = delete_exported_versioned,
                           .flags = array->owner->is_read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
                           .dl_tensor = describe_export(self)};
    *tensor = &self->versioned;
  }
  return ch_end_call(&call);
}
