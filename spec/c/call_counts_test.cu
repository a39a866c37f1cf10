// The launches, waits and argument bytes of each call at the size of a scan, where they are most of
// its time. Only the emulator counts them.
#include <vector>

#include "gpu_fixture.cuh"

#ifdef CUDA_EMULATOR
namespace {

using emulator::CallCounts;

constexpr int64_t kRowCount = 100000;

// The priority runs this before the back end's thresholds are initialised.
__attribute__((constructor(101))) void select_production_thresholds() {
  setenv("CUHASH_EMULATE_PRODUCTION_THRESHOLDS", "1", 1);
}

// Checks the counts of `body`. `expected.argument_bytes` is an upper bound.
template <class Body>
void check_counts(CallCounts expected, Body body) {
  CallCounts before = emulator::get_call_counts();
  body();
  CallCounts after = emulator::get_call_counts();
  auto get_count = [&](size_t CallCounts::*counter) { return after.*counter - before.*counter; };
  (void)fprintf(stderr, "  %zu launches, %zu memsets, %zu copies, %zu waits, %zu argument bytes\n",
                get_count(&CallCounts::launch_count), get_count(&CallCounts::memset_count),
                get_count(&CallCounts::copy_count), get_count(&CallCounts::wait_count),
                get_count(&CallCounts::argument_bytes));
  for (auto counter : {&CallCounts::launch_count, &CallCounts::memset_count,
                       &CallCounts::copy_count, &CallCounts::wait_count}) {
    CHECK(get_count(counter) == expected.*counter);
  }
  CHECK(get_count(&CallCounts::argument_bytes) <= expected.argument_bytes);
}

// A GPU context after its first build, which zeroes its counters, and a CPU context for reference.
struct Fixture {
  TableFixture warmed_up{nullptr};
  cuhash_context *gpu = warmed_up.context, *cpu = create_context(CUHASH_CPU);
  cuhash_array input = {};

  // `input` becomes a sloping surface with each cell `repeat_count` times, and with a leading batch
  // column if `dims` is 4. Floats lie in the middle of their cells.
  template <class T>
  Fixture(T, cuhash_dtype dtype, int dims, int repeat_count) {
    std::vector<T> values;
    for (int64_t row = 0; row < kRowCount; row++) {
      int64_t cell = row * 7919 % (kRowCount / repeat_count), x = cell / 300, y = cell % 300;
      int64_t batch = x / 100;
      if (dims == 4) values.push_back((T)batch);
      for (int64_t coordinate : {x - 50, y - 50, (x + 2 * y) / 5})
        values.push_back((T)coordinate + (T)0.5);
    }
    cuhash_array source = {values.data(), dtype, CUHASH_CPU, 2, {kRowCount, dims}, nullptr};
    CHECK_OK(cuhash_copy(gpu, &source, &input, &error));
    CHECK_OK(cuhash_copy(cpu, &source, &host_input, &error));
  }
  Fixture(const Fixture &) = delete;
  ~Fixture() {
    release_arrays({&input, &host_input});
    cuhash_context_free(cpu);
  }

  void check_equal(const cuhash_array &actual, const cuhash_array &expected) const {
    CHECK(cuhash_bytes(&actual) == cuhash_bytes(&expected));
    std::vector<char> bytes(cuhash_bytes(&actual));
    cuhash_array copy = expected;
    copy.data = bytes.data();
    copy.owner = nullptr;
    CHECK_OK(cuhash_copy(gpu, &actual, &copy, &error));
    CHECK(memcmp(bytes.data(), expected.data, bytes.size()) == 0);
  }

  cuhash_array host_input = {};
};

void check_table_calls(int dims, int repeat_count) {
  Fixture fixture(int32_t{}, CUHASH_I32, dims, repeat_count);
  cuhash_table *table = nullptr, *reference = nullptr;
  cuhash_array rows = {}, map = {}, expected_rows = {}, expected_map = {};
  check_counts({.launch_count = 2, .wait_count = 1, .argument_bytes = 384}, [&] {
    CHECK_OK(cuhash_build(fixture.gpu, &fixture.input, dims == 4, &table, &error));
  });
  check_counts({.launch_count = 1, .argument_bytes = 256}, [&] {
    CHECK_OK(cuhash_neighbors(table, &fixture.input, nullptr, 1, &map, &error));
  });
  check_counts({.launch_count = 1, .argument_bytes = 256},
               [&] { CHECK_OK(cuhash_query(table, &fixture.input, 1, &rows, &error)); });

  CHECK_OK(cuhash_build(fixture.cpu, &fixture.host_input, dims == 4, &reference, &error));
  CHECK_OK(cuhash_query(reference, &fixture.host_input, 1, &expected_rows, &error));
  CHECK_OK(cuhash_neighbors(reference, &fixture.host_input, nullptr, 1, &expected_map, &error));
  fixture.check_equal(rows, expected_rows);
  fixture.check_equal(map, expected_map);
  release_arrays({&rows, &map, &expected_rows, &expected_map});
  cuhash_table_free(table);
  cuhash_table_free(reference);
}

template <class T>
void check_voxelize(cuhash_dtype dtype, cuhash_grid grid) {
  Fixture fixture(T{}, dtype, 3, 5);
  cuhash_groups groups = {}, expected = {};
  check_counts({.launch_count = 5, .wait_count = 1, .argument_bytes = 1024}, [&] {
    CHECK_OK(cuhash_voxelize(fixture.gpu, &fixture.input, &grid, nullptr, 1, &groups, &error));
  });
  CHECK_OK(cuhash_voxelize(fixture.cpu, &fixture.host_input, &grid, nullptr, 1, &expected, &error));
  for (auto member : {&cuhash_groups::coords, &cuhash_groups::inverse, &cuhash_groups::counts,
                      &cuhash_groups::first}) {
    fixture.check_equal(groups.*member, expected.*member);
  }
  cuhash_groups_release(&groups);
  cuhash_groups_release(&expected);
}

void test_table_of_distinct_keys() { check_table_calls(3, 1); }
void test_table_of_repeated_batched_keys() { check_table_calls(4, 10); }

void test_voxelize_f32() {
  const double size = 1;
  check_voxelize<float>(CUHASH_F32, {.size = {&size, 1}});
}

void test_voxelize_f64_with_a_grid_per_axis() {
  const double size[] = {0.5, 2, 3}, origin[] = {0.25, -7, 1};
  check_voxelize<double>(CUHASH_F64, {.size = {size, 3}, .origin = {origin, 3}});
}

}  // namespace

int main(int argc, char **argv) {
  return run_test_cases(
      argc, argv,
      {TEST_CASE(test_table_of_distinct_keys), TEST_CASE(test_table_of_repeated_batched_keys),
       TEST_CASE(test_voxelize_f32), TEST_CASE(test_voxelize_f64_with_a_grid_per_axis)});
}
#else
int main() { return EXIT_SKIPPED; }
#endif
