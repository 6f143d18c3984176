// Stands in for common/cuda/ptx.cuh: the same wrappers, with what the instructions do spelled out.
#pragma once

#include <cuda_runtime.h>

#include <deque>

namespace emulator {

struct Copy {
  void* to;
  const void* from;
};

// Copies land only when they are awaited, so that a missing wait gives a wrong result.
struct CopyQueue {
  std::vector<Copy> open;
  std::deque<std::vector<Copy>> closed;
};
CopyQueue& copy_queue();

template <int kDepth, class Element>
void mma(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
         const Element& element) {
  const Words mine{a[0], a[1], a[2], a[3], b0, b1};
  const auto& lanes = exchange(mine);
  const int lane = thread_in_block() % 32;
  for (int i = 0; i < 4; ++i) {
    const Words* a_row = &lanes[lane / 4 * 4];
    const Words* b_row = &lanes[(lane % 4 * 2 + i % 2) * 4];
    float sum = 0;
    for (int word = 0; word < 8; ++word) {
      for (int part = 0; part < kDepth / 8; ++part) {
        sum += element(a_row[word % 4][word / 4 * 2 + i / 2], part) *
               element(b_row[word % 4][4 + word / 4], part);
      }
    }
    c[i] += sum;
  }
}

}  // namespace emulator

namespace nnladder::cuda {

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(emulator::dynamic_shared());
}

inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - dynamic_shared<char>();
}
inline std::uint32_t dynamic_shared_address() { return 0; }

inline void await_previous_kernel() {}

template <bool kKeepInL1>
void cp_async(void* shared, const void* global) {
  if ((reinterpret_cast<std::uintptr_t>(shared) | reinterpret_cast<std::uintptr_t>(global)) % 16 != 0)
    std::abort();
  emulator::copy_queue().open.push_back({shared, global});
}

inline void cp_async_commit() {
  emulator::CopyQueue& queue = emulator::copy_queue();
  queue.closed.emplace_back().swap(queue.open);
}

template <int kPending>
void cp_async_wait() {
  for (auto& groups = emulator::copy_queue().closed; groups.size() > kPending; groups.pop_front()) {
    for (const auto [to, from] : groups.front())
      from != nullptr ? std::memcpy(to, from, 16) : std::memset(to, 0, 16);
  }
}

template <bool kTranspose>
void ldmatrix(std::uint32_t (&r)[4], std::uint32_t row) {
  if (row % 16 != 0) std::abort();
  emulator::Words mine{};
  std::memcpy(mine.data(), dynamic_shared<char>() + row, 16);
  const auto& rows = emulator::exchange(mine);
  const int g = emulator::thread_in_block() % 32 / 4;
  const int t = emulator::thread_in_block() % 4;
  for (int i = 0; i < 4; ++i) {
    const auto half = [&](int line) { return rows[8 * i + line][g / 2] >> (g % 2 * 16) & 0xffffU; };
    r[i] = kTranspose ? half(2 * t) | half(2 * t + 1) << 16U : rows[8 * i + g][t];
  }
}

inline void mma_bf16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  emulator::mma<16>(c, a, b0, b1,
                    [](std::uint32_t pair, int part) { return __uint_as_float(pair >> (16 * part) << 16U); });
}

inline void mma_tf32(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  emulator::mma<8>(c, a, b0, b1, [](std::uint32_t bits, int) { return __uint_as_float(bits & 0xffffe000U); });
}

inline std::uint32_t round_to_tf32(float value) { return (__float_as_uint(value) + 0x1000U) & 0xffffe000U; }

}  // namespace nnladder::cuda
