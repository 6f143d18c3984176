// What passes between two ops: values, and the loss's gradients by them. Both are channels-last.
#pragma once

#include <optional>

#include "common/model/layout.hpp"
#include "common/threads.hpp"
#include "common/train/job.hpp"
#include "v1_cpu_sequential/parallel/kernels/operands.hpp"

namespace nnladder::v1 {

struct Step {
  Samples samples;
  Batch batch;
  std::span<const int> order;                  // the batch's samples
  int shares;                                  // that its rows are cut into
  std::optional<std::uint32_t> dropout_key{};  // set in training
  std::span<const int> next_order{};           // if it is known
};

// Rows of a batch that one worker takes through an op together.
struct Part {
  const Step& step;
  int worker;
  int first;
  int rows;
  bool begins_share;
  int in_round;  // rows before it, among those that go all the way forward and back together
};

// Pictures with a border of zeros, in which a convolution need not look for the edges.
struct Geometry {
  Extent extent;
  int border = 0;

  std::ptrdiff_t line() const { return std::ptrdiff_t{extent.width + 2 * border} * extent.pitch; }
  // The gap keeps samples from falling on the same sets of the cache, and takes what a copy overshoots.
  std::ptrdiff_t step() const {
    return round_up<std::ptrdiff_t>((extent.height + 2 * border) * line() + kLanes, 32);
  }
  std::ptrdiff_t offset(int sample, int y, int x) const {
    return sample * step() + (y + border) * line() + std::ptrdiff_t{x + border} * extent.pitch;
  }

  Offsets samples(int count) const {
    return offsets_of(count, [&](int i) { return i * step(); });
  }
  // Of each pixel of that many samples.
  Offsets pixels(int count) const {
    return offsets_of(count * extent.pixels(), [&](int i) {
      return offset(i / extent.pixels(), i / extent.width % extent.height, i % extent.width);
    });
  }
  // Of each 16 channels in the first rows and columns of a sample, from that corner.
  Offsets chunks(int height, int width, std::ptrdiff_t corner = 0) const {
    const int in_line = width * extent.pitch / kLanes;
    return offsets_of(height * in_line,
                      [&](int i) { return corner + i / in_line * line() + i % in_line * kLanes; });
  }
};

// How long a buffer's values are needed. What is needed only briefly reuses its memory, and stays in the
// cache.
struct Room {
  enum Lasting : std::uint8_t { kStep, kRound, kPart };

  int rows = 0;  // for each worker, unless it lasts the step
  Lasting lasting = kStep;
  int workers = 1;

  int first_of(const Part& part) const {
    return lasting == kStep ? part.first : part.worker * rows + (lasting == kRound ? part.in_round : 0);
  }
};

template <class S>
class Buffer {
 public:
  Buffer(const Geometry& geometry, Room room)
      : step_(geometry.step()), room_(room), values_(step_ * room.rows * room.workers) {}

  S* at(int row) { return values_.data() + row * step_; }
  S* of(const Part& part) { return values_.empty() ? nullptr : at(room_.first_of(part)); }

 private:
  std::ptrdiff_t step_;
  Room room_;
  Aligned<S> values_;
};

template <class S>
struct Activations {
  Geometry geometry;
  Room room;  // of the values
  Buffer<S> values;
  Buffer<S> gradients;
  Offsets pixels = geometry.pixels(1);
  Offsets channels = geometry.chunks(1, 1);
  Offsets widths = widths_of(1, geometry.extent.channels);

  // Finds a pixel in either buffer.
  struct Places {
    std::ptrdiff_t step;
    const std::ptrdiff_t* pixels;

    std::ptrdiff_t operator()(int row, int pixel) const { return row * step + pixels[pixel]; }
  };
  Places places() const { return {geometry.step(), pixels.data()}; }
};

}  // namespace nnladder::v1
