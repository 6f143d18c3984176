// v1.openmp's sparse first layer. The ladder's tests hold sparse_cases() to the reference on three threads.
#include <gtest/gtest.h>

#include "common/random.hpp"
#include "common/validation/harness.hpp"
#include "tests/cases.hpp"
#include "v1_cpu_sequential/parallel/sparse/background.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

Trace openmp_trace(const Problem& problem, int steps) {
  return record_trace(*v1::make_openmp(problem.job, v1::best_simd()), problem.start, steps);
}

TEST(Sparse, PaysForTheSparseCasesAlone) {
  for (Case description : sparse_cases()) {
    EXPECT_TRUE(sparsity_pays(Problem(description))) << description.layers;
    description.kind = Kind::kBytes;
    EXPECT_FALSE(sparsity_pays(Problem(description))) << description.layers;
  }
}

TEST(Sparse, FindsEachInputsCommonValue) {
  const Problem problem({"dense2", {40, 1, 1}, 500, gentle_recipe(8, 0), Kind::kSparseFloats});
  const auto background = v1::find_background<float>(problem.data->samples(), problem.data->count);
  for (int input = 0; input < 40; ++input)
    EXPECT_EQ(background.values[input], input == 5 ? 0 : 0.125F * (input % 3 - 1)) << input;
}

TEST(Sparse, AgreesWithTheReferenceAtRandomSizes) {
  for (int seed = 0; seed < 12; ++seed) {
    Random random(seed, 0);
    const int threads = random.between(1, 2);
    const int batch = random.between(1, 70);
    const Kind kind =
        std::array{Kind::kSparseBytes, Kind::kSparseScaledBytes, Kind::kSparseFloats}.at(seed % 3);
    Problem problem({"dense" + std::to_string(random.between(40, 100)) + ",tanh,dense3",
                     {random.between(256, 300), 1, 1},
                     batch + random.between(8, 40),
                     gentle_recipe(batch, seed),
                     kind});
    ASSERT_TRUE(sparsity_pays(problem)) << problem.name;
    problem.job.precision = Precision::kFp64;
    problem.job.threads = threads;
    const Trace reference = record_trace(*v1::make_sequential(problem.job), problem.start, 4);
    const Tolerance tolerance = tolerance_for(Precision::kFp64, problem.job.model);
    for (const std::string& line :
         disagreements(openmp_trace(problem, 4), reference, problem.job.model, tolerance))
      ADD_FAILURE() << problem.name << ": " << line;
  }
}

// Each step prepares the next one's batch, which must not matter.
TEST(Sparse, RepeatsItsBitsHoweverAnEpochIsCut) {
  Problem problem({"dense40,relu,dense3", {300, 1, 1}, 50, gentle_recipe(8, 3), Kind::kSparseScaledBytes});
  ASSERT_TRUE(sparsity_pays(problem));
  const auto trained_in = [&](const std::vector<Span>& spans) {
    const auto engine = v1::make_openmp(problem.job, v1::best_simd());
    engine->load(problem.start);
    for (const Span& span : spans) {
      std::vector<Score> scores(span.steps);
      engine->train(span, scores);
    }
    return engine->state().parameters;
  };
  EXPECT_EQ(trained_in({{0, 0, 7}}), trained_in({{0, 0, 1}, {0, 1, 4}, {0, 5, 2}}));
}

}  // namespace
}  // namespace nnladder::test
