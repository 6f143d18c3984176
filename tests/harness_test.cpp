// A harness that cannot fail proves nothing.
#include "common/validation/harness.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "common/validation/compare.hpp"
#include "tests/cases.hpp"
#include "tests/rounding_reference.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

// v1.sequential, except that each step's change to one tensor passes through `distort`.
class FaultyEngine final : public Engine {
 public:
  FaultyEngine(const Job& job, Tensor tensor, std::function<double(double)> distort)
      : Engine(job),
        inner_(v1::make_sequential(job)),
        tensor_(std::move(tensor)),
        distort_(std::move(distort)) {}

  std::string device() const override { return "faulty"; }
  void load(const State& state) override { inner_->load(state); }
  State state() const override { return inner_->state(); }
  Predictor& predictor() override { return inner_->predictor(); }
  void train(const Span& span, std::span<Score> scores) override {
    for (int step = 0; step < span.steps; ++step) {
      const State before = state();
      inner_->train({span.epoch, span.first_step + step, 1}, scores.subspan(step, 1));
      State after = state();
      for (std::size_t i = tensor_.offset; i < tensor_.offset + tensor_.size; ++i) {
        after.parameters[i] = before.parameters[i] + distort_(after.parameters[i] - before.parameters[i]);
      }
      load(after);
    }
  }

 private:
  std::unique_ptr<Engine> inner_;
  Tensor tensor_;
  std::function<double(double)> distort_;
};

std::string verdict(Precision precision, const std::function<double(double)>& distort) {
  Problem problem({"dense9,relu,dense3", {7, 1, 1}, 20, gentle_recipe(5, 0)});
  problem.job.precision = Precision::kFp64;
  const Model& model = problem.job.model;
  FaultyEngine faulty(problem.job, model.tensors()[1], distort);
  const std::vector<std::string> found =
      disagreements(record_trace(faulty, problem.start, 20),
                    record_trace(*v1::make_sequential(problem.job), problem.start, 20), model,
                    tolerance_for(precision, model));
  std::string text;
  for (const std::string& line : found) text += line + "\n";
  return text;
}

TEST(Harness, PassesAFaithfulEngine) {
  EXPECT_EQ(verdict(Precision::kFp64, [](double change) { return change; }), "");
}

TEST(Harness, NamesTheTensorWithAWrongGradient) {
  for (const auto& [precision, factor] : {std::pair{Precision::kFp64, 1 + 1e-8},
                                          {Precision::kFp32, 1.001},
                                          {Precision::kTf32, 1.1},
                                          {Precision::kBf16, 1.3}}) {
    const std::string text = verdict(precision, [factor = factor](double change) { return change * factor; });
    EXPECT_NE(text.find("1.bias after one step"), std::string::npos) << text;
  }
}

TEST(Harness, FailsOnNanAtTheLoosestTolerance) {
  const std::string text = verdict(Precision::kBf16, [](double) { return NAN; });
  EXPECT_NE(text.find("1.bias after one step: error inf"), std::string::npos) << text;
  EXPECT_NE(text.find("losses: error inf"), std::string::npos) << text;
}

TEST(RoundingReference, IsTheFp64ReferenceWhenItRoundsNothing) {
  for (const auto& cases : {awkward_cases(), kinked_cases(), random_cases(16)}) {
    for (const Case& description : cases) {
      Problem problem(description);
      Job& job = problem.job;
      job.precision = Precision::kFp64;
      const int last = job.steps_per_epoch() - 1;
      // It takes its bytes through FP32, as the GPU does.
      for (const std::string& line :
           step_disagreements(rounded_step(job, problem.start, last, {}),
                              engine_step(*v1::make_sequential(job), problem.start, last), problem.start,
                              job.model, problem.data->bytes.empty() ? 1e-10 : 1e-5)) {
        ADD_FAILURE() << problem.name << ": " << line;
      }
    }
  }
}

TEST(Comparator, MeasuresTheRelativeNorm) {
  using Values = std::vector<double>;
  EXPECT_DOUBLE_EQ(relative_error(Values{3, 5}, Values{3, 4}), 0.2);
  EXPECT_EQ(relative_error(Values{0, 0}, Values{0, 0}), 0);
  EXPECT_EQ(relative_error(Values{1}, Values{0}), INFINITY);
  EXPECT_EQ(relative_error(Values{1}, Values{1, 1}), INFINITY);
  EXPECT_EQ(relative_error(Values{NAN}, Values{NAN}), INFINITY);
  EXPECT_EQ(relative_error(Values{INFINITY}, Values{INFINITY}), INFINITY);
}

}  // namespace
}  // namespace nnladder::test
