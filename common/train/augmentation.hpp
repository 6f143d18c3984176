// Training pictures are mirrored and moved as they are read. Like the shuffle, that is a function of the
// seed, the epoch and the sample's position in it.
#pragma once

#include <cstdint>
#include <string>

#include "common/data/dataset.hpp"
#include "common/random.hpp"
#include "common/train/shuffle.hpp"

namespace nnladder {

struct Augmentation {
  bool flip = false;        // left to right, half of the time
  int shift = 0;            // by up to this many pixels, each way
  bool alternates = false;  // each picture is flipped in every other epoch, and not at random
  bool reflects = false;    // a shift brings in the picture's reflection, and not zeros

  NNL_HOST_DEVICE bool is_on() const { return flip || shift > 0; }
  bool is_plain() const { return !alternates && !reflects; }
  bool operator==(const Augmentation&) const = default;
};

// "none", or a list such as "flip,shift4" or "altflip,shift2,reflect". Throws InputError.
Augmentation parse_augmentation(const std::string& text);

// The views whose logits a prediction averages: the picture, and with a shift the picture moved by that much
// along its diagonal, both ways. With a flip, each is also mirrored.
struct TestViews {
  bool flip = false;
  int shift = 0;

  NNL_HOST_DEVICE int count() const { return (flip ? 2 : 1) * (shift > 0 ? 3 : 1); }
  bool operator==(const TestViews&) const = default;
};

// "flip,shift1", either alone, or "none". Throws InputError.
TestViews parse_test_views(const std::string& text);
std::string describe(const TestViews& views);

// One picture as the network sees it.
struct PictureView {
  unsigned height;
  unsigned width;
  int down;
  int right;
  bool mirrored;
  bool reflects = false;

  // The stored feature that appears at that place, or -1 where the picture has moved away.
  NNL_HOST_DEVICE int source_at(unsigned channel, unsigned y, unsigned x) const {
    const unsigned from_x = inside((mirrored ? width - 1 - x : x) - right, width);
    const unsigned from_y = inside(y - down, height);
    const unsigned source = (channel * height + from_y) * width + from_x;
    return from_x < width && from_y < height ? static_cast<int>(source) : -1;
  }
  NNL_HOST_DEVICE int source_of(unsigned index) const {
    const unsigned line = index / width;
    return source_at(line / height, line % height, index - line * width);
  }

  template <class T>
  NNL_HOST_DEVICE T feature(const Samples& samples, int sample, int index) const {
    return feature_from<T>(samples, sample, source_of(index));
  }
  // What comes in at the edge is a byte of zero, or among floats what the network sees as zero.
  template <class T>
  NNL_HOST_DEVICE static T feature_from(const Samples& samples, int sample, int source) {
    const T value = samples.plain_feature<T>(sample, source < 0 ? 0 : source);  // no branch before the load
    return source >= 0 ? value : static_cast<T>(samples.bytes != nullptr ? samples.byte_scale.offset : 0);
  }

 private:
  // A place below zero is a huge one. The edge's own pixel is not repeated, as in PyTorch's reflection.
  NNL_HOST_DEVICE unsigned inside(unsigned place, unsigned side) const {
    if (!reflects || place < side) return place;
    return static_cast<int>(place) < 0 ? -place : 2 * (side - 1) - place;
  }
};

// One epoch's views, or one view of all pictures.
struct Augmenter {
  Augmentation augmentation{};
  Shape picture{};
  std::uint32_t key = 0;
  int first_position = 0;
  Shuffle order{};              // the epoch's. An alternating flip belongs to the sample, wherever it stands.
  std::uint32_t flips_key = 0;  // the same in all epochs
  int epoch = 0;
  int test_view = -1;

  static Augmenter for_test(const TestViews& views, int view, const Shape& picture) {
    return {.augmentation = {views.flip, views.shift}, .picture = picture, .test_view = view};
  }

  NNL_HOST_DEVICE bool is_on() const { return augmentation.is_on(); }

  NNL_HOST_DEVICE PictureView view(int position) const {
    PictureView view = plain_view(position);
    view.reflects = augmentation.reflects || test_view >= 0;
    if (augmentation.alternates)
      view.mirrored = ((scramble(flips_key, order(first_position + position)) >> 31U) + epoch) % 2 == 1;
    if (test_view >= 0) {
      const int place = augmentation.flip ? test_view / 2 : test_view;
      view.mirrored = augmentation.flip && test_view % 2 == 1;
      view.down = view.right = place == 2 ? -augmentation.shift : place * augmentation.shift;
    }
    return view;
  }

  // The same in less code, for a training's augmentation that is plain.
  NNL_HOST_DEVICE PictureView plain_view(int position) const {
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
