#include "common/data/pixel_facts.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "common/parallel.hpp"

namespace nnladder {
namespace {

// Empty unless the pictures are of a digit's size.
std::vector<int> edge_of(const Shape& shape) {
  constexpr int kSide = kDigitShape.width;
  std::vector<int> edge;
  for (int pixel = 0; shape == kDigitShape && pixel < kDigitShape.size(); ++pixel) {
    if (pixel < kSide || pixel >= kSide * (kSide - 1) || pixel % kSide == 0 || pixel % kSide == kSide - 1)
      edge.push_back(pixel);
  }
  return edge;
}

constexpr std::size_t kRow = std::size_t{kDigitShape.height} * kDigitShape.width;
constexpr std::size_t kRun = 256 * kRow;  // short enough for a column's sum to fit 16 bits

// In whole numbers, whose sums are the same in any order.
struct ByteSums {
  std::uint8_t low = 255;
  std::uint8_t high = 0;
  std::uint64_t sum = 0;
  std::uint64_t squares = 0;
  std::uint64_t edge_sum = 0;
};

// The bytes are cut into rows of a digit's size and summed by column, which vectorizes, and gives the edge's
// sum without a second pass.
ByteSums sums_of_run(std::span<const std::uint8_t> bytes, std::span<const int> edge) {
  ByteSums sums;
  std::array<std::uint16_t, kRow> columns{};
  for (std::size_t first = 0; first < bytes.size(); first += kRow) {
    const std::span row = bytes.subspan(first, std::min(kRow, bytes.size() - first));
    std::uint8_t low = sums.low;
    std::uint8_t high = sums.high;
    std::uint32_t squares = 0;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::uint8_t value = row[i];
      low = std::min(low, value);
      high = std::max(high, value);
      columns[i] += value;
      squares += static_cast<std::uint16_t>(value * value);
    }
    sums = {low, high, 0, sums.squares + squares};
  }
  sums.sum = std::accumulate(columns.begin(), columns.end(), sums.sum);
  for (const int pixel : edge) sums.edge_sum += columns[pixel];
  return sums;
}

PixelFacts facts_of_bytes(const Dataset& data) {
  const std::span<const std::uint8_t> bytes(data.bytes);
  const std::vector<int> edge = edge_of(data.shape);
  std::vector<ByteSums> runs(ceil_div(bytes.size(), kRun));
  in_pieces(runs.size(), runs.size() > 25, 0, [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i)
      runs[i] = sums_of_run(bytes.subspan(i * kRun, std::min(kRun, bytes.size() - i * kRun)), edge);
  });
  ByteSums all;
  for (const ByteSums& run : runs) {
    all = {std::min(all.low, run.low), std::max(all.high, run.high), all.sum + run.sum,
           all.squares + run.squares, all.edge_sum + run.edge_sum};
  }
  const auto count = static_cast<double>(data.bytes.size());
  const double mean = static_cast<double>(all.sum) / count;
  const double variance = std::max(0.0, static_cast<double>(all.squares) / count - mean * mean);
  return {{1.0 * all.low, 1.0 * all.high},
          static_cast<double>(all.edge_sum),
          mean / 255,
          std::sqrt(variance) / 255};
}

void add_plane(std::span<const float> plane, int channel, std::span<const int> edge, PixelFacts& facts) {
  float low = INFINITY;
  float high = -INFINITY;
#pragma omp simd reduction(min : low) reduction(max : high)
  for (std::size_t i = 0; i < plane.size(); ++i) {
    low = plane[i] < low ? plane[i] : low;
    high = plane[i] > high ? plane[i] : high;
  }
  facts.range = {std::min<double>(facts.range.low, low), std::max<double>(facts.range.high, high)};
  for (const int pixel : edge) facts.edge_sum += plane[pixel];
  facts.channels[channel].add(Moments::of(plane));
}

// A fixed number of parts, which are added in order.
PixelFacts facts_of_floats(const Dataset& data) {
  constexpr std::size_t kParts = 16;
  const std::vector<int> edge = edge_of(data.shape);
  const std::size_t channels = data.shape.channels;
  const std::size_t plane = data.shape.size() / channels;
  const std::size_t planes = data.count * channels;
  PixelFacts facts{.channels = std::vector<Moments>(channels)};
  std::vector<PixelFacts> parts(kParts, facts);
  in_pieces(kParts, data.floats.size() > kValuesWorthThreads, 0, [&](std::size_t first, std::size_t end) {
    for (std::size_t part = first; part < end; ++part) {
      for (std::size_t p = planes * part / kParts; p < planes * (part + 1) / kParts; ++p)
        add_plane({&data.floats[p * plane], plane}, static_cast<int>(p % channels), edge, parts[part]);
    }
  });
  for (const PixelFacts& part : parts) {
    facts.range = {std::min(facts.range.low, part.range.low), std::max(facts.range.high, part.range.high)};
    facts.edge_sum += part.edge_sum;
    for (std::size_t c = 0; c < channels; ++c) facts.channels[c].add(part.channels[c]);
  }
  return facts;
}

PixelFacts facts_of_columns(const Dataset& data) {
  const std::vector<int> edge = edge_of(data.shape);
  PixelFacts facts{.channels = std::vector<Moments>(data.shape.channels)};
  for (int pixel = 0; pixel < data.shape.size(); ++pixel) {
    const bool is_on_edge = std::ranges::binary_search(edge, pixel);
    for (const double value : data.table.columns[pixel].numbers) {
      if (std::isnan(value)) continue;
      facts.range = {std::min(facts.range.low, value), std::max(facts.range.high, value)};
      if (is_on_edge) facts.edge_sum += value;
      facts.channels[pixel / (data.shape.height * data.shape.width)].add(value);
    }
  }
  return facts;
}

}  // namespace

PixelFacts pixel_facts(const Dataset& data) {
  if (!data.bytes.empty()) return facts_of_bytes(data);
  return data.table.columns.empty() ? facts_of_floats(data) : facts_of_columns(data);
}

}  // namespace nnladder
