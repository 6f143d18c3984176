// v1.openmp's blocks, bands and rounds, at sizes on both sides of each, on every instruction set of this
// machine.
#include <fmt/format.h>

#include <map>

#include "common/random.hpp"
#include "common/validation/harness.hpp"
#include "tests/ladder/trial.hpp"
#include "v1_cpu_sequential/stages.hpp"

namespace nnladder::test {
namespace {

std::vector<Case> corner_cases() {
  return {
      // Behind a pool: several bands of outputs and of windows, and each shape of filter that skips zeros.
      {"conv17k3p1,tanh,conv70k3p1,pool2,tanh,dense3", {1, 19, 18}, 7, gentle_recipe(5, 1)},
      {"conv5k5,pool2,sigmoid,conv18k5p2,tanh,pool2,dense3", {3, 15, 14}, 9, gentle_recipe(7, 2)},
      {"conv20k5p1,pool2,tanh,conv4k3s2p2,pool2,dense3", {1, 25, 23}, 9, gentle_recipe(7, 0)},
      // Several rounds for each worker.
      {"conv16k3,tanh,conv3k2s3p1,dense3", {1, 7, 8}, 130, gentle_recipe(129, 1)},
      // Several blocks of rows, of panels and of the sum, in all three directions.
      {"dense210,tanh,dense3", {5, 1, 1}, 700, gentle_recipe(650, 0)},
      {"dense1190,tanh,dense33,tanh,dense3", {1210, 1, 1}, 8, gentle_recipe(5, 3)},
      {"conv130k1,tanh,conv7k3,dense2", {17, 4, 5}, 9, gentle_recipe(9, 1)},
      // A picture that reaches a dense layer with its channels padded.
      {"avgpool2,dense5,tanh,dense2", {3, 6, 5}, 9, gentle_recipe(4, 0)},
      // Pictures of one pixel, and no dense layer.
      {"conv5k3,res(conv5k3p1,tanh),conv3k1,globalavg", {2, 3, 3}, 9, gentle_recipe(4, 1)},
  };
}

std::vector<Case> random_convolutions(int count) {
  std::vector<Case> cases;
  for (int seed = 0; seed < count; ++seed) {
    Random random(seed, 7);
    const auto conv = [&](int stride) {
      const int channels = random.between(1, 36);
      const int kernel = random.between(1, 5);
      return fmt::format("conv{}k{}s{}p{}", channels, kernel, stride, random.between(0, kernel));
    };
    const std::string first = conv(1);
    const std::string second = conv(random.between(1, 3));
    cases.push_back({fmt::format("{},tanh,{}{},dense3", first, second, seed % 2 == 0 ? ",pool2" : ""),
                     {random.between(1, 4), random.between(12, 15), random.between(12, 15)},
                     5,
                     gentle_recipe(4, seed)});
  }
  return cases;
}

bool is_parallel(const Trial& trial) { return trial.is("v1.openmp"); }

LADDER_SUITE(Cpu,
             {{"corner", corner_cases(), is_parallel}, {"random", random_convolutions(12), is_parallel}});

TEST_P(Cpu, TakesTheReferencesStep) {
  Problem problem = make_problem();
  problem.job.threads = GetParam().group == "corner" ? 4 : 3;  // four can share out a dense layer both ways
  if (GetParam().rounds()) {
    problem.job.recipe.weight_decay = 0;
    const State reference = rounded_step(problem.job, problem.start, 0, rounding_of(problem));
    const State actual = engine_step(*engine_for(problem), problem.start, 0);
    for (const std::string& line : step_disagreements(actual, reference, problem.start, problem.job.model))
      ADD_FAILURE() << problem.name << ": " << line;
    return;
  }
  static std::map<std::string, Trace> references;
  Job exact = problem.job;
  exact.precision = Precision::kFp64;
  if (!references.contains(problem.name))
    references[problem.name] = record_trace(*v1::make_sequential(exact), problem.start, 3);
  for (const std::string& line :
       disagreements(record_trace(*engine_for(problem), problem.start, 3), references[problem.name],
                     problem.job.model, tolerance_for(problem.job.precision, problem.job.model)))
    ADD_FAILURE() << problem.name << ": " << line;
}

}  // namespace
}  // namespace nnladder::test
