#include "kernels/runtime/call.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "kernels/runtime/escape.h"
#include "kernels/runtime/run.h"

ch_call ch_begin_call(cuhash_context *context, cuhash_error *error) {
  ch_call call = {.context = context, .error = error};
  if (ch_require(&call, context, "the handle must not be NULL or closed") &&
      context->backend->enter) {
    call.saved_thread_state = context->backend->enter(context);
    if (__atomic_load_n(&context->deferred, __ATOMIC_RELAXED)) ch_free_deferred(context);
  }
  return call;
}

cuhash_status ch_end_call(ch_call *call) {
  for (int i = 0; i < call->result_count; i++) {
    if (ch_is_ok(call)) {
      ch_retain_storage(call->results[i]->owner);
    } else {
      *call->results[i] = (cuhash_array){};
    }
  }
  ch_rewind_scratch(call, nullptr);
  if (call->context && call->context->backend->leave) {
    call->context->backend->leave(call->context, call->saved_thread_state);
  }
  return call->status;
}

void ch_record_failure(ch_call *call, cuhash_status status, const char *format, ...) {
  if (!ch_is_ok(call)) return;
  call->status = status;
  if (!call->error) return;
  call->error->status = status;
  char message[sizeof call->error->message];
  int saved_errno = errno;
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  ch_escape_text(call->error->message, sizeof message, message);
  errno = saved_errno;
}

bool ch_check_not_capturing(ch_call *call, const char *action) {
  const cuhash_context *context = call->context;
  return ch_require(call,
                    !context->backend->is_capturing || !context->backend->is_capturing(context),
                    "cannot %s while the stream is being captured into a CUDA graph", action);
}

bool ch_check_writable(ch_call *call, const cuhash_array *array, const char *name) {
  return ch_require(call, !array->owner || !array->owner->is_read_only,
                    "%s: the memory is read-only", name);
}

bool ch_copy_bytes(ch_call *call, void *destination, const void *source, size_t bytes,
                   ch_direction direction) {
  if (ch_is_ok(call) && bytes)
    call->context->backend->copy(call, destination, source, bytes, direction);
  return ch_is_ok(call);
}

const void *ch_upload_bytes(ch_call *call, const void *source, size_t bytes) {
  if (ch_is_ok(call) && call->context->device == CUHASH_CPU) return source;
  void *copy = ch_allocate_scratch(call, 1, bytes);
  return ch_copy_bytes(call, copy, source, bytes, CH_UPLOAD) ? copy : nullptr;
}

void ch_fill_bytes(ch_call *call, void *destination, int byte, size_t bytes) {
  if (ch_is_ok(call) && bytes) call->context->backend->fill(call, destination, byte, bytes);
}

void ch_wait_for_device(ch_call *call) {
  if (ch_is_ok(call) && call->context->backend->wait) call->context->backend->wait(call);
}

void ch_exclusive_sum(ch_call *call, int64_t *values, int64_t count) {
  if (ch_is_ok(call) && count) call->context->backend->exclusive_sum(call, values, count);
}

int64_t ch_scan_counts(ch_call *call, int64_t *counts, int64_t item_count) {
  if (!ch_is_ok(call)) return 0;
  int64_t total = 0;
  ch_fill_bytes(call, counts + item_count, 0, sizeof total);
  ch_exclusive_sum(call, counts, item_count + 1);
  return ch_copy_bytes(call, &total, counts + item_count, sizeof total, CH_DOWNLOAD) ? total : 0;
}

void ch_sort_pairs(ch_call *call, ch_sort_arrays output, ch_sort_arrays input, int64_t count,
                   int key_bit_count) {
  if (!ch_is_ok(call) || !count) return;
  const cuhash_storage *mark = call->scratch;
  call->context->backend->sort_pairs(call, output, input, count, key_bit_count);
  ch_rewind_scratch(call, mark);
}

uint64_t *ch_create_error_index(ch_call *call) {
  uint64_t *error_index = ch_allocate_scratch(call, 1, sizeof *error_index);
  ch_fill_bytes(call, error_index, 0xff, sizeof *error_index);
  return error_index;
}

int64_t ch_read_error_index(ch_call *call, const uint64_t *error_index) {
  uint64_t index = CH_NO_ERROR_INDEX;
  if (error_index) ch_copy_bytes(call, &index, error_index, sizeof index, CH_DOWNLOAD);
  return ch_is_ok(call) ? (int64_t)index : -1;
}

int ch_choose_thread_count(const ch_call *call, int64_t item_count, int64_t grain_size) {
  return (int)ch_max(1, ch_min(call->context->threads, item_count / grain_size));
}
