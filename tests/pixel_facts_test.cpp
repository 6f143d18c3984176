#include "common/data/pixel_facts.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "common/random.hpp"

namespace nnladder::test {
namespace {

void expect_facts_of(const Shape& shape, const std::vector<std::uint8_t>& bytes) {
  double sum = 0;
  double squares = 0;
  double edge_sum = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    sum += bytes[i];
    squares += bytes[i] * bytes[i];
    const std::size_t x = i % 28;
    const std::size_t y = i / 28 % 28;
    if (shape == kDigitShape && (std::min(x, y) == 0 || std::max(x, y) == 27)) edge_sum += bytes[i];
  }
  const auto count = static_cast<double>(bytes.size());
  const double mean = sum / count;

  Dataset data;
  data.shape = shape;
  data.count = static_cast<int>(bytes.size() / shape.size());
  data.bytes = bytes;
  const PixelFacts facts = pixel_facts(data);
  EXPECT_EQ(facts.range.low, std::ranges::min(bytes));
  EXPECT_EQ(facts.range.high, std::ranges::max(bytes));
  EXPECT_EQ(facts.edge_sum, edge_sum);
  EXPECT_NEAR(facts.mean, mean / 255, 1e-12);
  EXPECT_NEAR(facts.deviation, std::sqrt(squares / count - mean * mean) / 255, 1e-12);
}

// The largest counts are shared out among threads.
TEST(PixelFacts, OfBytesAreThePlainSums) {
  Random random(1);
  for (const Shape& shape : {kDigitShape, Shape{1, 5, 3}, Shape{3, 17, 19}}) {
    for (const int count : {1, 255, 257, 6700}) {
      SCOPED_TRACE(testing::Message() << count << " of " << shape.size());
      const int low = random.between(0, 100);
      const int high = random.between(101, 255);
      std::vector<std::uint8_t> bytes(static_cast<std::size_t>(count) * shape.size());
      for (std::uint8_t& value : bytes) value = random.between(low, high);
      expect_facts_of(shape, bytes);
    }
  }
}

TEST(PixelFacts, OfWhitePicturesDoNotOverflow) {
  expect_facts_of(kDigitShape, std::vector<std::uint8_t>(std::size_t{600} * kDigitShape.size(), 255));
}

}  // namespace
}  // namespace nnladder::test
