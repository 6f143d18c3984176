// Runs a grid on one CPU thread. Each CUDA thread is a fiber that runs until it meets a barrier or a
// shuffle. One warp gets as far ahead of the next as the barriers allow, so a missing barrier shows.
// Blocks run one after another. Those of a cooperative launch or of a cluster take turns, each until it waits
// for another.
#include <cuda_runtime.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <deque>
#include <utility>

#include "common/cuda/ptx/cp_async.cuh"

namespace emulator {
namespace {

constexpr int kWarp = 32;
constexpr std::size_t kStackBytes = std::size_t{128} * 1024;

enum class Status : std::uint8_t { kDone, kReady, kAtShuffle, kAtBarrier, kAwaitsSignal };

// ucontext only starts a fiber. Switching with it would cost two system calls.
struct Context {
  void* registers[5];
};

struct Fiber {
  Context context;
  bool started = false;
  Status status = Status::kDone;
  dim3 index;
  int barrier = 0;  // its number, which is 0 for the whole block's
  unsigned exchanges = 0;
  unsigned cluster_arrivals = 0;
  std::uint64_t signals_seen = 0;
  CopyQueue copies;
};

// The fibers are kept for later launches.
struct Block {
  std::deque<Fiber> fibers;
  std::vector<std::uint8_t> shared;
  std::array<Words, kWarp> offers[kWarp]
                                 [2];  // a warp has two, so that a lane may offer again while others read
  dim3 index;
};

std::deque<Block> residents;
Block* block = nullptr;
Fiber* fiber = nullptr;
int current = 0;
std::array<int, 4> partial_barrier_threads;  // by number
unsigned threads_together = 0;
unsigned cluster_arrivals = 0;  // of all those, over all phases
Context scheduler;
const std::function<void()>* running = nullptr;
Writes* hidden = nullptr;  // from the present block, until it awaits them

[[gnu::noipa, gnu::no_sanitize("address", "undefined")]] void jump(Context& to) {
  __builtin_longjmp(to.registers, 1);
}

[[gnu::noipa, gnu::no_sanitize("address", "undefined")]] void switch_to(Context& from, Context& to) {
  if (__builtin_setjmp(from.registers) == 0) jump(to);
}

void pause(Status status) {
  fiber->status = status;
  switch_to(fiber->context, scheduler);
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
  fiber = &block->fibers[current = thread];
  threadIdx = fiber->index;
  if (std::exchange(fiber->started, true)) return switch_to(scheduler, fiber->context);
  start_fiber();
}

[[noreturn]] void fail(const char* reason) {
  static_cast<void>(std::fprintf(stderr, "emulator: %s\n", reason));
  std::abort();
}

int block_threads() { return static_cast<int>(blockDim.x * blockDim.y * blockDim.z); }

bool may_run(const Fiber& one) {
  return one.status == Status::kReady || (one.status == Status::kAwaitsSignal && one.signals_seen != signals);
}

// Until each of its lanes is done or has to wait for another warp. Returns whether any ran. At a warp-wide
// instruction, lanes wait for those that still await a signal.
bool run_warp(int first, int end) {
  bool ran = false;
  for (bool all_at_shuffle = false;;) {
    int at_shuffle = 0;
    int awaiting = 0;
    for (int thread = first; thread < end; ++thread) {
      const Fiber& one = block->fibers[thread];
      if (all_at_shuffle || may_run(one)) {
        ran = true;
        resume(thread);
      }
      at_shuffle += static_cast<int>(one.status == Status::kAtShuffle);
      awaiting += static_cast<int>(one.status == Status::kAwaitsSignal);
    }
    if (at_shuffle == 0 || awaiting > 0) return ran;
    if (at_shuffle != kWarp) fail("only part of a warp reached a warp-wide instruction");
    all_at_shuffle = true;
  }
}

// Lets those go on that stand at it, if they are enough. Threads that are done count for the whole block's.
bool open_barrier(int number, int threads) {
  if (threads == 0) return false;  // this kernel has no such barrier
  const auto waits = [&](const Fiber& one) {
    return one.status == Status::kAtBarrier && one.barrier == number;
  };
  const auto first = block->fibers.begin();
  const auto last = first + block_threads();
  const auto arrived = std::count_if(first, last, waits);
  if (arrived == 0) return false;
  if (arrived + (number == 0 ? std::ranges::count(first, last, Status::kDone, &Fiber::status) : 0) < threads)
    return false;
  std::for_each(first, last, [&](Fiber& one) {
    if (waits(one)) one.status = Status::kReady;
  });
  return true;
}

void reveal() {
  if (hidden != nullptr) swap_into_memory(*std::exchange(hidden, nullptr));
}

void start_block(Block& one, unsigned number, std::size_t shared_bytes) {
  one.index = {number % gridDim.x, number / gridDim.x % gridDim.y, number / gridDim.x / gridDim.y};
  one.shared = std::vector<std::uint8_t>(shared_bytes, 0xff);  // NaN in every format
  one.fibers.resize(std::max<std::size_t>(one.fibers.size(), block_threads()));
  for (int thread = 0; thread < block_threads(); ++thread) {
    Fiber& next = one.fibers[thread];
    next.status = Status::kReady;
    next.index = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    next.exchanges = next.cluster_arrivals = 0;
    next.copies.closed.clear();
  }
}

// Until it is done or has to wait for another block. Returns whether it ran at all.
bool run_block(Block& one) {
  block = &one;
  blockIdx = one.index;
  const int threads = block_threads();
  for (bool ran = false;; ran = true) {
    bool moved = false;
    for (int first = 0; first < threads; first += kWarp)
      moved |= run_warp(first, std::min(threads, first + kWarp));
    moved |= open_barrier(0, threads);
    for (int number = 1; number < std::ssize(partial_barrier_threads); ++number)
      moved |= open_barrier(number, partial_barrier_threads.at(number));
    if (!moved) return ran;
  }
}

void run_together(unsigned first, unsigned count, std::size_t shared_bytes) {
  residents.resize(std::max<std::size_t>(residents.size(), count));
  threads_together = count * block_threads();
  cluster_arrivals = 0;
  for (unsigned i = 0; i < count; ++i) start_block(residents[i], first + i, shared_bytes);
  // An earlier block always goes first, so it gets as far ahead of the others as it can.
  for (unsigned i = 0; i < count;) i = run_block(residents[i]) && i > 0 ? 0 : i + 1;
  for (unsigned i = 0; i < count; ++i) {
    for (const Fiber& one : residents[i].fibers) {
      if (one.status != Status::kDone) fail("a thread waits for something that never comes");
    }
  }
}

}  // namespace

void run_grid(dim3 grid, dim3 threads, std::size_t shared_bytes, unsigned together, Writes unseen,
              const std::function<void()>& kernel) {
  gridDim = grid;
  blockDim = threads;
  running = &kernel;
  partial_barrier_threads = {};
  const unsigned blocks = grid.x * grid.y * grid.z;
  for (unsigned first = 0; first < blocks; first += together) {
    swap_into_memory(unseen);
    hidden = &unseen;
    run_together(first, together, shared_bytes);
    reveal();
  }
}

void block_barrier() { partial_barrier(0, 0); }

void partial_barrier(int number, int threads) {
  partial_barrier_threads.at(number) = threads;
  fiber->barrier = number;
  pause(Status::kAtBarrier);
}

void await_signal() {
  fiber->signals_seen = signals;
  pause(Status::kAwaitsSignal);
}

// The block's threads all get this far first, so that each of them runs ahead of the wait.
void await_unseen_writes() {
  if (hidden == nullptr || hidden->empty()) return;
  block_barrier();
  reveal();
}

void cluster_arrive() {
  if (cluster_arrivals < fiber->cluster_arrivals++ * threads_together)
    fail("a thread arrives at the cluster's barrier twice");
  if (++cluster_arrivals % threads_together == 0) ++signals;
}

void cluster_wait() {
  while (cluster_arrivals < fiber->cluster_arrivals * threads_together) await_signal();
}

void* shared_of(int rank) { return residents.at(rank).shared.data(); }
void* dynamic_shared() { return block->shared.data(); }
int thread_in_block() { return current; }
unsigned exchanges() { return fiber->exchanges; }

void require_ampere(const char* instruction) {
  if (card.architecture >= 80) return;
  static_cast<void>(std::fprintf(stderr, "emulator: Turing has no %s\n", instruction));
  std::abort();
}

CopyQueue& copy_queue() { return fiber->copies; }

const std::array<Words, kWarp>& exchange(const Words& mine) {
  std::array<Words, kWarp>& offered = block->offers[current / kWarp][fiber->exchanges++ % 2];
  offered[current % kWarp] = mine;
  pause(Status::kAtShuffle);
  return offered;
}

}  // namespace emulator
