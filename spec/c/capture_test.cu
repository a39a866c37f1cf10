// Calls that a CUDA graph cannot contain are rejected, and frees leave a capture valid.
#include <vector>

#include "cuhash_device.h"
#include "gpu_fixture.cuh"

#define CHECK_REJECTED(call) CHECK_STATUS(CUHASH_INVALID, "captured into a CUDA graph", call)

namespace {

void check_allocation_is_rejected(cuhash_allocator allocator) {
  Stream stream;
  TableFixture gpu(stream, allocator);
  cuhash_array key = gpu.upload_value(20), row = gpu.upload_value(-1), key_i64 = {}, result = {};
  CHECK_OK(cuhash_convert(gpu.context, &key, CUHASH_I64, &key_i64, &error));
  capture_and_replay(stream, [&] {
    cuhash_table *table = nullptr;
    CHECK_REJECTED(cuhash_query(gpu.table, &key, 1, &result, &error));
    CHECK_REJECTED(cuhash_query(gpu.table, &key_i64, 1, &row, &error));
    CHECK_REJECTED(cuhash_build(gpu.context, &key, false, &table, &error));
    CHECK(!result.data && !table);
    CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  });
  result = gpu.query_key(30);
  CHECK(gpu.has_value(row, 2) && gpu.has_value(result, 3));
  release_arrays({&key, &row, &key_i64, &result});
}

void test_allocation_is_rejected() { check_allocation_is_rejected({}); }

void test_allocation_from_host_allocator_is_rejected() {
  PoolAllocator allocator;
  check_allocation_is_rejected(allocator.get_callbacks());
}

void test_waits_and_host_transfers_are_rejected() {
  Stream stream;
  TableFixture gpu(stream);
  cuhash_context *cpu = create_context(CUHASH_CPU);
  int32_t values[1024] = {};
  cuhash_array host_small = make_host_vector(values, 1),
               host_large = make_host_vector(values, 1024);
  cuhash_array key = gpu.upload_value(20), row = gpu.upload_value(-1), large = {}, result = {};
  CHECK_OK(cuhash_copy(gpu.context, &host_large, &large, &error));
  capture_and_replay(stream, [&] {
    cuhash_lookup lookup;
    CHECK_REJECTED(cuhash_sync(gpu.context, &error));
    CHECK_REJECTED(cuhash_table_lookup(gpu.table, CUHASH_VERSION, &lookup, &error));
    CHECK_REJECTED(cuhash_copy(gpu.context, &key, &host_small, &error));
    CHECK_REJECTED(cuhash_copy(gpu.context, &large, &host_large, &error));
    CHECK_REJECTED(cuhash_copy(cpu, &key, &result, &error));
    CHECK_REJECTED(cuhash_copy(gpu.context, &host_small, &key, &error));
    CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  });
  CHECK(gpu.has_value(row, 2) && values[0] == 0);
  release_arrays({&key, &row, &large});
  cuhash_context_free(cpu);
}

void test_edits_are_rejected() {
  Stream stream;
  TableFixture gpu(stream);
  cuhash_array key = gpu.upload_value(40);
  for (int i = 0; i < 2; i++) CHECK_OK(cuhash_insert(gpu.table, &key, &error));
  capture_and_replay(stream, [&] {
    stall_stream(stream);
    CHECK_REJECTED(cuhash_insert(gpu.table, &key, &error));
    CHECK_REJECTED(cuhash_erase_keys(gpu.table, &key, &error));
  });
  cuhash_stats stats;
  CHECK_OK(cuhash_table_stats(gpu.table, &stats, &error));
  CHECK(stats.keys == 4 && stats.rows == 5);
  cuhash_release(&key);
}

// Frees its memory with cudaFree, which would invalidate a capture.
struct ExternalBuffer {
  void *memory = nullptr;

