// How parts of a sum pass between blocks without a barrier. As in sentinel.cuh the data is its own signal,
// but nobody has to empty it: a part gives up the last of its 24 bits, which is set in every other step. A
// launch starts from zeros, and a barrier over the grid must lie between the last read and the next write.
#pragma once

#include "v4_fused_streams/tiles/registers.cuh"

namespace nnladder::v4 {

class Parity {
 public:
  __device__ explicit Parity(int step) : bit_(~step & 1U) {}

  // Sends them.
  template <int kSize>
  __device__ void operator()(float* to, const Pack<float, kSize>& part) const {
    auto words = same_bits<Pack<Word, kSize>>(part);
    unrolled<kSize>([&](int i) { words[i] = (words[i] & ~1U) | bit_; });
    cuda::store_relaxed<kSize>(to, words);
  }

  // Like sum_of(), once the parts have been sent.
  template <int kSize, int kAtOnce>
  __device__ Pack<float, kSize> await_sum(const float* first, int count, unsigned stride) const {
    Pack<float, kSize> sum{};
#pragma unroll 1
    for (cuda::Patience patience; count > 0;) {
      stride = cuda::worked_out(stride);  // or each address would keep two registers
      Pack<float, kSize> more = sum;
      if (add<kSize, kAtOnce>(more, first, count, stride)) {
        sum = more;
        count -= kAtOnce;
        first += kAtOnce * stride;
      } else {
        patience.wait();
      }
    }
    return sum;
  }

  // For a long wait, which should leave L2 to the others.
  __device__ void doze_until_sent(const float* part) const {
#pragma unroll 1
    for (cuda::Patience patience; (cuda::load_relaxed(part)[0] & 1U) != bit_;) patience.doze();
  }

 private:
  // Returns whether all were new.
  template <int kSize, int kAtOnce>
  __device__ bool add(Pack<float, kSize>& sum, const float* first, int count, unsigned stride) const {
    constexpr int kQuads = kSize / 4;
    Pack<Word, 4> quads[kAtOnce * kQuads] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce * kQuads; ++i) {
      if (i / kQuads < count) quads[i] = cuda::load_relaxed(first + (i / kQuads * stride + i % kQuads * 4));
    }
    Word old = 0;
#pragma unroll
    for (int i = 0; i < kAtOnce * kSize; ++i) {
      if (i % kSize == 0 && i / kSize >= count) break;
      const Word untagged = quads[i / 4][i % 4] ^ bit_;
      old |= untagged;
      sum[i % kSize] += __uint_as_float(untagged);
    }
    return (old & 1U) == 0;
  }

  Word bit_;
};

}  // namespace nnladder::v4
