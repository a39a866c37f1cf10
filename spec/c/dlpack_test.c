// DLPack tensors in host memory: a round trip of every type, and tensors that are rejected.
#include "check.h"
#include "src/core/dlpack_versioned.h"

typedef struct DLManagedTensorVersioned versioned_tensor;

static void count_deletion(DLManagedTensor *tensor) { ++*(int *)tensor->manager_ctx; }

static void count_versioned_deletion(versioned_tensor *tensor) { ++*(int *)tensor->manager_ctx; }

static void test_versioned_round_trip(cuhash_context *context) {
  cuhash_array array = {NULL, CUHASH_I32, CUHASH_CPU, 2, {2, 3}, NULL}, imported = {0};
  versioned_tensor *tensor = NULL;
  CHECK_OK(cuhash_allocate(context, &array, &error));
  CHECK_OK(cuhash_to_dlpack_versioned(&array, 0, &tensor, &error));
  CHECK(tensor->version.major == 1 && tensor->flags == 0 && tensor->dl_tensor.strides[0] == 3);
  CHECK_OK(cuhash_from_dlpack_versioned(context, tensor, &imported, &error));
  CHECK(imported.data == array.data && imported.shape[1] == 3);
  cuhash_release(&array);
  CHECK_OK(cuhash_zero(context, &imported, &error));
  cuhash_release(&imported);
  CHECK(cuhash_memory_used(context) == 0);
  CHECK_STATUS(CUHASH_INVALID, "array", cuhash_to_dlpack_versioned(NULL, 0, &tensor, &error));
  CHECK_STATUS(CUHASH_INVALID, "array", cuhash_to_dlpack(NULL, 0, NULL, &error));
}

static void test_read_only_tensor(cuhash_context *context) {
  int32_t values[] = {7, 8};
  const int32_t expected[] = {7, 8};
  int64_t length = 2;
  int deletion_count = 0;
  versioned_tensor tensor = {{2, 0},
                             &deletion_count,
                             count_versioned_deletion,
                             DLPACK_FLAG_BITMASK_READ_ONLY,
                             {values, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, NULL, NULL, 0}};
  cuhash_array array = {0};
  CHECK_STATUS(CUHASH_INVALID, "got 2.0",
               cuhash_from_dlpack_versioned(context, &tensor, &array, &error));
  tensor.version = (DLPackVersion){1, 99};
  CHECK_STATUS(CUHASH_INVALID, "shape",
               cuhash_from_dlpack_versioned(context, &tensor, &array, &error));
  tensor.dl_tensor.shape = &length;
  CHECK_OK(cuhash_from_dlpack_versioned(context, &tensor, &array, &error));
  int32_t other_values[] = {1, 2};
  cuhash_array other = make_host_vector(other_values, 2);
  CHECK_STATUS(CUHASH_INVALID, "read-only", cuhash_zero(context, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "read-only",
               cuhash_random_integers(context, 0, 1, 0, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "read-only", cuhash_copy(context, &other, &array, &error));
  CHECK_STATUS(CUHASH_INVALID, "read-only",
               cuhash_convert(context, &other, CUHASH_I32, &array, &error));
  CHECK(array.data == values && memcmp(values, expected, sizeof values) == 0);

  cuhash_array slice = cuhash_slice(&array, 1, 1);
  DLManagedTensor *unversioned = NULL;
  versioned_tensor *exported = NULL;
  CHECK_STATUS(CUHASH_INVALID, "read-only", cuhash_to_dlpack(&slice, 0, &unversioned, &error));
  CHECK_OK(cuhash_to_dlpack_versioned(&slice, 0, &exported, &error));
  CHECK(exported->flags == DLPACK_FLAG_BITMASK_READ_ONLY && exported->dl_tensor.data == values + 1);
  cuhash_release(&array);
  CHECK(deletion_count == 0);
  exported->deleter(exported);
  CHECK(deletion_count == 1);
}

static void test_round_trip_of_each_dtype(cuhash_context *context) {
  for (cuhash_dtype dtype = CUHASH_I8; dtype <= CUHASH_BOOL; dtype++) {
    cuhash_array array = {NULL, dtype, CUHASH_CPU, 3, {2, 3, 4}, NULL}, imported = {0};
    DLManagedTensor *tensor = NULL;
    CHECK_OK(cuhash_allocate(context, &array, &error));
    CHECK_OK(cuhash_to_dlpack(&array, 0, &tensor, &error));
    CHECK(tensor->dl_tensor.strides[0] == 12 &&
          tensor->dl_tensor.dtype.bits == 8 * cuhash_dtype_size(dtype));
    CHECK_OK(cuhash_from_dlpack(context, tensor, &imported, &error));
    CHECK(imported.data == array.data && imported.dtype == dtype && imported.shape[2] == 4);
    cuhash_release(&array);
    CHECK(cuhash_memory_used(context) > 0);
    cuhash_release(&imported);
    CHECK(cuhash_memory_used(context) == 0);
  }
}

static void test_import_validates_tensor(cuhash_context *context) {
  int32_t values[] = {0, 1, 2, 3, 4};
  int64_t shape[] = {2, 2}, strides[] = {1, 2};
  int deletion_count = 0;
  DLManagedTensor tensor = {{values, {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape, strides, 4},
                            &deletion_count,
                            count_deletion};
  cuhash_array array = {0};
  CHECK_STATUS(CUHASH_INVALID, "contiguous", cuhash_from_dlpack(context, &tensor, &array, &error));
  tensor.dl_tensor.strides = NULL;
  tensor.dl_tensor.dtype.lanes = 2;
  CHECK_STATUS(CUHASH_INVALID, "2 lanes", cuhash_from_dlpack(context, &tensor, &array, &error));
  tensor.dl_tensor.dtype.lanes = 1;
  tensor.dl_tensor.device.device_type = kDLCUDA;
  CHECK_STATUS(CUHASH_INVALID, "on cpu", cuhash_from_dlpack(context, &tensor, &array, &error));
  tensor.dl_tensor.device.device_type = kDLCPU;
  CHECK_OK(cuhash_from_dlpack(context, &tensor, &array, &error));
  CHECK(array_equals(context, &array, values + 1, 4) && deletion_count == 0);
  cuhash_release(&array);
  CHECK(deletion_count == 1);
}

int main(void) {
  cuhash_context *context = create_context(CUHASH_CPU);
  test_versioned_round_trip(context);
  test_read_only_tensor(context);
  test_round_trip_of_each_dtype(context);
  test_import_validates_tensor(context);
  cuhash_context_free(context);
  return 0;
}
