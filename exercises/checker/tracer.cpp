#include "exercises/checker/tracer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <sys/mman.h>

#include <span>

#include "exercises/checker/races.hpp"
#include "exercises/checker/requests.hpp"
#include "exercises/checker/traced.cuh"
#include "exercises/checker/verdict.hpp"

namespace checker {
namespace {

// Each array starts in the middle of a slot of its own, so that a wrong index lands where nothing else is.
constexpr std::size_t kSlotBytes = std::size_t{64} << 20U;

struct Range {
  std::uintptr_t first = 0;
  std::size_t bytes = 0;

  bool holds(std::uintptr_t address) const { return address - first < bytes; }
};

Range thread_local_storage() {
  Range range;
  const auto of_program = [](dl_phdr_info* program, std::size_t /*size*/, void* found) {
    for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type != PT_TLS) continue;
      *static_cast<Range*>(found) = {reinterpret_cast<std::uintptr_t>(program->dlpi_tls_data),
                                     segment.p_memsz};
    }
    return 1;  // the program comes first, and its libraries do not matter
  };
  dl_iterate_phdr(of_program, &range);
  return range;
}

std::string thread_name(int thread) {
  return fmt::format("thread ({}, {})", thread % blockDim.x, thread / blockDim.x);
}

// Such as "thread (3, 0) of block (1, 0) reads it at 02_tiles.cu:20".
std::string deed(const Access& access, const std::string& object) {
  return fmt::format("{} of block ({}, {}) {} {} at {}", thread_name(access.thread), access.block % gridDim.x,
                     access.block / gridDim.x, access.writes ? "writes" : "reads", object,
                     line_of(access.code));
}

class Tracer {
 public:
  Tracer(const Problem& problem, char* slots)
      : arrays_(problem.arrays),
        slots_(slots),
        global_{reinterpret_cast<std::uintptr_t>(slots), arrays_.size() * kSlotBytes} {}

  float* place_of(std::size_t array) const {
    return reinterpret_cast<float*>(slots_ + array * kSlotBytes + kSlotBytes / 2);
  }
  const Counts& counts() const { return counts_; }

  void begin_kernel() {
    in_kernel_ = true;
    ++counts_.launches;
  }

  void end_kernel() {
    end_block();
    output_races_.clear();
    in_kernel_ = false;
  }

  void pass_barrier() { ++present_thread().barriers; }

  void access(std::uintptr_t address, int bytes, bool writes, std::uintptr_t code) {
    if (!global_.holds(address) && !shared_.holds(address)) return;
    if (!in_kernel_)
      reject(fmt::format("{} uses the GPU's memory from the host. Only a kernel can.", line_of(code)));
    Thread& thread = present_thread();
    const Access now{
        code, writes, block_, emulator::thread_in_block(), thread.barriers, emulator::exchanges()};
    if (bytes == 16 && address % 16 != 0) {
      reject(fmt::format("A misaligned address: {}, and its address is no multiple of 16.",
                         deed(now, "a float4")));
    }
    const std::uintptr_t key = code + static_cast<int>(writes);  // copying a float4 does both at one place
    Site& site = counts_.sites[key];
    site.writes = writes;
    site.bytes = bytes;
    requests_.add(key, now.thread, address);
    if (global_.holds(address)) {
      const std::size_t array = (address - global_.first) / kSlotBytes;
      site.array = arrays_[array].name;
      const auto first =
          static_cast<std::ptrdiff_t>(address - reinterpret_cast<std::uintptr_t>(place_of(array))) / 4;
      for (int i = 0; i < bytes / 4; ++i) check_global(array, first + i, now);
      thread.loads_under_way += writes ? 0 : bytes / 4;
    } else {
      for (int i = 0; i < bytes / 4; ++i) check_shared(address / 4 + i, now);
      counts_.loads_hidden += writes ? 0 : thread.loads_under_way;  // a store has to wait for them
      thread.loads_under_way = 0;
    }
  }

 private:
  struct Thread {
    int barriers = 0;
    int loads_under_way = 0;
  };

  Thread& present_thread() {
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    if (block != block_) end_block();
    block_ = block;
    return threads_[emulator::thread_in_block()];
  }

