// Checks a kernel and lists its offsets.
#include "src/table/table.h"

bool ch_expand_per_axis(ch_call *call, int32_t *values, cuhash_integers input,
                        int32_t default_value, int dims, bool batched, const char *name) {
  int axes = dims - batched;
  if (!ch_check_batched_dims(call, dims, batched) ||
      !ch_require(
          call,
          input.count == 0 || (input.values && (input.count == 1 || input.count == axes || !dims)),
          "%s: one number, or one for each of %d spatial axes, expected, got %d", name, axes,
          input.count)) {
    return false;
  }
  for (int i = 0; i < input.count; i++) {
    ch_require(call, input.values[i] > 0, "%s: positive integers expected, got %d", name,
               input.values[i]);
  }
  for (int axis = 0; axis < dims; axis++) {
    int32_t value =
        input.count ? input.values[input.count > 1 && axis ? axis - batched : 0] : default_value;
    values[axis] = axis < (int)batched ? 1 : value;
  }
  return ch_is_ok(call);
}

static void init_custom_offsets(ch_call *call, ch_stencil *stencil, const cuhash_kernel *kernel) {
  ch_require(call, !kernel->size.count && !kernel->dilation.count,
             "offsets: they replace kernel and dilation, so give one or the other");
  cuhash_array offsets = ch_prepare_host_operand(call, kernel->offsets, "offsets");
  if (offsets.dtype != CUHASH_I32 || offsets.rank != 2) {
    offsets = ch_prepare_coords(call, &offsets, "offsets");
    offsets = ch_prepare_host_operand(call, &offsets, "offsets");
  }
  int axes = stencil->dims - stencil->batch_axis_count;
  ch_require(call, offsets.shape[1] == axes || !ch_get_row_count(&offsets) || !stencil->dims,
             "offsets: %d spatial columns expected, got %" PRId64, axes, offsets.shape[1]);
  ch_require(call, ch_get_row_count(&offsets) <= CUHASH_MAX_OFFSETS,
             "offsets: at most %d expected, got %" PRId64, CUHASH_MAX_OFFSETS,
             ch_get_row_count(&offsets));
  stencil->count = (int)ch_get_row_count(&offsets);
  stencil->custom_offsets = offsets.data;
}

static void init_box(ch_call *call, ch_stencil *stencil) {
  int64_t count = 1;
  for (int axis = stencil->dims - 1; axis >= 0 && ch_is_ok(call); axis--) {
    int64_t size = stencil->size[axis], max_step = size % 2 ? size / 2 : size - 1;
    stencil->period[axis] = (int32_t)count;
    count *= size;
    ch_require(call, count <= CUHASH_MAX_OFFSETS,
               "kernel: the product of its sizes is more than %d offsets", CUHASH_MAX_OFFSETS);
    ch_require(call, max_step * stencil->dilation[axis] <= INT32_MAX,
               "dilation: %d puts the kernel's offsets beyond int32", stencil->dilation[axis]);
  }
  stencil->count = (int)count;
}

bool ch_init_stencil(ch_call *call, ch_stencil *stencil, const cuhash_kernel *kernel, int dims,
                     bool batched) {
  static const cuhash_kernel default_kernel = {};
  if (!kernel) kernel = &default_kernel;
  stencil->dims = dims;
  stencil->batch_axis_count = batched && dims;
  stencil->count = 0;
  stencil->transposed = kernel->transpose;
  stencil->custom_offsets = nullptr;
  if (ch_expand_per_axis(call, stencil->size, kernel->size, 3, dims, batched, "kernel") &&
      ch_expand_per_axis(call, stencil->dilation, kernel->dilation, 1, dims, batched, "dilation") &&
      ch_expand_per_axis(call, stencil->stride, kernel->stride, 1, dims, batched, "stride")) {
    if (kernel->offsets) {
      init_custom_offsets(call, stencil, kernel);
    } else {
      init_box(call, stencil);
    }
  }
  return ch_is_ok(call);
}

int32_t ch_get_stencil_offset(const ch_stencil *stencil, int offset_index, int axis) {
  int first_axis = stencil->batch_axis_count;
  if (axis < first_axis) return 0;
  if (stencil->custom_offsets)
    return stencil->custom_offsets[offset_index * (stencil->dims - first_axis) + axis - first_axis];
  int32_t size = stencil->size[axis];
  return (offset_index / stencil->period[axis] % size - (size % 2 ? size / 2 : 0)) *
         stencil->dilation[axis];
}

cuhash_array ch_list_offsets(ch_call *call, const ch_stencil *stencil) {
  cuhash_array offsets = ch_allocate_host_temporary(
      call, ch_make_matrix_shape(CUHASH_I32, stencil->count, stencil->dims));
  int32_t *next = offsets.data;
  for (int offset_index = 0; next && offset_index < stencil->count; offset_index++) {
    for (int axis = 0; axis < stencil->dims; axis++) {
      *next++ = ch_get_stencil_offset(stencil, offset_index, axis);
    }
  }
  return offsets;
}

cuhash_status cuhash_kernel_offsets(cuhash_context *context, const cuhash_kernel *kernel, int axes,
                                    cuhash_array *out, cuhash_error *error) {
  ch_call call = ch_begin_call(context, error);
  ch_stencil stencil;
  if (ch_require(&call, axes >= 0 && axes <= CUHASH_MAX_DIMS, "axes: 0 to %d expected, got %d",
                 CUHASH_MAX_DIMS, axes) &&
      ch_init_stencil(&call, &stencil, kernel, axes, false)) {
    cuhash_array offsets = ch_list_offsets(&call, &stencil);
    ch_publish_result(&call, out, &offsets);
  }
  return ch_end_call(&call);
}
