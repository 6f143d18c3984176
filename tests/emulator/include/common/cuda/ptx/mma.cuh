// Stands in for common/cuda/ptx/mma.cuh, with what the instructions do spelled out.
#pragma once

#include "common/cuda/ptx/shared_memory.cuh"

namespace emulator {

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
