#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <atomic>
#include <cmath>

#include "common/data/column_rules.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/formats/array.hpp"
#include "common/limits.hpp"
#include "common/parallel.hpp"
#include "library/inputs.hpp"

namespace nnladder {
namespace {

// Most of a large copy's time goes to page faults, of which huge pages have 512 times fewer.
template <class To, class From>
std::vector<To> copy_to_huge_pages(std::span<const From> from) {
  constexpr std::size_t kHugePage = 2 << 20;
  std::vector<To> to;
  to.reserve(from.size());
  void* first = to.data();
  std::size_t bytes = from.size() * sizeof(To);
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr)
    madvise(first, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // only a hint
  to.assign(from.begin(), from.end());
  return to;
}

// An ArrayView whose type is known and whose dimensions are sound.
template <class T>
class TypedArray {
 public:
  TypedArray(const T* values, const ArrayView& array)
      : dimensions_(array.dimensions),
        count_(count_samples(array)),
        shape_(sample_shape(dimensions_)),
        values_(values, count_ * width()),
        stays_(array.stays) {}

  Dataset to_train_on(const Overrides& overrides, Decisions& decisions) const {
    if (!is_flat()) return pictures(are_widened_bytes(values_));
    if (overrides.declares_columns() || overrides.size)
      return dataset_from(columns<TableColumn>(), overrides, decisions);
    const bool has_gaps = !is_finite();
    if (const std::optional<Shape> square = square_of(width()); square && !has_gaps) {
      constexpr int kEnoughRows = 1000;
      const bool are_bytes = are_widened_bytes(values_);
      if ((are_bytes && square->height >= kSurelyPictures) ||
          resembles_pictures(columns<Column>((count_ + kEnoughRows - 1) / kEnoughRows), *square))
        return dataset(*square, are_bytes);
    }
    const bool needs_columns = has_gaps || kIsDouble || has_identifier();
    return needs_columns ? dataset_from(columns<TableColumn>(), overrides, decisions)
                         : dataset(shape_, false);
  }

  Dataset to_predict(const Schema& model, const Overrides& overrides) const {
    if (!is_flat()) return pictures(model.bytes && are_widened_bytes(values_));
    const bool takes_pictures = model.bytes || !model.shape.is_vector();
    const bool needs_columns =
        takes_pictures ? !is_finite() : kIsDouble || !model.columns.empty() || !is_finite();
    if (needs_columns) return dataset_like(columns<TableColumn>(), model, overrides);
    return dataset(shape_, model.bytes && are_widened_bytes(values_));
  }

 private:
  static constexpr bool kIsDouble =
      std::is_same_v<T, double>;  // rows of these stay exact until they are scaled

  std::size_t width() const { return shape_.size(); }
  bool is_flat() const { return dimensions_.size() == 2; }

