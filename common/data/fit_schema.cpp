#include "common/data/fit_schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/parallel.hpp"

namespace nnladder {
namespace {

constexpr double kPresetContrast = 1.0 / 3;  // about the deviation of MNIST's pixels, and of its relatives'
constexpr std::size_t kMostCategories = 256;

// Welford's running mean and deviation, which large offsets do not disturb. It passes over gaps.
class Moments {
 public:
  void add(double value) {
    if (std::isnan(value)) return;
    const double step = value - mean_;
    mean_ += step / ++count_;
    squares_ += step * (value - mean_);
  }
  void append_to(Scaling& scaling) const {
    scaling.means.push_back(mean_);
    scaling.deviations.push_back(squares_ > 0 ? std::sqrt(squares_ / count_) : 1);
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

// Value i belongs to group i / run % groups.
template <class T>
Scaling measure(const std::vector<T>& values, std::size_t groups, std::size_t run) {
  std::vector<Moments> moments(values.empty() ? 0 : groups);
  for (std::size_t first = 0, group = 0; first < values.size(); first += run, group = (group + 1) % groups) {
    for (std::size_t i = first; i < first + run; ++i) moments[group].add(values[i]);
  }
  Scaling scaling;
  for (const Moments& group : moments) group.append_to(scaling);
  return scaling;
}

// Those that the rows use, in sorted order.
std::vector<std::string> categories_of(const Column& column, Notes& notes) {
  std::vector<int> counts(column.words.size());
  for (const std::int32_t code : column.codes) {
    if (code >= 0) ++counts[code];
  }
  std::vector<int> codes(counts.size());
  std::iota(codes.begin(), codes.end(), 0);
  std::erase_if(codes, [&](int code) { return counts[code] == 0; });
  if (codes.size() > kMostCategories) {
    notes.emplace_back(fmt::format("column {} has {} categories; only the {} most common are told apart",
                                   title_of(column.name, column.position), codes.size(), kMostCategories));
    std::ranges::stable_sort(codes, std::greater{}, [&](int code) { return counts[code]; });
    codes.resize(kMostCategories);
  }
  std::vector<std::string> categories(codes.size());
  std::ranges::transform(codes, categories.begin(), [&](int code) { return column.words[code]; });
  std::ranges::sort(categories);
  return categories;
}

// A placeholder such as -3.4e38 would scale all the real values to nothing.
void note_dominant_value(const Column& column, double mean, double deviation, Notes& notes) {
  const auto rows = static_cast<double>(column.numbers.size() - column.missing());
  const auto far = std::ranges::find_if(column.numbers, [&](double value) {
    return std::pow((value - mean) / deviation, 2) > 0.9999 * (rows - 1);
  });
  if (far == column.numbers.end() || column.distinct() < 10) return;
  notes.emplace_back(fmt::format(
      "column {} holds {:g}, which drowns its other values; empty that cell if it stands for a gap",
      title_of(column.name, column.position), *far));
}

void fit_columns(const Table& table, Schema& schema, Notes& notes) {
  Scaling& scaling = schema.features;
  for (std::size_t c = 0; c < table.columns.size(); ++c) {
    const Column& column = table.columns[c];
    InputColumn& input = schema.columns[c];
    const std::size_t end = scaling.means.size();
    input.flags_gaps = column.missing() > 0;
    if (column.is_text()) {
      input.categories = categories_of(column, notes);
    } else {
      Moments moments;
      for (const double value : column.numbers) moments.add(value);
      moments.append_to(scaling);
      note_dominant_value(column, scaling.means.back(), scaling.deviations.back(), notes);
    }
    if (end + input.inputs() > limits::kValuesPerSample)
      throw InputError(
          fmt::format("the columns make more than the limit of {} inputs", limits::kValuesPerSample));
    scaling.means.resize(end + input.inputs(), 0);  // indicators stay 0 and 1
    scaling.deviations.resize(scaling.means.size(), 1);
  }
  schema.shape = {static_cast<int>(scaling.means.size()), 1, 1};
}

// Calls visit(value, index in the sample) for every pixel of pictures in real numbers.
template <class Visit>
void for_each_pixel(const Dataset& data, const Visit& visit) {
  const int size = data.shape.size();
  for (std::size_t first = 0; first < data.floats.size(); first += size) {
    for (int i = 0; i < size; ++i) visit(data.floats[first + i], i);
  }
  for (std::size_t i = 0; i < data.table.columns.size(); ++i) {
    for (const double value : data.table.columns[i].numbers) {
      if (!std::isnan(value)) visit(value, static_cast<int>(i));
    }
  }
}

bool is_on_edge(int pixel) {
  constexpr int kSide = kDigitShape.width;
  return pixel < kSide || pixel >= kSide * (kSide - 1) || pixel % kSide == 0 || pixel % kSide == kSide - 1;
}

struct PixelFacts {
  PixelRange range{INFINITY, -INFINITY};
  double edge_sum = 0;  // of 28x28 pictures
  double mean = 0;      // of bytes, as fractions of 255
  double deviation = 0;
};

// In whole numbers, so that the result does not depend on the number of threads.
PixelFacts facts_of_bytes(const Dataset& data) {
  constexpr std::size_t kRun =
      std::size_t{64} * kDigitShape.height * kDigitShape.width;  // short enough for 32 bits
  std::vector<int> edge;
  for (int pixel = 0; data.shape == kDigitShape && pixel < kDigitShape.size(); ++pixel) {
    if (is_on_edge(pixel)) edge.push_back(pixel);
  }
  std::uint8_t low = 255;
  std::uint8_t high = 0;
  std::uint64_t sum = 0;
  std::uint64_t squares = 0;
  std::uint64_t edge_sum = 0;
#pragma omp parallel for num_threads(helper_threads(0)) if (data.bytes.size() > 100 * kRun) \
    reduction(min : low) reduction(max : high) reduction(+ : sum, squares, edge_sum)
  for (std::size_t first = 0; first < data.bytes.size(); first += kRun) {
    const std::span run = std::span(data.bytes).subspan(first, std::min(kRun, data.bytes.size() - first));
    std::uint32_t run_sum = 0;
    std::uint32_t run_squares = 0;
    for (const std::uint8_t value : run) {
      low = std::min(low, value);
      high = std::max(high, value);
      run_sum += value;
      run_squares += static_cast<std::uint16_t>(value * value);
    }
    sum += run_sum;
    squares += run_squares;
    for (std::size_t image = 0; image < run.size(); image += kDigitShape.size()) {
      for (const int pixel : edge) edge_sum += run[image + pixel];
    }
  }
  const auto count = static_cast<double>(data.bytes.size());
  const double mean = static_cast<double>(sum) / count;
  const double variance = std::max(0.0, static_cast<double>(squares) / count - mean * mean);
  return {{1.0 * low, 1.0 * high}, static_cast<double>(edge_sum), mean / 255, std::sqrt(variance) / 255};
}

PixelFacts facts_of_reals(const Dataset& data) {
  PixelFacts facts;
  for_each_pixel(data, [&](double value, int pixel) {
    facts.range = {std::min(facts.range.low, value), std::max(facts.range.high, value)};
    if (is_on_edge(pixel)) facts.edge_sum += value;
  });
  return facts;
}

// Prepared as MNIST's digits were: of their size, and with an empty margin.
bool holds_digits(const Dataset& data, const PixelFacts& facts) {
  const double edge = facts.edge_sum / data.count / (4 * kDigitShape.width);
  return data.shape == kDigitShape && edge - facts.range.low < (facts.range.high - facts.range.low) / 255;
}

void fit_byte_pictures(const PixelFacts& facts, bool for_preset, Schema& schema, Notes& notes) {
  const bool like_mnist = facts.deviation >= 0.2 && facts.deviation <= 0.45 && facts.mean <= facts.deviation;
  if (like_mnist || facts.deviation == 0) return;
  if (for_preset) {
    schema.features = {{facts.mean}, {facts.deviation / kPresetContrast}};
  } else if (constexpr double kFaint = 0.1; facts.deviation < kFaint) {
    notes.push_back(
        fmt::format(
            "a list of layers only divides pixels by 255, and these, from {} to {}, then barely vary; "
            "use a preset, or ",
            facts.range.low, facts.range.high) +
        setting("normalize") + fmt::format(" {:.3g},{:.3g}", facts.mean, facts.deviation));
  }
}

void fit_real_pictures(const Dataset& train, bool for_preset, Schema& schema) {
  const int plane = train.shape.height * train.shape.width;
  std::vector<Moments> channels(train.shape.channels);
  for_each_pixel(train, [&](double value, int pixel) { channels[pixel / plane].add(value); });
  for (const Moments& channel : channels) channel.append_to(schema.features);
  for (double& deviation : schema.features.deviations) deviation /= for_preset ? kPresetContrast : 1;
}

void fit_pictures(const Dataset& train, bool for_preset, Schema& schema, Notes& notes) {
  const PixelFacts facts = schema.bytes ? facts_of_bytes(train) : facts_of_reals(train);
  schema.digits = holds_digits(train, facts);
  const bool as_in_files =
      facts.range.low >= 0 && facts.range.high <= 255 && facts.range.high - facts.range.low >= 128;
  if (!as_in_files && !train.from_picture_files && facts.range.high > facts.range.low)
    schema.range = facts.range;
  schema.bytes ? fit_byte_pictures(facts, for_preset, schema, notes)
               : fit_real_pictures(train, for_preset, schema);
}

Schema unfitted(const Dataset& data) {
  Schema schema;
  schema.shape = data.shape;
  schema.bytes = !data.bytes.empty();
  schema.classes = data.classes;
  schema.target_name = data.target_name;
  schema.file_width = data.table.file_width;
  schema.label_positions = data.table.label_positions;
  for (const Column& column : data.table.columns)
    schema.columns.push_back({column.name, column.position, column.is_text()});
  return schema;
}

}  // namespace

Schema schema_of(const Dataset& data) {
  Schema schema = unfitted(data);
  schema.digits = schema.bytes && data.shape == kDigitShape && holds_digits(data, facts_of_bytes(data));
  return schema;
}

Schema fit_schema(const Dataset& train, bool for_preset, Notes& notes) {
  Schema schema = unfitted(train);
  if (schema.bytes || !train.shape.is_vector()) {
    fit_pictures(train, for_preset, schema, notes);
  } else if (!schema.columns.empty()) {
    fit_columns(train.table, schema, notes);
  } else {
    schema.features = measure(train.floats, train.shape.channels, 1);
  }
  schema.targets = train.table.targets.empty() ? measure(train.targets, train.target_width, 1)
                                               : measure(train.table.targets, train.target_width, 1);
  return schema;
}

void normalize_as(Schema& schema, const std::vector<double>& values) {
  const std::size_t groups = values.size() / 2;
  if (!schema.bytes && schema.shape.is_vector())
    throw InputError(setting("normalize") + " is for pictures, and this is a table");
  if (values.size() % 2 != 0 || (groups != 1 && groups != static_cast<std::size_t>(schema.shape.channels)) ||
      !std::ranges::all_of(values, [](double value) { return std::isfinite(value); }) ||
      *std::min_element(values.begin() + groups, values.end()) <= 0) {
    throw InputError(
        setting("normalize") +
        fmt::format(" takes a mean and a deviation above 0, or {0} means and then {0} deviations",
                    schema.shape.channels));
  }
  schema.features = {{values.begin(), values.begin() + groups}, {values.begin() + groups, values.end()}};
  if (!schema.bytes || groups == 1) return;
  schema.bytes = false;  // only floats can have a scale for each channel
  for (std::size_t i = 0; i < groups; ++i) {
    schema.features.means[i] *= 255;
    schema.features.deviations[i] *= 255;
  }
}

}  // namespace nnladder
