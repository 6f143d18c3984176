// Runs a grid on one CPU thread. Each CUDA thread is a fiber that runs until it meets a barrier or a
// shuffle. One warp gets as far ahead of the next as the barriers allow, so a missing barrier shows.
#include <cuda_runtime.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <utility>

#include "common/cuda/ptx/cp_async.cuh"

namespace emulator {
namespace {

constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;
constexpr std::size_t kStackBytes = std::size_t{128} * 1024;

enum class Status : std::uint8_t { kDone, kReady, kAtShuffle, kAtBarrier };

// ucontext only starts a fiber. Switching with it would cost two system calls.
struct Context {
  void* registers[5];
};

struct Fiber {
  Context context;
  bool started = false;
  Status status = Status::kDone;
  dim3 index;
  unsigned exchanges = 0;
  CopyQueue copies;
};

Fiber fibers[kMostThreads];
Context scheduler;
int current = 0;
const std::function<void()>* running = nullptr;
void* shared_memory = nullptr;
Writes* hidden = nullptr;            // from the present block, until it awaits them
std::array<Words, kWarp> offers[2];  // two, so that a lane may offer again while others still read

[[gnu::noipa, gnu::no_sanitize("address", "undefined")]] void jump(Context& to) {
  __builtin_longjmp(to.registers, 1);
}

[[gnu::noipa, gnu::no_sanitize("address", "undefined")]] void switch_to(Context& from, Context& to) {
  if (__builtin_setjmp(from.registers) == 0) jump(to);
}

void pause(Status status) {
  fibers[current].status = status;
  switch_to(fibers[current].context, scheduler);
}

void fiber_main() {
  while (true) {
    (*running)();
    pause(Status::kDone);
  }
}

[[gnu::noipa, gnu::no_sanitize("address", "undefined")]] void start_fiber() {
  static ucontext_t fresh;
  getcontext(&fresh);
  fresh.uc_stack.ss_sp =
      mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  fresh.uc_stack.ss_size = kStackBytes;
  makecontext(&fresh, fiber_main, 0);
  if (__builtin_setjmp(scheduler.registers) == 0) setcontext(&fresh);
}

void resume(int thread) {
  Fiber& fiber = fibers[current = thread];
  threadIdx = fiber.index;
  if (std::exchange(fiber.started, true)) return switch_to(scheduler, fiber.context);
  start_fiber();
}

// Until each of its lanes is done or at a barrier. Returns whether any is at a barrier.
bool run_warp(int first, int end) {
  while (true) {
    int at_shuffle = 0;
    bool at_barrier = false;
    for (int thread = first; thread < end; ++thread) {
      if (fibers[thread].status != Status::kDone) resume(thread);
      at_shuffle += static_cast<int>(fibers[thread].status == Status::kAtShuffle);
      at_barrier = at_barrier || fibers[thread].status == Status::kAtBarrier;
    }
    if (at_shuffle == 0) return at_barrier;
    if (at_shuffle != kWarp) {
      static_cast<void>(
          std::fputs("emulator: only part of a warp reached a warp-wide instruction\n", stderr));
      std::abort();
    }
  }
}

void reveal() {
  if (hidden != nullptr) swap_into_memory(*std::exchange(hidden, nullptr));
}

void run_block() {
  const int threads = static_cast<int>(blockDim.x * blockDim.y * blockDim.z);
  for (int thread = 0; thread < threads; ++thread) {
    Fiber& fiber = fibers[thread];
    fiber.status = Status::kReady;
    fiber.index = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    fiber.exchanges = 0;
    fiber.copies.closed.clear();
  }
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (int first = 0; first < threads; first += kWarp)
      waiting |= run_warp(first, std::min(threads, first + kWarp));
  }
}

}  // namespace

void run_grid(dim3 grid, dim3 block, std::size_t shared_bytes, Writes unseen,
              const std::function<void()>& kernel) {
  gridDim = grid;
  blockDim = block;
  running = &kernel;
  std::vector<std::uint8_t> shared(shared_bytes);
  shared_memory = shared.data();
  for (unsigned i = 0; i < grid.x * grid.y * grid.z; ++i) {
    blockIdx = {i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y};
    std::ranges::fill(shared, 0xff);  // NaN in every format
    swap_into_memory(unseen);
    hidden = &unseen;
    run_block();
    reveal();
  }
}

void block_barrier() { pause(Status::kAtBarrier); }

// The block's threads all get this far first, so that each of them runs ahead of the wait.
void await_unseen_writes() {
  if (hidden == nullptr || hidden->empty()) return;
  block_barrier();
  reveal();
}

void* dynamic_shared() { return shared_memory; }
int thread_in_block() { return current; }
unsigned exchanges() { return fibers[current].exchanges; }

void require_ampere(const char* instruction) {
  if (card.architecture >= 80) return;
  static_cast<void>(std::fprintf(stderr, "emulator: Turing has no %s\n", instruction));
  std::abort();
}

CopyQueue& copy_queue() { return fibers[current].copies; }

const std::array<Words, kWarp>& exchange(const Words& mine) {
  std::array<Words, kWarp>& offered = offers[fibers[current].exchanges++ % 2];
  offered[current % kWarp] = mine;
  pause(Status::kAtShuffle);
  return offered;
}

}  // namespace emulator
