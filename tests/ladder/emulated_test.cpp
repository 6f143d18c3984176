// Tests that change the emulated card, or look inside it.
#include <cuda_runtime_api.h>

#include "common/cuda/device.hpp"
#include "common/error.hpp"
#include "common/train/scoring.hpp"
#include "common/validation/harness.hpp"
#include "common/workflow/plan.hpp"
#include "library/all_stages.hpp"
#include "tests/ladder/trial.hpp"
#include "v4_fused_streams/engines/onchip_mlp.hpp"
#include "v4_fused_streams/persistent/mlp_grid/program.hpp"

namespace nnladder::test {
namespace {

namespace grid = v4::grid;

// These variables are meant for a real card. The emulator's is each test's own choice.
class WithoutPlayedCards : public testing::Environment {
  void SetUp() override {
    unsetenv("NNLADDER_AS_CARD");
    unsetenv("NNLADDER_NO_HOPPER");
  }
};
[[maybe_unused]] const auto* const kEnvironment = testing::AddGlobalTestEnvironment(new WithoutPlayedCards);

// Calls `run` on the trial's card with one thing changed.
template <class Value, class Run>
auto with_card(Value emulator::Card::* field, std::type_identity_t<Value> value, const Run& run) {
  const Value before = std::exchange(emulator::card.*field, value);
  auto result = run();
  emulator::card.*field = before;
  return result;
}

LADDER_SUITE(ConsumerCard, {{"cnn",
                             {{"conv4k3,pool2,relu,dense3", {1, 8, 8}, 8, gentle_recipe(4, 0)}},
                             [](const Trial& trial) {
                               return trial.is("v4.onchip") && trial.precision == Precision::kFp16;
                             }}});

TEST_P(ConsumerCard, GetsFp32IfItHasNoTensorCores) {
  const Problem problem = make_problem();
  const Stages stages = all_stages();
  const auto chosen = [&](const char* card, const char* stage, std::optional<Precision> wanted = {}) {
    return with_card(&emulator::Card::name, card, [&] {
      const Choice choice = choose_stage(stages, stage, wanted, problem.job);
      EXPECT_EQ(choose_predictor(stages, stage, wanted, problem.job.predictor_spec(), true).precision,
                choice.precision);
      return choice.stage->name + " " + std::string(name_of(choice.precision));
    });
  };
  for (const char* card :
       {"NVIDIA GeForce GTX 1660 SUPER", "NVIDIA GeForce MX450", "Quadro T1000", "NVIDIA T400 4GB"}) {
    EXPECT_EQ(chosen(card, "auto"), "v4.graph fp32") << card;
    EXPECT_EQ(chosen(card, "auto", Precision::kFp16), "v4.onchip fp16") << card;
    EXPECT_EQ(chosen(card, "v4.onchip"), "v4.onchip fp16") << card;
  }
  for (const char* card : {"Tesla T4", "NVIDIA GeForce RTX 2060", "Quadro RTX 4000"})
    EXPECT_EQ(chosen(card, "auto"), "v4.onchip fp16") << card;
}

TEST_P(ConsumerCard, StartsWithShortLaunchesIfItDrivesADisplay) {
  const Problem problem = make_problem();
  const auto first_launch = [&](bool has_watchdog) {
    return with_card(&emulator::Card::has_watchdog, has_watchdog, [&] {
      const auto engine = engine_for(problem);
      engine->load(problem.start);
      History history;
      int steps = 0;
      train_epochs(*engine, history, {.progress = [&](const Progress& done) {
        if (steps == 0) steps = static_cast<int>(done.scores.size());
      }});
      return steps;
    });
  };
  EXPECT_EQ(first_launch(false), problem.job.steps_per_epoch());
  EXPECT_EQ(first_launch(true), 1);
}

LADDER_SUITE(SmallCard,
             {{"data", {{"dense3", {100, 1, 1}, 100, gentle_recipe(10, 0)}}, [](const Trial& trial) {
                 return trial.is("v4.graph");
               }}});

TEST_P(SmallCard, LeavesDataThatIsTooLargeToAStreamingStage) {
  const Problem problem = make_problem();
  const Stages stages = all_stages();
  const Choice choice = with_card(&emulator::Card::free_bytes, 20'000, [&] {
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
  EXPECT_EQ(with_card(&emulator::Card::free_bytes, 30'000, predict), predict());
}

bool has_tiles(const Trial& trial) {
  return trial.precision != Precision::kFp64 && (trial.is("v3") || trial.is("v4"));
}

// Not for the stages that transpose: that kernel's grid counts outputs, of which there are never too many.
bool may_have_many_outputs(const Trial& trial) {
  return has_tiles(trial) && !trial.is("v3.transposed") && !trial.is("v3.registers") &&
         !trial.is("v3.vectorized");
}

// GEMMs that are several tiles across, in the forward pass and both gradients, for small tiles and large.
LADDER_SUITE(
    ShortGrid,
    {{"inputs", {{"conv9k3,conv9k3,dense2", {1, 8, 8}, 2, gentle_recipe(2, 0)}}, has_tiles},
     {"outputs",
      {{"dense70,tanh,dense70,tanh,dense2", {70, 1, 1}, 3, gentle_recipe(3, 0)}},
      may_have_many_outputs},
     {"large", {{"dense130,tanh,dense2", {260, 1, 1}, 2, gentle_recipe(2, 0)}}, [](const Trial& trial) {
        return trial.is("v3.registers") || trial.is("v3.vectorized") || trial.is("v4.fused") ||
               trial.is("v4.tensor");
      }}});

TEST_P(ShortGrid, GivesTheSameBitsInSeveralLaunches) {
  const Problem problem = make_problem();
  const auto trace = [&] { return record_trace(*engine_for(problem), problem.start, 1); };
  EXPECT_TRUE(with_card(&emulator::Card::most_grid_y, 1, trace) == trace());
}

// Every kernel that is launched with PDL: the convolution stack, each GEMM, split-K, pool, softmax, head and
// loss.
LADDER_SUITE(Pdl,
             {{"all",
               {{"conv3k3,pool2,relu,conv4k2,pool2,dense9,relu,dense4", {1, 9, 9}, 5, gentle_recipe(2, 1)},
                {"conv3k3,pool2,dense2", {1, 6, 6}, 5, gentle_recipe(2, 0)},
                {"conv2k2,pool3,tanh,dense5,softmax,dense33", {1, 25, 25}, 5, gentle_recipe(2, 2)},
                airbench_cases().front()},
               [](const Trial& trial) { return trial.is("v4.graph") || trial.is("v4.onchip"); }}});

TEST_P(Pdl, ReadsNothingBeforeItIsPromised) {
  const Problem problem = make_problem();
  const auto trace = [&] { return record_trace(*engine_for(problem), problem.start, 3); };
  emulator::card = {.free_bytes = 1U << 20U};  // so that there is little to compare
  EXPECT_TRUE(with_card(&emulator::Card::architecture, 90, trace) == trace());
}

LADDER_SUITE(SharedLimit,
             {{"cnn",
               {{"conv32k3,pool2,relu,dense40,relu,dense4", {1, 26, 26}, 2, gentle_recipe(1, 0)}},
               is_on_chip}});

TEST_P(SharedLimit, IsSetOnceToAllThatTheCardHas) {
  const Problem problem = make_problem();
  emulator::shared_limits.clear();
  emulator::shared_limit_changes = 0;
  for (int engine = 0; engine < 2; ++engine) record_trace(*engine_for(problem), problem.start, 2);
  ASSERT_FALSE(emulator::shared_limits.empty());
  EXPECT_EQ(emulator::shared_limit_changes, static_cast<int>(emulator::shared_limits.size()));
  for (const auto& [kernel, bytes] : emulator::shared_limits) EXPECT_EQ(bytes, emulator::card.shared_bytes);
}

// What `auto` gives each card.
std::string chosen_for(const Case& description) {
  const Stages stages = all_stages();
  const Choice choice = choose_stage(stages, "auto", {}, Problem(description).job);
  return choice.stage->name + " " + std::string(name_of(choice.precision));
}

class Cards : public testing::Test {
  void TearDown() override { emulator::card = {}; }
};

TEST_F(Cards, GetTheirBestStage) {
  const Case cnn{find_preset("cnn").value_or(Preset()).layers(10), {1, 28, 28}, 4, {}};
  const Case table{"dense8,relu,dense2", {5, 1, 1}, 4, {}, Kind::kFloats};
  EXPECT_EQ(chosen_for(cnn), "v4.onchip bf16");
  EXPECT_EQ(chosen_for(table), "v4.onchip fp16");
  emulator::card = emulator::kTuring;
  EXPECT_EQ(chosen_for(cnn), "v4.onchip fp16");
  EXPECT_EQ(chosen_for(table), "v4.onchip fp16");
  emulator::card = {.architecture = 70};
  EXPECT_EQ(chosen_for(cnn), "v4.graph fp32");
}

TEST_F(Cards, GiveATableADefaultThatTheStageTakes) {
  const Stages stages = all_stages();
  const auto planned = [&](const char* stage, std::optional<int> members) {
    Config config;
    config.placement.stage = stage;
    config.ensemble = members;
    Problem problem({"dense2", {5, 1, 1}, 40, {}, Kind::kFloats});
    const Plan plan = make_plan(config, {"", share(std::move(*problem.data)), nullptr}, stages, {});
    return plan.stage->name + " " + plan.job.model.text().substr(0, 4);
  };
  EXPECT_EQ(planned("auto", {}), "v4.ensemble bins");
  EXPECT_NE(planned("auto", 2), "v4.ensemble bins");
  EXPECT_EQ(planned("v4.graph", {}), "v4.graph bins");
  EXPECT_EQ(planned("v3", {}), "v3.vectorized dens");
}

TEST_F(Cards, FallBackWhenTheClusterQueryFails) {
  emulator::card = {.architecture = 90, .claims_clusters = true};
  const Case small{"dense8,relu,dense2", {5, 1, 1}, 4, {}};
  EXPECT_EQ(chosen_for(small), "v4.onchip bf16");
  EXPECT_FALSE(v4::trains_in_cluster(Problem(small).job));
}

TEST_F(Cards, LeaveAnMlpToTheGraphWhereThatIsFaster) {
  emulator::card = {.sm_count = 132, .shared_bytes = 227 * 1024};
  const auto mlp = [](int units, int batch) {
    return Case{"dense" + std::to_string(units) + ",relu,dense" + std::to_string(units) + ",relu,dense10",
                {784, 1, 1},
                batch,
                {.batch = batch}};
  };
  EXPECT_EQ(chosen_for(mlp(512, 128)), "v4.onchip bf16");
  EXPECT_EQ(chosen_for(mlp(1024, 4096)), "v4.graph bf16");
  EXPECT_EQ(chosen_for(mlp(2048, 16)), "v4.graph bf16");
  const Stages stages = all_stages();
  const Problem large(mlp(1024, 4096));
  EXPECT_EQ(choose_stage(stages, "auto", {}, large.job).note, "");
  EXPECT_EQ(choose_stage(stages, "v4.onchip", {}, large.job).stage->name, "v4.onchip");
}

TEST_F(Cards, LeaveLargeBatchesOfAWideCnnToTheGraph) {
  emulator::card = {.sm_count = 4};
  const auto cnn = [](int channels, int batch) {
    return Case{"conv" + std::to_string(channels) + "k3,pool2,dense2", {1, 6, 6}, batch, {.batch = batch}};
  };
  EXPECT_EQ(chosen_for(cnn(64, 8)), "v4.onchip bf16");
  EXPECT_EQ(chosen_for(cnn(64, 9)), "v4.graph bf16");
  EXPECT_EQ(chosen_for(cnn(32, 9)), "v4.onchip bf16");
}

TEST_F(Cards, SayWhichLimitAnMlpExceeds) {
  emulator::card = {.sm_count = 2, .shared_bytes = 64 * 1024};
  Stages stages = all_stages();
  const auto refusal = [&](const Case& description) {
    return stage_called(stages, "v4.onchip").limit(Problem(description).job);
  };
  EXPECT_EQ(refusal({"dense320,dense2", {496, 1, 1}, 4, {}}), "");
  EXPECT_EQ(refusal({"dense320,dense2", {497, 1, 1}, 4, {}}),
            "v4.onchip takes weights and optimizer state that this card's 2 SMs could hold: 655360 bytes, "
            "not 675840 bytes");
  EXPECT_NE(refusal({"dense320,dense2", {496, 1, 1}, 4, {.momentum = 0.5}}), "");
  EXPECT_EQ(refusal({"dense2", {304, 1, 1}, 1024, {.batch = 1024}}), "");
  EXPECT_TRUE(
      refusal({"dense2", {304, 1, 1}, 1025, {.batch = 1025}}).starts_with("v4.onchip takes a batch with"));
}

// Enough steps in one launch to use each slot of the exchange three times.
LADDER_SUITE(ManySteps, {{"slots",
                          {{"dense40,tanh,dense20,tanh,dense3", {70, 1, 1}, 230, gentle_recipe(18, 1)},
                           {"dense3", {70, 1, 1}, 230, gentle_recipe(18, 0)}},
                          is_on_chip}});

TEST_P(ManySteps, GiveTheBitsOfSingleOnes) {
  const Problem problem = make_problem();
  emulator::card.sm_count = 9;
  const int steps = problem.job.steps_per_epoch();
  const auto engine = engine_for(problem);
  std::vector<Score> scores;
  run_steps(*engine, problem.start, steps, scores);
  const State whole = engine->state();
  engine->load(problem.start);
  for (int step = 0; step < steps; ++step) engine->train({0, step, 1}, std::span(scores).first(1));
  EXPECT_TRUE(engine->state().parameters == whole.parameters);
}

LADDER_SUITE(HalvedCluster,
             {{"cluster", {{"dense40,relu,dense10", {40, 1, 1}, 45, gentle_recipe(20, 1)}}, is_on_chip}});

TEST_P(HalvedCluster, GivesTheBitsOfAWholeOne) {
  const Problem problem = make_problem();
  const int runs = 2 * emulator::card.clusters;
  const SideBySide halves = GetParam().stage.side_by_side(problem.job, runs, runs);
  ASSERT_EQ(halves.at_once, runs);
  EXPECT_TRUE(record_trace(*halves.make(problem.job), problem.start, 3) ==
              record_trace(*engine_for(problem), problem.start, 3));
}

TEST(NarrowedPlan, KeepsEachSplitThatAFreshOneWouldChange) {
  const Problem problem({"dense300,relu,dense100,relu,dense10", {784, 1, 1}, 128, {}});
  const auto splits = [](const grid::Plan& plan) {
    std::vector<int> all(plan.phases.size());
    std::ranges::transform(plan.phases, all.begin(), &grid::Phase::split);
    return all;
  };
  const grid::Plan alone = grid::make_plan(problem.job, 132);
  EXPECT_EQ(grid::narrowed(alone, 16).blocks, 16);
  EXPECT_EQ(splits(grid::narrowed(alone, 16)), splits(alone));
  EXPECT_NE(splits(grid::make_plan(problem.job, 16)), splits(alone));
}

// A block then has more weights and more orders than its shared memory holds.
LADDER_SUITE(OneSm, {{"spilling",
                      {{"dense130,tanh,dense40,tanh,dense3", {70, 1, 1}, 70, gentle_recipe(70, 2)}},
                      [](const Trial& trial) {
                        return trial.is("v4.onchip") && trial.precision == Precision::kFp16;
                      }}});

TEST_P(OneSm, KeepsTheRestInL2) {
  const Problem problem = make_problem();
  emulator::card.sm_count = 1;
  const grid::Footprint footprint =
      grid::write_program(grid::make_plan(problem.job, 1), emulator::card.shared_bytes).footprint;
  ASSERT_GT(footprint.spilled_tiles, 0);
  ASSERT_GT(footprint.rounds, footprint.held_rounds);
  const State actual = engine_step(*engine_for(problem), problem.start, 0);
  const State reference = rounded_step(problem.job, problem.start, 0, rounding_of(problem));
  EXPECT_EQ(step_disagreements(actual, reference, problem.start, problem.job.model),
            std::vector<std::string>());
}

TEST_F(Cards, PlayOnlyWhatIsLess) {
  emulator::card = {.architecture = 90, .claims_clusters = true};
  const auto played = [](const char* name) {
    const WithVariable as_card("NNLADDER_AS_CARD", name);
    const cuda::Device card = cuda::open_device(0);
    return std::tuple(card.name(), card.architecture, card.shared_bytes / 1024, cuda::threads_per_sm(),
                      card.has_clusters);
  };
  EXPECT_EQ(played(""), std::tuple("CPU emulator", 90, 99, 1536, true));
  EXPECT_EQ(played("t4"), std::tuple("CPU emulator playing t4", 75, 64, 1024, false));
  EXPECT_EQ(played("a100"), std::tuple("CPU emulator playing a100", 80, 99, 1536, false));
  EXPECT_EQ(played("rtx5070"), std::tuple("CPU emulator playing rtx5070", 90, 99, 1536, false));
  EXPECT_REFUSAL(played("T5"), InputError, "'T5'; it takes t4, a100, rtx3060, rtx5070");
}

TEST_F(Cards, HaveTheirOwnNumberOfLanes) {
  for (const auto& [architecture, lanes] : {std::pair{75, 64}, {80, 64}, {86, 128}, {90, 128}, {120, 128}}) {
    emulator::card.architecture = architecture;
    EXPECT_EQ(cuda::open_device(0).fp32_lanes, lanes) << architecture;
  }
}

}  // namespace
}  // namespace nnladder::test