  // Only now is it certain that an early read was not a race, which is the more useful thing to be told.
  void end_block() {
    if (early_read_) {
      reject(
          fmt::format("A value is missing: {}, but no thread of the block has written that word. Every "
                      "thread must do its share of the copy, even one that owns no output.",
                      deed(*early_read_, "shared memory")));
    }
    requests_.move_into(counts_);
    shared_races_.clear();
    threads_ = {};
  }

  void check_global(std::size_t which, std::ptrdiff_t index, const Access& now) {
    const Array& array = arrays_[which];
    if (index < 0 || index >= std::ssize(array.values)) {
      reject(fmt::format(
          "Out of bounds: {}, but {} has {} elements ({}). Check the index, and the guard at the edges.",
          deed(now, fmt::format("{}[{}]", array.name, index)), array.name, array.values.size(),
          fmt::join(array.shape, " x ")));
    }
    if (which + 1 < arrays_.size()) {
      if (now.writes) reject(fmt::format("An input is changed: {}.", deed(now, element_name(array, index))));
      return;
    }
    if (!now.writes && is_unwritten(place_of(which)[index])) {
      reject(fmt::format(
          "A value is missing: {} before anything has written it. The output does not start at zero.",
          deed(now, element_name(array, index))));
    }
    if (const auto other = output_races_.add(index, now)) {
      reject(fmt::format("A race: {}, and {}. Each element should have one owner.",
                         deed(*other, element_name(array, index)), deed(now, "it")));
    }
  }

  void check_shared(std::uintptr_t word, const Access& now) {
    if (!now.writes && !early_read_ && !shared_races_.was_written(word)) early_read_ = now;
    if (const auto other = shared_races_.add(word, now)) {
      reject(fmt::format("A race: {}, and {}. {}", deed(*other, "a word of shared memory"), deed(now, "it"),
                         other->writes && now.writes
                             ? "Each word should have one writer."
                             : "Either may come first, unless a __syncthreads() stands between them."));
    }
  }

  const std::vector<Array>& arrays_;
  char* slots_;
  Range global_;
  Range shared_ = thread_local_storage();
  Counts counts_;
  Races output_races_;
  bool in_kernel_ = false;

  // Of the block that is running.
  int block_ = 0;
  std::array<Thread, 1024> threads_;
  Requests requests_;
  Races shared_races_;
  std::optional<Access> early_read_;
};

Tracer* tracer = nullptr;

// The tracer is put away while it works. It shares inline functions with the answer, whose copies call it.
template <class Use>
void with_tracer(Use use) {
  Tracer* const active = tracer;
  if (active == nullptr) return;
  tracer = nullptr;
  use(*active);
  tracer = active;
}

}  // namespace

void begin_kernel() {
  with_tracer([](Tracer& active) { active.begin_kernel(); });
}
void end_kernel() {
  with_tracer([](Tracer& active) { active.end_kernel(); });
}

void traced_barrier() {
  with_tracer([](Tracer& active) { active.pass_barrier(); });
  emulator::block_barrier();
}

void on_access(const void* address, std::size_t bytes, bool writes, const void* code) {
  // `code` is a return address, so the call itself lies a little before it.
  with_tracer([&](Tracer& active) {
    active.access(reinterpret_cast<std::uintptr_t>(address), bytes, writes,
                  reinterpret_cast<std::uintptr_t>(code) - 2);
  });
}

Trace traced(const Problem& problem) {
  const std::size_t bytes = problem.arrays.size() * kSlotBytes;
  void* slots =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (slots == MAP_FAILED) throw std::bad_alloc();
  Tracer watching(problem, static_cast<char*>(slots));
  std::vector<float*> places;
  for (const Array& array : problem.arrays) {
    places.push_back(watching.place_of(places.size()));
    std::ranges::copy(array.values, places.back());
  }
  tracer = &watching;
  problem.call(places);
  tracer = nullptr;
  Trace trace{{places.back(), places.back() + problem.arrays.back().values.size()}, watching.counts()};
  munmap(slots, bytes);
  return trace;
}

}  // namespace checker