  static bool fits_a_float(T value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

  bool is_finite() const {
    if constexpr (std::is_integral_v<T>) return true;
    std::atomic<std::size_t> misfits = 0;
    in_pieces(values_.size(), values_.size() > kValuesWorthThreads, 0,
              [&](std::size_t first, std::size_t end) {
                std::size_t own = 0;
#pragma omp simd reduction(+ : own)
                for (std::size_t i = first; i < end; ++i) own += fits_a_float(values_[i]) ? 0 : 1;
                misfits += own;
              });
    return misfits == 0;
  }

  bool has_identifier() const {
    for (std::size_t c = 0; c < width() && width() > 1; ++c) {
      if (identity_of(count_, [&](std::size_t row) { return values_[row * width() + c]; }) >=
          Identity::kCrowded)
        return true;
    }
    return false;
  }

  template <class Stored>
  void fill(Values<Stored>& stored) const {
    if constexpr (std::is_same_v<Stored, T>) {
      if (stays_) stored = Values<T>::borrowing(values_);
    }
    if (stored.empty()) stored = copy_to_huge_pages<Stored>(values_);
  }

  Dataset dataset(const Shape& shape, bool as_bytes) const {
    Dataset data;
    data.shape = shape;
    data.count = count_;
    as_bytes ? fill(data.bytes) : fill(data.floats);
    return data;
  }

  Dataset pictures(bool are_bytes) const {
    if (!are_bytes && !is_finite()) {
      const auto bad = std::ranges::find_if_not(values_, fits_a_float);
      const auto value = static_cast<double>(*bad);
      throw InputError(fmt::format(
          "picture {} (counting from 1) holds {}, which is not a finite 32-bit number",
          (bad - values_.begin()) / width() + 1, std::isnan(value) ? "NaN" : fmt::to_string(value)));
    }
    Dataset data = dataset(shape_, are_bytes || std::is_integral_v<T>);
    if (has_channels_last(dimensions_)) move_channels_first(data);
    return data;
  }

  // Of every step-th row. A few rows are spread at a time, so that they stay in the cache meanwhile.
  template <class AnyColumn>
  std::vector<AnyColumn> columns(std::size_t step = 1) const {
    constexpr std::size_t kRowsAtOnce = 64;
    const std::size_t rows = (count_ + step - 1) / step;
    std::vector<AnyColumn> all(width());
    for (AnyColumn& column : all) column.numbers.resize(rows);
    for (std::size_t first = 0; first < rows; first += kRowsAtOnce) {
      for (std::size_t c = 0; c < all.size(); ++c) {
        for (std::size_t row = first; row < std::min(rows, first + kRowsAtOnce); ++row)
          all[c].numbers[row] = values_[row * step * all.size() + c];
      }
    }
    return all;
  }

  const Dimensions& dimensions_;
  int count_;
  Shape shape_;
  std::span<const T> values_;
  bool stays_;
};

}  // namespace

int count_samples(const ArrayView& array) {
  const Dimensions& dimensions = array.dimensions;
  const auto refuse = [&](const std::string& why) {
    throw InputError(fmt::format("an array of shape ({}) {}", fmt::join(dimensions, ", "), why));
  };
  if (dimensions.size() < 2 || dimensions.size() > 4) refuse("does not have 2, 3 or 4 dimensions");
  if (std::ranges::min(dimensions) < 1) refuse("is empty");
  double values = 1;
  for (std::size_t i = 1; i < dimensions.size(); ++i) values *= static_cast<double>(dimensions[i]);
  if (dimensions[0] > limits::kSamples || values > limits::kValuesPerSample)
    refuse(fmt::format("is beyond the limit of {} samples of {} values", limits::kSamples,
                       limits::kValuesPerSample));
  if (std::visit([](const auto* first) { return first == nullptr; }, array.values))
    refuse("is a null pointer");
  return static_cast<int>(dimensions[0]);
}

Dataset dataset_from(const ArrayView& array, const Overrides& overrides, Decisions& decisions) {
  return std::visit(
      [&](const auto* values) { return TypedArray(values, array).to_train_on(overrides, decisions); },
      array.values);
}

Dataset dataset_like(const ArrayView& array, const Schema& model, const Overrides& overrides) {
  return std::visit(
      [&](const auto* values) { return TypedArray(values, array).to_predict(model, overrides); },
      array.values);
}

std::optional<Samples> readable_in_place(const Inputs& inputs, const Schema& model) {
  const auto* array = std::get_if<ArrayView>(&inputs);
  const auto* bytes = array != nullptr ? std::get_if<const std::uint8_t*>(&array->values) : nullptr;
  if (bytes == nullptr || !model.bytes || model.range) return std::nullopt;  // a range has to be checked
  const Shape shape = sample_shape(array->dimensions);
  const bool fits = shape == model.shape || (shape.is_vector() && shape.size() == model.shape.size());
  if (!fits || (has_channels_last(array->dimensions) && shape.channels > 1)) return std::nullopt;
  return Samples{.bytes = *bytes, .features = shape.size()};
}

}  // namespace nnladder