  cuhash_array borrow_array(cuhash_context *context) {
    CHECK_CUDA(cudaMalloc(&memory, sizeof(int32_t)));
    cuhash_array array = {memory, CUHASH_I32, CUHASH_CUDA(0), 1, {1}, nullptr};
    CHECK_OK(cuhash_borrow(context, &array, free_memory, this, &error));
    return array;
  }
  static void free_memory(void *user) {
    auto *self = (ExternalBuffer *)user;
    CHECK_CUDA(cudaFree(self->memory));
    self->memory = nullptr;
  }
};

// More blocks than a context caches, and one that is too large for its cache.
std::vector<cuhash_array> allocate_garbage(const TableFixture &gpu) {
  std::vector<cuhash_array> arrays(100);
  for (cuhash_array &array : arrays) array = gpu.upload_value(0);
  arrays.push_back({nullptr, CUHASH_U8, CUHASH_CUDA(0), 1, {(64 << 20) + 1}, nullptr});
  CHECK_OK(cuhash_allocate(gpu.context, &arrays.back(), &error));
  return arrays;
}

// Releases arrays of a context on `context_stream` while `captured_stream` is captured.
void check_release_keeps_capture_valid(cudaStream_t context_stream, cudaStream_t captured_stream,
                                       cuhash_allocator allocator) {
  TableFixture gpu(context_stream, allocator);
  size_t table_bytes = cuhash_memory_used(gpu.context);
  ExternalBuffer external;
  std::vector<cuhash_array> garbage = allocate_garbage(gpu);
  garbage.push_back(external.borrow_array(gpu.context));
  capture_and_replay(captured_stream, [&] {
    stall_stream(captured_stream);
    for (cuhash_array &array : garbage) cuhash_release(&array);
    cuhash_trim(gpu.context);
    CHECK(cuhash_memory_usage(gpu.context).used >= table_bytes);
  });
  CHECK_OK(cuhash_sync(gpu.context, &error));
  CHECK(!external.memory && cuhash_memory_used(gpu.context) == table_bytes);
}

void test_release_keeps_capture_valid() {
  Stream stream;
  check_release_keeps_capture_valid(stream, stream, {});
}

void test_release_to_host_allocator_keeps_capture_valid() {
  Stream stream;
  PoolAllocator allocator;
  check_release_keeps_capture_valid(stream, stream, allocator.get_callbacks());
}

void test_release_keeps_capture_of_other_stream_valid() {
  Stream stream, other_stream, blocking_stream(cudaStreamDefault);
  PoolAllocator allocator;
  for (cuhash_allocator callbacks : {cuhash_allocator{}, allocator.get_callbacks()}) {
    check_release_keeps_capture_valid(stream, other_stream, callbacks);
    check_release_keeps_capture_valid(nullptr, other_stream, callbacks);
    check_release_keeps_capture_valid(nullptr, blocking_stream, callbacks);
  }
}

void test_other_context_works_during_capture() {
  Stream captured_stream, stream;
  capture_and_replay(captured_stream, [&] {
    stall_stream(captured_stream);
    TableFixture gpu(stream);
    cuhash_array row = gpu.query_key(30);
    CHECK(gpu.has_value(row, 3));
    cuhash_release(&row);
  });
}

void test_last_handle_is_freed_during_capture() {
  Stream stream;
  PoolAllocator allocator;
  for (cuhash_allocator callbacks : {cuhash_allocator{}, allocator.get_callbacks()}) {
    ExternalBuffer external;
    cuhash_array borrowed = {}, row = {};
    {
      TableFixture gpu(stream, callbacks);
      borrowed = external.borrow_array(gpu.context);
      row = gpu.query_key(10);
      copy_after_delay(stream, borrowed.data, row.data);
    }
    capture_and_replay(stream, [&] {
      stall_stream(stream);
      release_arrays({&borrowed, &row});
    });
    CHECK(!external.memory);
  }
}

void test_stream_is_set_during_capture() {
  Stream old_stream, stream;
  TableFixture gpu(old_stream);
  cuhash_array source = gpu.upload_value(30), key = gpu.upload_value(10), row = gpu.query_key(0);
  copy_after_delay(old_stream, key.data, source.data);
  capture_and_replay(stream, [&] {
    CHECK_OK(cuhash_set_stream(gpu.context, stream, &error));
    CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  });
  CHECK(gpu.has_value(row, 3));
  release_arrays({&source, &key, &row});
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(
      argc, argv,
      {TEST_CASE(test_allocation_is_rejected),
       TEST_CASE(test_allocation_from_host_allocator_is_rejected),
       TEST_CASE(test_waits_and_host_transfers_are_rejected), TEST_CASE(test_edits_are_rejected),
       TEST_CASE(test_release_keeps_capture_valid),
       TEST_CASE(test_release_to_host_allocator_keeps_capture_valid),
       TEST_CASE(test_release_keeps_capture_of_other_stream_valid),
       TEST_CASE(test_other_context_works_during_capture),
       TEST_CASE(test_last_handle_is_freed_during_capture),
       TEST_CASE(test_stream_is_set_during_capture)});
}
