// A batch's inputs as x = s + 1 * background (background.hpp), where s is mostly zeros.
//
// s is stored without them, by pairs of neighbouring inputs: block compressed sparse columns. The background
// follows as one more row. Only a table that has to be expanded gets a dense copy. Other values are read from
// the data set where they lie.
#pragma once

#include <bit>
#include <span>
#include <type_traits>

#include "v1_cpu_sequential/parallel/features.hpp"
#include "v1_cpu_sequential/parallel/sparse/background.hpp"

namespace nnladder::v1 {

template <class T>
class SparseBatch {
 public:
  struct Entry {
    int row;
    T values[2];  // an odd last input is paired with zeros
  };

  // Of `inputs` of the data's features, from `first` on.
  SparseBatch(const Samples& samples, const Background<T>& background, int first, int inputs, int most_rows)
      : samples_(samples),
        first_(first),
        inputs_(inputs),
        background_(&background.values[first], &background.values[first] + inputs),
        stored_background_(&background.stored[first], &background.stored[first] + inputs),
        expanded_(samples.rules != nullptr ? static_cast<std::size_t>(most_rows) * round_up(inputs, kLanes)
                                           : 0),
        masks_(static_cast<std::size_t>(ceil_div(most_rows, kMaskRows)) * round_up(inputs, 2)),
        starts_(round_up(inputs, kLanes) / 2 + 1),
        entries_((starts_.size() - 1) * (most_rows + 1)) {
    offsets_.reserve(most_rows);
  }

  int rows() const { return rows_; }
  int inputs() const { return inputs_; }
  std::span<const Entry> pair_at(std::ptrdiff_t input) const {
    return {entries_.data() + starts_[input / 2], entries_.data() + starts_[input / 2 + 1]};
  }

  // Asks for the next batch's next few cache lines. Shuffled samples come from memory, and a core has room
  // for few misses at a time, so this is called now and then from a loop that is busy with arithmetic.
  void prefetch_more() {
    if (ahead_row_ == offsets_.size()) return;
    constexpr int kLines = 5;
    const std::size_t at = offsets_[ahead_row_] + ahead_input_;
    const int line = samples_.bytes != nullptr ? 64 : 16;
    for (int i = 0; i < kLines * line && ahead_input_ + i < inputs_; i += line) prefetch(at + i);
    ahead_input_ += kLines * line;
    if (ahead_input_ < inputs_) return;
    ahead_input_ = 0;
    ++ahead_row_;
  }

  // `next` is the batch that the next call will take, if there is to be one.
  void compress(Simd simd, std::span<const int> batch, std::span<const int> next) {
    if (samples_.rules != nullptr) return compress_expanded(simd, batch);
    if (!is_expected_) expect(batch);
    compress(simd);
    is_expected_ = !next.empty();
    if (is_expected_) expect(next);
  }

 private:
  static constexpr int kMaskRows = 32;

  void expect(std::span<const int> batch) {
    offsets_.resize(batch.size());
    for (std::size_t row = 0; row < batch.size(); ++row) {
      const int sample = batch[row];
      offsets_[row] = samples_.offset_of(sample) + first_;
      if (samples_.labels != nullptr) __builtin_prefetch(samples_.labels + sample, 0, 2);
    }
    for (const std::size_t offset : offsets_) prefetch(offset);
    ahead_row_ = ahead_input_ = 0;
  }

  void compress_expanded(Simd simd, std::span<const int> batch) {
    rows_ = static_cast<int>(batch.size());
    offsets_.resize(batch.size());
    ahead_row_ = batch.size();
    for (std::size_t row = 0; row < batch.size(); ++row) {
      offsets_[row] = row * round_up(inputs_, kLanes);
      read_features(simd, samples_, batch[row], {first_, first_ + inputs_}, expanded_.data() + offsets_[row]);
    }
    vectorized<T>(simd, [this](auto) { compress(expanded_.data(), [](int) { return std::identity(); }); });
  }

