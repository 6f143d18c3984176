// Stands in for common/cuda/ptx/mma.cuh, with what the instructions do spelled out.
#pragma once

#include "common/cuda/half.cuh"
#include "common/cuda/ptx/shared_memory.cuh"

namespace emulator {

// A row of either operand is kWords words, of 4 / sizeof(T) values each.
template <class T, int kWords>
void mma(float (&c)[4], const Words& mine) {
  constexpr int kValues = 4 / sizeof(T);
  using Unpacked = std::array<float, 6 * kValues>;
  // Each lane unpacks its own words, and leaves them where the others will read them.
  static std::array<Unpacked, 32> turns[2];
  std::array<Unpacked, 32>& lanes = turns[exchanges() % 2];
  const int lane = thread_in_block() % 32;
  const auto values = std::bit_cast<std::array<T, 6 * kValues>>(mine);
  for (int i = 0; i < 6 * kValues; ++i) lanes[lane][i] = static_cast<float>(values[i]);
  exchange(mine);
  for (int i = 0; i < 4; ++i) {
    const Unpacked* a_row = &lanes[lane / 4 * 4];
    const Unpacked* b_row = &lanes[(lane % 4 * 2 + i % 2) * 4];
    float sum = 0;
    for (int word = 0; word < kWords; ++word) {
      for (int part = 0; part < kValues; ++part) {
        sum += a_row[word % 4][(word / 4 * 2 + i / 2) * kValues + part] *
               b_row[word % 4][(4 + word / 4) * kValues + part];
      }
    }
    c[i] += sum;
  }
}

}  // namespace emulator

namespace nnladder::cuda {

template <bool kTranspose, int kCount>
void ldmatrix(std::uint32_t (&r)[kCount], std::uint32_t row) {
  if (row % 16 != 0) std::abort();
  emulator::Words mine{};
  std::memcpy(mine.data(), dynamic_shared<char>() + row, 16);
  const auto& rows = emulator::exchange(mine);
  const int g = emulator::thread_in_block() % 32 / 4;
  const int t = emulator::thread_in_block() % 4;
  for (int i = 0; i < kCount; ++i) {
    const auto half = [&](int line) { return rows[8 * i + line][g / 2] >> (g % 2 * 16) & 0xffffU; };
    r[i] = kTranspose ? half(2 * t) | half(2 * t + 1) << 16U : rows[8 * i + g][t];
  }
}

inline std::uint32_t movmatrix(std::uint32_t pair) {
  const auto& lanes = emulator::exchange({pair});
  const int g = emulator::thread_in_block() % 32 / 4;
  const int t = emulator::thread_in_block() % 4;
  const auto half = [&](int row) { return lanes[4 * row + g / 2][0] >> (g % 2 * 16) & 0xffffU; };
  return half(2 * t) | half(2 * t + 1) << 16U;
}

template <class T>
void mma_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  emulator::require_ampere("m16n8k16");
  emulator::mma<T, 8>(c, {a[0], a[1], a[2], a[3], b0, b1});
}

inline void mma_m16n8k8(float (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b) {
  emulator::mma<Fp16, 4>(c, {a0, a1, 0, 0, b, 0});
}

inline void mma_tf32(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  emulator::require_ampere("TF32");
  emulator::Words words{a[0], a[1], a[2], a[3], b0, b1};
  for (std::uint32_t& word : words) word &= 0xffffe000U;
  emulator::mma<float, 8>(c, words);
}

inline std::uint32_t round_to_tf32(float value) { return (__float_as_uint(value) + 0x1000U) & 0xffffe000U; }

}  // namespace nnladder::cuda
