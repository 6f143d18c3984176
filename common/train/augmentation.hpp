// Training pictures are mirrored and moved as they are read. Like the shuffle, that is a function of the
// seed, the epoch and the sample's position in it.
#pragma once

#include <cstdint>
#include <string>

#include "common/data/dataset.hpp"
#include "common/random.hpp"

namespace nnladder {

struct Augmentation {
  bool flip = false;  // left to right, half of the time
  int shift = 0;      // by up to this many pixels, each way

  NNL_HOST_DEVICE bool is_on() const { return flip || shift > 0; }
};

// "flip,shift4", either alone, or "none". Throws InputError.
Augmentation parse_augmentation(const std::string& text);

// One picture as the network sees it.
struct PictureView {
  unsigned height;
  unsigned width;
  int down;
  int right;
  bool mirrored;

  // The stored feature that appears as feature `index`, or -1 where the picture has moved away.
  NNL_HOST_DEVICE int source_of(unsigned index) const {
    const unsigned line = index / width;
    const unsigned x = index - line * width;
    const unsigned from_x = (mirrored ? width - 1 - x : x) - right;  // below zero, these are huge
    const unsigned from_y = line % height - down;
    return from_x < width && from_y < height ? static_cast<int>((line - down) * width + from_x) : -1;
  }

  // What comes in at the edge is a byte of zero, or among floats what the network sees as zero.
  template <class T>
  NNL_HOST_DEVICE T feature(const Samples& samples, int sample, int index) const {
    const int source = source_of(index);
    const T value = samples.feature<T>(sample, source < 0 ? 0 : source);  // no branch before the load
    return source >= 0 ? value : static_cast<T>(samples.bytes != nullptr ? samples.byte_scale.offset : 0);
  }
};

// One epoch's views.
struct Augmenter {
  Augmentation augmentation{};
  Shape picture{};
  std::uint32_t key = 0;
  int first_position = 0;

  NNL_HOST_DEVICE bool is_on() const { return augmentation.is_on(); }
  NNL_HOST_DEVICE PictureView view(int position) const {
    const auto draw = [&](std::uint32_t which, std::uint64_t choices) {
      const auto counter = static_cast<std::uint32_t>(first_position + position);
      return static_cast<int>(scramble(key, 3 * counter + which) * choices >> 32U);
    };
    const int shift = augmentation.shift;
    return {static_cast<unsigned>(picture.height), static_cast<unsigned>(picture.width),
            draw(0, 2 * shift + 1) - shift, draw(1, 2 * shift + 1) - shift,
            augmentation.flip && draw(2, 2) == 1};
  }
};

}  // namespace nnladder
