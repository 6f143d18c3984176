// One level backward: its input gradient, and on through the activation and pool of the level before.
#pragma once

#include "v4_fused_streams/gemm/epilogues.cuh"
#include "v4_fused_streams/onchip/conv/tables.cuh"

namespace nnladder::v4::conv {

constexpr int kBackwardPixels = 32;  // a warp at a time

// k runs over the taps and this level's channels; the slice is one of the level before. A lane finishes
// pixel g of each eight, and of each panel two channels.
template <class Cores, int kPanels>
class LevelBackward {
  using T = typename Cores::Value;
  using Results = TwoTiles<Cores, kPanels>;

 public:
  __device__ LevelBackward(const Slice& slice, const Task& task, int l, const Share& share)
      : slice_(slice),
        argmax_(task.argmax[l - 1]),
        level_(task.plan.levels[l]),
        before_(task.plan.levels[l - 1]),
        share_(share),
        pixels_(share.count * area(level_.inputs)),
        filters_{filter_row(0), filter_row(1)} {}

  __device__ void run() const {
    for (int first = slice_.warp * kBackwardPixels; first < pixels_;
         first += slice_.warps * kBackwardPixels) {
      Argmax argmax[kEights];  // fetched now, to arrive during the GEMM
#pragma unroll
      for (int i = 0; i < kEights; ++i) argmax[i] = fetch_argmax(min(first + 8 * i + lane_g(), pixels_ - 1));
      const Results results = multiply(first);
      with_activation(before_.activation, [&](Activation activation) {
#pragma unroll
        for (int i = 0; i < kEights; ++i) {
          const int pixel = first + 8 * i + lane_g();
          if (pixel < pixels_) pass_back(pixel, results.tiles[i / 2], i % 2, activation, argmax[i]);
        }
      });
    }
  }

 private:
  static constexpr int kEights = kBackwardPixels / 8;
  static constexpr int kWordsPerPanel = kPanel / 2;

  struct Argmax {
    std::uint16_t of_panel[kPanels];  // a byte for each of this lane's two channels
  };

  __device__ int own_word() const { return kWordsPerPanel * slice_.first_panel + lane_t(); }  // in a pixel

  __device__ RowAddress filter_row(int pair) const {
    return share_.address(level_.filters + cuda::lane_index() % 8 * level_.filter_bytes +
                          slice_.own_panel(pair) * kChunkBytes);
  }

  __device__ Argmax fetch_argmax(int pixel) const {
    const int in_batch = share_.first * area(level_.inputs) + pixel;
    const auto* pairs = reinterpret_cast<const std::uint16_t*>(argmax_ + in_batch * before_.pitch);
    Argmax argmax;
#pragma unroll
    for (int p = 0; p < kPanels; ++p) argmax.of_panel[p] = pairs[kWordsPerPanel * p + own_word()];
    return argmax;
  }

  // Where the first tap leads from the pixel that this lane addresses in a tile.
  __device__ RowAddress corner_of(int first_pixel) const {
    const auto [image, y, x] = level_.inputs.locate(min(first_pixel + cuda::lane_index() % 16, pixels_ - 1));
    return share_.address(level_.gradients.at(image, y + level_.kernel - 1, x + level_.kernel - 1));
  }

  __device__ Results multiply(int first_pixel) const {
    const int lane = cuda::lane_index();
    const int chunks = reverse_chunks(level_);
    const RowAddress corners[2] = {corner_of(first_pixel), corner_of(first_pixel + 16)};
    const RowAddress zeros = share_.address(kZeros);
    // In the gradients, lanes 16 to 31 address a step's second chunk; in the filters, every other eight do.
    const ReverseEntry* of_gradients = reverse_table(level_) + lane / 16;
    const ReverseEntry* of_filters = reverse_table(level_) + lane / 8 % 2;
    Results results;
    const auto step = [&](int k, bool real) {
      const int offset = of_gradients[k].in_gradients;
      results.template add<true>(real ? corners[0] + offset : zeros, real ? corners[1] + offset : zeros,
                                 filters_, of_filters[k].in_filters);
    };
#pragma unroll 3
    for (int k = 0; k + 1 < chunks; k += 2) step(k, true);
    if (chunks % 2 == 1) step(chunks - 1, lane < 16);
    return results;
  }

  // Each of the pool window's four pixels gets the gradient of the channels that it won, and zero for the
  // others.
  __device__ void pass_back(int pixel, const Accumulator (&tile)[kPanels], int half, Activation activation,
                            const Argmax& argmax) const {
    const auto [image, y, x] = level_.inputs.locate(pixel);
    const Images& gradients = before_.gradients;
    const Word* values = &shared(level_.input.inside(image, y, x)) + own_word();
    const int window = gradients.inside(image, 2 * y, 2 * x) + sizeof(Word) * own_word();
    Word outputs[kPanels];
#pragma unroll
    for (int p = 0; p < kPanels; ++p) outputs[p] = values[kWordsPerPanel * p];
#pragma unroll
    for (int p = 0; p < kPanels; ++p) {
      const Pair dy = tile[p].row(half);
      const Pair output = to_pair<T>(outputs[p]);
      const Word dz =
          to_word<T>({dy[0] * derivative(activation, output[0]), dy[1] * derivative(activation, output[1])});
      // A byte-select pattern that repeats each channel's argmax twice, over a word with one byte set.
      const Word pattern = (argmax.of_panel[p] & 0x0303U) * 0x11U;
#pragma unroll
      for (int place = 0; place < 4; ++place) {
        const int in_window = place / 2 * gradients.line_bytes + place % 2 * gradients.pixel_bytes;
        shared(window + in_window + p * kChunkBytes) = dz & __byte_perm(0xffU << 8 * place, 0, pattern);
      }
    }
  }

  Slice slice_;
  const std::uint8_t* argmax_;
  const Level& level_;
  const Level& before_;
  const Share& share_;
  int pixels_;
  RowAddress filters_[2];
};

}  // namespace nnladder::v4::conv
