// Runs a grid one block at a time, with each thread as a fiber. Sanitizers cannot follow the jumps
// between stacks, so this file is compiled without them.
#include <sys/mman.h>
#include <ucontext.h>

#include "emulator.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace ch {
thread_local uint4 dynamic_shared[emulator::kMaxSharedBytes / sizeof(uint4)];
}

namespace emulator {
namespace {

constexpr unsigned kMaxThreadCount = 1024;
constexpr size_t kStackBytes = 128 << 10;
constexpr unsigned char kGarbage = 0xA5;

enum class State { kReady, kAtBarrier, kDone };

struct Fiber {
  void *jump_buffer[5];
  State state;
  bool is_started;
};

Fiber fibers[kMaxThreadCount];
void *scheduler_jump_buffer[5];
const std::function<void()> *kernel;
int vote_count, last_vote_count;
unsigned round_count;

__attribute__((noinline)) void jump_to(void **target) { __builtin_longjmp(target, 1); }

// Unlike swapcontext, this makes no system call.
__attribute__((noinline)) void switch_context(void **source, void **target) {
  if (!__builtin_setjmp(source)) jump_to(target);
}

void suspend_fiber(State state) {
  Fiber &self = fibers[threadIdx.x];
  self.state = state;
  switch_context(self.jump_buffer, scheduler_jump_buffer);
}

void run_fiber() {
  for (;;) {
    (*kernel)();
    suspend_fiber(State::kDone);
  }
}

__attribute__((noinline)) void start_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // Stacks of unequal length do not all start in the same cache sets.
  context.uc_stack.ss_size = kStackBytes - (size_t)(threadIdx.x % 64) * 320;
  makecontext(&context, run_fiber, 0);
  if (!__builtin_setjmp(scheduler_jump_buffer)) setcontext(&context);
}

void resume_fiber(unsigned thread) {
  threadIdx.x = thread;
  if (std::exchange(fibers[thread].is_started, true)) {
    switch_context(scheduler_jump_buffer, fibers[thread].jump_buffer);
  } else {
    start_fiber();
  }
}

// A permutation of 0 to count - 1 that differs in each `round`.
unsigned permute_index(unsigned position, unsigned count, unsigned round) {
  unsigned rotated = (position + round / 2 * 37) % count;
  return round % 2 ? count - 1 - rotated : rotated;
}

void run_block() {
  unsigned count = blockDim.x, waiting_count = 0, done_count = 0;
  for (unsigned thread = 0; thread < count; thread++) fibers[thread].state = State::kReady;
  while (done_count < count) {
    unsigned round = round_count++;
    for (unsigned position = 0; position < count; position++) {
      unsigned thread = permute_index(position, count, round);
      if (fibers[thread].state != State::kReady) continue;
      resume_fiber(thread);
      waiting_count += fibers[thread].state == State::kAtBarrier;
      done_count += fibers[thread].state == State::kDone;
    }
    if (waiting_count && done_count)
      abort_with_message("some threads of a block exited while others wait at a barrier");
    if (waiting_count < count) continue;
    last_vote_count = std::exchange(vote_count, 0);
    waiting_count = 0;
    for (unsigned thread = 0; thread < count; thread++) fibers[thread].state = State::kReady;
  }
}

}  // namespace

void yield() { suspend_fiber(State::kReady); }

void run_grid(const cudaLaunchConfig_t &config, const std::function<void()> &thread) {
  auto *shared = (unsigned char *)ch::dynamic_shared;
  size_t checked_bytes = std::min(config.dynamicSmemBytes + 1024, kMaxSharedBytes);
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  kernel = &thread;
  unsigned block_count = gridDim.x * gridDim.y, round = round_count++;
  for (unsigned position = 0; position < block_count; position++) {
    unsigned block = permute_index(position, block_count, round);
    blockIdx = dim3(block % gridDim.x, block / gridDim.x, 0);
    memset(shared, kGarbage, checked_bytes);
    run_block();
    for (size_t offset = config.dynamicSmemBytes; offset < checked_bytes; offset++) {
      if (shared[offset] != kGarbage) abort_with_message("a block wrote past its shared memory");
    }
  }
}

}  // namespace emulator

int __syncthreads_count(int predicate) {
  emulator::vote_count += predicate != 0;
  emulator::suspend_fiber(emulator::State::kAtBarrier);
  return emulator::last_vote_count;
}