  // Samples::feature, with its choices outside the loops.
  void compress(Simd simd) {
    rows_ = static_cast<int>(offsets_.size());
    vectorized<T>(simd, [this](auto) {
      if (samples_.bytes != nullptr) {
        const auto scale = static_cast<T>(samples_.byte_scale.scale);
        const auto offset = static_cast<T>(samples_.byte_scale.offset);
        return compress(samples_.bytes, [=](int) { return [=](T byte) { return byte * scale + offset; }; });
      }
      if (samples_.means == nullptr) return compress(samples_.floats, [](int) { return std::identity(); });
      compress(samples_.floats, [this](int k) {
        return [mean = samples_.means[first_ + k], deviation = samples_.deviations[first_ + k]](float value) {
          // g++ 12 vectorizes a pair's way from double to float and back into nothing, and so skips the
          // rounding.
          using Rounded = std::conditional_t<std::is_same_v<T, double>, volatile float, float>;
          const Rounded scaled = standardized(value, mean, deviation);
          return scaled;
        };
      });
    });
  }

  // Unless it is inlined, GCC drops the call as having no effect.
  [[gnu::always_inline]] void prefetch(std::size_t at) const {
    __builtin_prefetch(
        samples_.bytes != nullptr ? static_cast<const void*>(samples_.bytes + at) : samples_.floats + at, 0,
        2);
  }

  std::uint32_t* masks_of(std::ptrdiff_t row) { return &masks_[row / kMaskRows * round_up(inputs_, 2)]; }

  // scaling_of(k) turns a stored value of input k into what the network sees.
  template <class Stored, class ScalingOf>
  void compress(const Stored* data, const ScalingOf& scaling_of) {
    mark_differences(data);
    Entry* next = entries_.data();
    for (int k = 0; k < inputs_; k += 2) {
      next = k + 1 < inputs_ ? list<2>(data, k, scaling_of, next) : list<1>(data, k, scaling_of, next);
      starts_[k / 2 + 1] = next - entries_.data();
    }
    std::fill(starts_.begin() + ceil_div(inputs_, 2), starts_.end(), next - entries_.data());  // the padding
  }

  // A bit for each value that differs from its background. A mask holds 32 rows of one input.
  template <class Stored>
  void mark_differences(const Stored* data) {
    std::ranges::fill(masks_, 0);
    const float* background = stored_background_.data();
    for (int row = 0, rows = rows_, inputs = inputs_; row < rows; ++row) {
      const Stored* x = data + offsets_[row];
      std::uint32_t* masks = masks_of(row);
      const std::uint32_t bit = 1U << (row % kMaskRows);
#pragma omp simd
      for (int k = 0; k < inputs; ++k) masks[k] |= static_cast<float>(x[k]) != background[k] ? bit : 0;
    }
  }

  // The entries of the kWidth inputs from k on. Returns their end.
  template <int kWidth, class Stored, class ScalingOf>
  Entry* list(const Stored* data, int k, const ScalingOf& scaling_of, Entry* next) {
    const std::array scalings{scaling_of(k), scaling_of(k + kWidth - 1)};
    const Entry usual{rows_, {background_[k], kWidth == 2 ? background_[k + 1] : 0}};
    for (int first = 0; first < usual.row; first += kMaskRows) {
      for (std::uint32_t mask = masks_of(first)[k] | masks_of(first)[k + 1]; mask != 0; mask &= mask - 1) {
        const int row = first + std::countr_zero(mask);
        const Stored* x = data + offsets_[row] + k;
        *next++ = {
            row,
            {scalings[0](x[0]) - usual.values[0], kWidth == 2 ? scalings[1](x[1]) - usual.values[1] : 0}};
      }
    }
    if (usual.values[0] != 0 || usual.values[1] != 0) *next++ = usual;
    return next;
  }

  Samples samples_;
  int first_;
  int inputs_;
  int rows_ = 0;
  bool is_expected_ = false;
  Aligned<T> background_;
  Aligned<float> stored_background_;
  std::vector<std::size_t> offsets_;  // of the expected batch's rows, in the data set
  std::size_t ahead_row_ = 0;         // where prefetching has got to
  int ahead_input_ = 0;
  Aligned<T> expanded_;
  Aligned<std::uint32_t> masks_;
  std::vector<std::ptrdiff_t> starts_;  // of each pair's entries, and of the end
  std::vector<Entry> entries_;
};

}  // namespace nnladder::v1
