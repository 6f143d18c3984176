#include "common/data/bins.hpp"

#include <cmath>

#include "common/data/conform.hpp"
#include "common/error.hpp"
#include "common/random.hpp"
#include "tests/cases.hpp"
#include "tests/tables.hpp"

namespace nnladder::test {
namespace {

TEST(Bins, TileAnyColumnAndStayWithinTheirBounds) {
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    const int bins = random.between(2, 40);
    const auto cell = [&](int row) {
      const double normal = random.normal();
      const std::array kinds{normal, std::exp(5 * normal), std::round(normal), row % 9 == 0 ? -9999 : normal,
                             std::max(0.0, normal - 1)};
      return fmt::format("{},{}", kinds.at(seed % kinds.size()), row % 2);
    };
    Dataset data = table(rows("x,label\n", 400, cell));
    const Schema schema = fitted(data);
    conform(data, schema);
    const InputRules rules = fit_bins(bins, schema, data);
    ASSERT_GT(rules.size(), 2U) << seed;
    EXPECT_LE(std::ssize(rules), bins + 2) << seed;
    // Behind the number itself, each ramp starts where the one before it ends.
    double edge = std::ranges::min(data.floats);
    for (const InputRule& rule : std::span(rules).subspan(1)) {
      EXPECT_NEAR(rule.zero + rule.low / rule.slope, edge, 1e-4 * (1 + std::abs(rule.zero))) << seed;
      edge = rule.zero + rule.high / rule.slope;
      EXPECT_LE(rule(1e30F) - rule(-1e30F), 1.001) << seed;
    }
    EXPECT_NEAR(edge, std::ranges::max(data.floats), 1e-4) << seed;
    EXPECT_LE(rules.front()(1e30F), 8) << seed;
  }
}

TEST(Bins, ComeFirstAndOnlyOnATable) {
  Dataset data = table("a,b,label\n1.5,red,x\n2.5,blue,y\n4,red,x\n");
  const Schema schema = fitted(data);
  conform(data, schema);
  const Model model = model_for("bins4,dense2", nullptr, schema, 2, &data);
  EXPECT_EQ(model.text(), "bins4,dense2");
  EXPECT_EQ(model.input().size(), 1 + 2 + 2);  // the number, its two bins, and the categories
  EXPECT_REFUSAL(model_for("dense3,bins4,dense2", nullptr, schema, 2, &data), InputError, "must come first");
  EXPECT_REFUSAL(parse_model("bins4,dense2", {1, 8, 8}), InputError, "the rows of a table");
}

}  // namespace
}  // namespace nnladder::test
