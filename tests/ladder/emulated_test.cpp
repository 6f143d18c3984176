// Tests that change the emulated card, or look inside it.
#include <cuda_runtime_api.h>

#include "common/train/scoring.hpp"
#include "common/validation/harness.hpp"
#include "library/all_stages.hpp"
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

// Calls `run` on another card.
template <class Run>
auto on_card(const emulator::Card& card, const Run& run) {
  struct Restore {
    ~Restore() { emulator::card = {}; }
  } const restore;
  emulator::card = card;
  return run();
}

LADDER_SUITE(SmallCard,
             {{"data", {{"dense3", {100, 1, 1}, 100, gentle_recipe(10, 0)}}, [](const Trial& trial) {
                 return trial.is("v4.graph");
               }}});

TEST_P(SmallCard, LeavesDataThatIsTooLargeToAStreamingStage) {
  const Problem problem = make_problem();
  const Stages stages = all_stages();
  const Choice choice = on_card({.free_bytes = 20'000}, [&] {
    return choose_stage(stages, "auto", GetParam().precision, problem.job);
  });
  EXPECT_EQ(choice.stage->name, GetParam().precision == Precision::kFp32 ? "v4.streams" : "v4.tensor");
  EXPECT_EQ(choice.note, "the data's 10400 bytes are too much to keep on the GPU");
}

TEST_P(SmallCard, PredictsInMoreBatches) {
  const Problem problem = make_problem();
  const auto predict = [&] {
    return logits_of(*GetParam().stage.make_predictor(problem.job.predictor_spec(), problem.start.parameters),
                     *problem.data);
  };
  EXPECT_EQ(on_card({.free_bytes = 30'000}, predict), predict());
}

bool has_tiles(const Trial& trial) {
  return trial.precision != Precision::kFp64 && (trial.is("v3") || trial.is("v4"));
}

// Not for the stages that transpose: that kernel's grid counts outputs, of which there are never too many.
bool may_have_many_outputs(const Trial& trial) {
  return has_tiles(trial) && !trial.is("v3.transposed") && !trial.is("v3.vectorized");
}

// GEMMs that are several tiles across, in the forward pass and both gradients, for small tiles and large.
LADDER_SUITE(
    ShortGrid,
    {{"inputs", {{"conv9k3,conv9k3,dense2", {1, 8, 8}, 2, gentle_recipe(2, 0)}}, has_tiles},
     {"outputs",
      {{"dense70,tanh,dense70,tanh,dense2", {70, 1, 1}, 3, gentle_recipe(3, 0)}},
      may_have_many_outputs},
     {"large", {{"dense130,tanh,dense2", {260, 1, 1}, 2, gentle_recipe(2, 0)}}, [](const Trial& trial) {
        return trial.is("v3.vectorized") || trial.is("v4.fused") || trial.is("v4.tensor");
      }}});

TEST_P(ShortGrid, GivesTheSameBitsInSeveralLaunches) {
  const Problem problem = make_problem();
  const auto trace = [&] { return record_trace(*engine_for(problem), problem.start, 1); };
  EXPECT_TRUE(on_card({.most_grid_y = 1}, trace) == trace());
}

// Every kernel that is launched with PDL: the convolution stack, each GEMM, split-K, pool, softmax, head and
// loss.
LADDER_SUITE(Pdl,
             {{"all",
               {{"conv3k3,pool2,relu,conv4k2,pool2,dense9,relu,dense4", {1, 9, 9}, 5, gentle_recipe(2, 1)},
                {"conv3k3,pool2,dense2", {1, 6, 6}, 5, gentle_recipe(2, 0)},
                {"conv2k2,pool3,tanh,dense5,softmax,dense33", {1, 25, 25}, 5, gentle_recipe(2, 2)}},
               [](const Trial& trial) { return trial.is("v4.graph") || trial.is("v4.onchip"); }}});

TEST_P(Pdl, ReadsNothingBeforeItIsPromised) {
  const Problem problem = make_problem();
  const auto trace = [&] { return record_trace(*engine_for(problem), problem.start, 3); };
  constexpr std::size_t kLittleToCompare = 1U << 20U;
  EXPECT_TRUE(on_card({.architecture = 90, .free_bytes = kLittleToCompare}, trace) ==
              on_card({.free_bytes = kLittleToCompare}, trace));
}

LADDER_SUITE(SharedLimit,
             {{"cnn",
               {{"conv32k3,pool2,relu,dense40,relu,dense4", {1, 22, 22}, 2, gentle_recipe(1, 0)}},
               [](const Trial& trial) { return trial.is("v4.onchip"); }}});

TEST_P(SharedLimit, IsSetOnceToAllThatTheCardHas) {
  const Problem problem = make_problem();
  emulator::shared_limits.clear();
  emulator::shared_limit_changes = 0;
  for (int engine = 0; engine < 2; ++engine) record_trace(*engine_for(problem), problem.start, 2);
  ASSERT_FALSE(emulator::shared_limits.empty());
  EXPECT_EQ(emulator::shared_limit_changes, static_cast<int>(emulator::shared_limits.size()));
  for (const auto& [kernel, bytes] : emulator::shared_limits) EXPECT_EQ(bytes, emulator::kSharedBytes);
}

}  // namespace
}  // namespace nnladder::test
