// How values pass between blocks without a barrier: the data is its own signal, as in grid/exchange.cuh. A
// reader loads until all that it sees is new. Before the next write comes one of the step's barriers.
#pragma once

#include "v4_fused_streams/exchange/sentinel.cuh"
#include "v4_fused_streams/persistent/cnn/task.cuh"

namespace nnladder::v4::cnn {

// A part of a sum gives up the last of its 24 bits, which is set in every other step. A launch starts from
// zeros.
class StepTag {
 public:
  template <int kSize>
  __device__ void operator()(float* to, const Pack<float, kSize>& part) const {
    auto words = cuda::same_bits<Pack<Word, kSize>>(part);
#pragma unroll
    for (Word& word : words.values) word = (word & ~1U) | bit_;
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

  Word bit_ = ~kept().step & 1U;
};

// Values of 16 bits have none to spare, so their one reader leaves kEmpty in their place. `chunk` is what a
// first look has found.
__device__ inline Pack<Word, 4> take_chunk(void* place, Pack<Word, 4> chunk) {
#pragma unroll 1
  for (cuda::Patience patience; has_gap(chunk); chunk = cuda::load_relaxed(place)) patience.wait();
  make_empty(place);
  return chunk;
}

}  // namespace nnladder::v4::cnn
