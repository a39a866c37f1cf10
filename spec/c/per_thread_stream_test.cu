// A context whose stream is cudaStreamPerThread, which is a different stream in each thread.
#include <thread>
#include <vector>

#include "gpu_fixture.cuh"

namespace {

template <class Body>
void run_on_new_thread(Body body) {
  std::thread(body).join();
}

void synchronize_thread_stream() { CHECK_CUDA(cudaStreamSynchronize(cudaStreamPerThread)); }

void test_queued_result_is_not_reused() {
  TableFixture gpu(cudaStreamPerThread);
  cuhash_array first_key = gpu.upload_value(10), second_key = gpu.upload_value(20);
  cuhash_array warmup_row = gpu.query_keys(first_key), row = {};
  synchronize_thread_stream();
  stall_stream(cudaStreamPerThread);
  cuhash_array discarded_row = gpu.query_keys(first_key);
  cuhash_release(&discarded_row);
  run_on_new_thread([&] {
    row = gpu.query_keys(second_key);
    synchronize_thread_stream();
  });
  synchronize_thread_stream();
  CHECK(gpu.has_value(row, 2));
  release_arrays({&first_key, &second_key, &warmup_row, &row});
}

void test_block_is_not_reused_before_host_kernel_reads_it() {
  TableFixture gpu(cudaStreamPerThread);
  cuhash_array source = gpu.upload_value(7), copy = gpu.upload_value(0), other = {};
  synchronize_thread_stream();
  copy_after_delay(cudaStreamPerThread, copy.data, source.data);
  cuhash_release(&source);
  run_on_new_thread([&] {
    other = gpu.upload_value(8);
    synchronize_thread_stream();
  });
  CHECK(gpu.has_value(copy, 7));
  release_arrays({&copy, &other});
}

void test_result_is_read_on_other_thread() {
  TableFixture gpu(cudaStreamPerThread);
  cuhash_array key = gpu.upload_value(30), row = gpu.query_key(0);
  stall_stream(cudaStreamPerThread);
  CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  run_on_new_thread([&] { CHECK(gpu.has_value(row, 3)); });
  release_arrays({&key, &row});
}

void check_table_is_freed_on_other_thread(cuhash_allocator allocator) {
  TableFixture gpu(cudaStreamPerThread, allocator);
  cuhash_array key = gpu.upload_value(30), row = gpu.query_key(0);
  stall_stream(cudaStreamPerThread);
  CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  run_on_new_thread([&] {
    cuhash_table_free(gpu.table);
    gpu.table = nullptr;
    cuhash_trim(gpu.context);
  });
  CHECK(gpu.has_value(row, 3));
  release_arrays({&key, &row});
}

void test_table_is_freed_on_other_thread() {
  PoolAllocator allocator;
  check_table_is_freed_on_other_thread({});
  check_table_is_freed_on_other_thread(allocator.get_callbacks());
}

void test_inserts_are_built_on_other_thread() {
  TableFixture gpu(cudaStreamPerThread);
  cuhash_array key = gpu.upload_value(40);
  stall_stream(cudaStreamPerThread);
  CHECK_OK(cuhash_insert(gpu.table, &key, &error));
  run_on_new_thread([&] {
    cuhash_array row = gpu.query_key(40);
    CHECK(gpu.has_value(row, 4));
    cuhash_release(&row);
  });
  cuhash_release(&key);
}

void test_stream_is_set_on_other_thread() {
  Stream stream;
  TableFixture gpu(stream);
  cuhash_array key = gpu.upload_value(30), row = gpu.query_key(0);
  stall_stream(stream);
  CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error));
  run_on_new_thread([&] { CHECK_OK(cuhash_set_stream(gpu.context, cudaStreamPerThread, &error)); });
  CHECK(gpu.has_value(row, 3));
  stall_stream(cudaStreamPerThread);
  CHECK_OK(cuhash_query(gpu.table, &key, 0, &row, &error));
  run_on_new_thread([&] { CHECK_OK(cuhash_set_stream(gpu.context, stream, &error)); });
  CHECK(gpu.has_value(row, 2));
  release_arrays({&key, &row});
}

void test_graph_follows_work_of_other_thread() {
  TableFixture gpu(cudaStreamPerThread);
  cuhash_array source = gpu.upload_value(30), key = gpu.upload_value(10), row = gpu.query_key(0);
  synchronize_thread_stream();
  stall_stream(cudaStreamPerThread);
  CHECK_OK(cuhash_copy(gpu.context, &source, &key, &error));
  run_on_new_thread([&] {
    capture_and_replay(cudaStreamPerThread,
                       [&] { CHECK_OK(cuhash_query(gpu.table, &key, 1, &row, &error)); });
  });
  CHECK(gpu.has_value(row, 3));
  release_arrays({&source, &key, &row});
}

void test_operand_of_other_context_is_ready() {
  Stream stream;
  TableFixture producer(cudaStreamPerThread), consumer(stream);
  cuhash_array source = producer.upload_value(30), key = producer.upload_value(10);
  synchronize_thread_stream();
  stall_stream(cudaStreamPerThread);
  CHECK_OK(cuhash_copy(producer.context, &source, &key, &error));
  run_on_new_thread([&] {
    cuhash_array row = consumer.query_keys(key);
    CHECK(consumer.has_value(row, 3));
    cuhash_release(&row);
  });
  release_arrays({&source, &key});
}

// Builds share the context's counters and its cached blocks.
void test_threads_build_concurrently() {
  constexpr int kThreadCount = 4, kRoundCount = 10;
  TableFixture gpu(cudaStreamPerThread);
  std::vector<std::thread> threads;
  threads.reserve(kThreadCount);
  for (int32_t index = 0; index < kThreadCount; index++) {
    threads.emplace_back([&, index] {
      for (int32_t round = 0; round < kRoundCount; round++) {
        std::vector<int32_t> keys(100 * (index + 1) + round);
        for (size_t row = 0; row < keys.size(); row++) keys[row] = 3 * (int32_t)row + index;
        cuhash_array coords = make_host_vector(keys.data(), (int64_t)keys.size());
        cuhash_table *table = nullptr;
        cuhash_stats stats;
        int32_t row = -1;
        CHECK_OK(cuhash_build(gpu.context, &coords, false, &table, &error));
        CHECK_OK(cuhash_table_stats(table, &stats, &error));
        CHECK_OK(cuhash_find(table, &keys.back(), 1, &row, &error));
        CHECK(stats.keys == coords.shape[0] && row == coords.shape[0] - 1);
        cuhash_table_free(table);
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(argc, argv,
                        {TEST_CASE(test_queued_result_is_not_reused),
                         TEST_CASE(test_block_is_not_reused_before_host_kernel_reads_it),
                         TEST_CASE(test_result_is_read_on_other_thread),
                         TEST_CASE(test_table_is_freed_on_other_thread),
                         TEST_CASE(test_inserts_are_built_on_other_thread),
                         TEST_CASE(test_stream_is_set_on_other_thread),
                         TEST_CASE(test_graph_follows_work_of_other_thread),
                         TEST_CASE(test_operand_of_other_context_is_ready),
                         TEST_CASE(test_threads_build_concurrently)});
}
