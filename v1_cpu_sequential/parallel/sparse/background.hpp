// In many data sets, each input has one value that most samples share: the paper of a drawing, or the zero of
// a one-hot column or a word count, wherever scaling has moved it. We call that value its background.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder::v1 {

template <class T>
struct Background {
  std::vector<T> values;      // of each input; zero where no value is common
  std::vector<float> stored;  // the same before scaling; NaN, which equals nothing, if no sample showed it
  double density = 1;         // the share of pairs of neighbouring inputs in which either differs from it
};

// Judges by evenly spaced samples. So the answer depends on the data alone, and a resumed run gets the same.
template <class T>
Background<T> find_background(const Samples& samples, int all) {
  constexpr int kMostSamples = 96;
  const int count = std::min(kMostSamples, all);
  Background<T> background;
  std::array<T, kMostSamples> column{};
  std::array<bool, kMostSamples> differs{};
  std::size_t differing_pairs = 0;
  const auto sample = [&](std::int64_t i) { return static_cast<int>(i * all / count); };
  for (int k = 0; k < samples.features; ++k) {
    for (int i = 0; i < count; ++i) column[i] = samples.feature<T>(sample(i), k);

    // A value that fills a quarter of the sorted column equals the one that many places on.
    std::array<T, kMostSamples> sorted = column;
    std::sort(sorted.begin(), sorted.begin() + count);
    T common = 0;
    for (int first = 0, longest = std::max(1, count / 4); first + longest < count;) {
      if (sorted[first] == sorted[first + longest]) {
        common = sorted[first];
        ++longest;
      } else {
        ++first;
      }
    }

    if (k % 2 == 0) differs = {};
    float stored = NAN;
    for (int i = 0; i < count; ++i) {
      const std::size_t at = samples.offset_of(sample(i)) + k;
      if (column[i] == common && samples.rules != nullptr) {
        stored = static_cast<float>(common);
      } else if (column[i] == common) {
        stored = samples.bytes != nullptr ? samples.bytes[at] : samples.floats[at];
      } else if (!std::exchange(differs[i], true)) {
        ++differing_pairs;
      }
    }
    background.values.push_back(common);
    background.stored.push_back(stored);
  }
  background.density = 2.0 * differing_pairs / count / background.values.size();
  return background;
}

}  // namespace nnladder::v1
