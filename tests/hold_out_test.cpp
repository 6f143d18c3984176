#include "common/data/hold_out.hpp"

#include <numeric>
#include <set>

#include "common/data/classes.hpp"
#include "common/random.hpp"
#include "tests/tables.hpp"

namespace nnladder::test {
namespace {

TEST(HoldOut, SplitsNeitherAGroupNorCopiesInTwoGroups) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Notes notes;
    Dataset all;
    all.shape = {1, 2, 2};
    all.count = random.between(100, 300);
    all.classes = {"a", "b"};
    for (int i = 0; i < all.count; ++i) {
      const int original = i > 0 && i % 25 == 0 ? random.between(0, i - 1) : i;
      all.floats.edit().insert(all.floats.edit().end(), 4,
                               original < i ? all.floats[4 * original] : static_cast<float>(i));
      all.labels.push_back(original < i ? all.labels[original] : random.between(0, 1));
      all.groups.push_back(7 * random.between(-20, 20));
    }
    const auto expect_apart = [&](const Parts& parts) {
      EXPECT_EQ(parts.kept.count + parts.held.count, all.count);
      EXPECT_GT(parts.held.count, 0);
      for (const int group : parts.held.groups)
        EXPECT_EQ(std::ranges::count(parts.kept.groups, group), 0) << seed;
      for (const float value : parts.held.floats)
        EXPECT_EQ(std::ranges::count(parts.kept.floats, value), 0) << seed;
    };
    expect_apart(hold_out(all, all.count / 5, HoldOutRule::kCopiesTogether, notes));
    for (int fold = 0; fold < 3; ++fold) expect_apart(hold_out_fold(all, fold, 3, notes));
  }
}

TEST(HoldOut, KeepsEachClassesShareAndEachSampleInOneFold) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Notes notes;
    Dataset all;
    all.count = random.between(50, 300);
    all.classes = {"a", "b", "c", "d"};
    all.floats.edit().resize(all.count);
    std::iota(all.floats.edit().begin(), all.floats.edit().end(), 0.0F);
    for (int i = 0; i < all.count; ++i)
      all.labels.push_back(std::min(random.between(0, 3), random.between(0, 3)));
    const std::vector<int> sizes = class_sizes(all);
    const auto expect_share = [&](const Dataset& part) {
      const std::vector<int> held = class_sizes(part);
      for (std::size_t c = 0; c < sizes.size(); ++c)
        EXPECT_NEAR(held[c], 1.0 * sizes[c] * part.count / all.count, 1.5) << seed;
    };
    const Parts parts = hold_out(all, all.count / 5, HoldOutRule::kCopiesTogether, notes);
    expect_share(parts.held);
    EXPECT_EQ(parts.kept.count, all.count - all.count / 5);
    std::vector<float> seen;
    for (int fold = 0; fold < 4; ++fold) {
      const Dataset part = hold_out_fold(all, fold, 4, notes).held;
      expect_share(part);
      seen.insert(seen.end(), part.floats.begin(), part.floats.end());
    }
    std::ranges::sort(seen);
    EXPECT_EQ(seen, all.floats) << seed;
  }
}

// Rows that differ only in their last value, so that they have to be read whole.
TEST(HoldOut, KeepsCopiesOnOneSide) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const int width = seed % 2 == 0 ? 300 : 3;
    Dataset all;
    all.shape = {width, 1, 1};
    all.count = 600;
    all.classes = {"a", "b"};
    for (int i = 0; i < all.count; ++i) {
      Random of_row(seed, random.between(0, 200));
      const auto value = static_cast<float>(of_row.uniform());
      all.floats.edit().insert(all.floats.edit().end(), {value / 2, value / 3});
      all.floats.edit().resize((i + 1) * width - 1);
      all.floats.edit().push_back(value);
      all.labels.push_back(of_row.between(0, 1));
    }
    Notes notes;
    for (const Parts& parts :
         {hold_out(all, 120, HoldOutRule::kCopiesTogether, notes), hold_out_fold(all, 1, 5, notes)}) {
      std::set<float> kept;
      for (int i = 1; i <= parts.kept.count; ++i) kept.insert(parts.kept.floats[i * width - 1]);
      for (int i = 1; i <= parts.held.count; ++i)
        ASSERT_FALSE(kept.contains(parts.held.floats[i * width - 1])) << seed;
      EXPECT_NEAR(parts.held.count, 120, 35);
    }
    EXPECT_EQ(notes.size(), 2U);
    EXPECT_EQ(hold_out(all, 120, HoldOutRule::kByClass, notes).held.count, 120);
  }
}

TEST(HoldOut, TakesRowsThatAreEqualByChanceOneByOne) {
  Random random(0);
  const auto shop = [&](int) {
    const int number = random.between(0, 99);
    return fmt::format("s{},{}", number, number % 2);
  };
  Notes notes;
  const Parts parts =
      hold_out(table(rows("shop,label\n", 900, shop)), 180, HoldOutRule::kCopiesTogether, notes);
  EXPECT_EQ(parts.held.count, 180);
  EXPECT_EQ(fitted(parts.kept).columns.at(0).categories.size(), 100U);
  EXPECT_EQ(said(notes), "");
}

}  // namespace
}  // namespace nnladder::test
