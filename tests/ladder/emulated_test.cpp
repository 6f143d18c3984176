// Tests that change the emulated card.
#include <cuda_runtime_api.h>

#include "library/all_stages.hpp"
#include "tests/ladder/trial.hpp"

namespace nnladder::test {
namespace {

LADDER_SUITE(SmallCard,
             {{"data", {{"dense3", {100, 1, 1}, 100, gentle_recipe(10, 0)}}, [](const Trial& trial) {
                 return trial.is("v4.graph");
               }}});

TEST_P(SmallCard, LeavesDataThatIsTooLargeToAStreamingStage) {
  const Problem problem = make_problem();
  const Stages stages = all_stages();
  emulator::free_bytes = 20'000;
  const Choice choice = choose_stage(stages, "auto", GetParam().precision, problem.job);
  emulator::free_bytes = emulator::kMemoryBytes;
  EXPECT_EQ(choice.stage->name, GetParam().precision == Precision::kFp32 ? "v4.streams" : "v4.tensor");
  EXPECT_EQ(choice.note, "the data's 10400 bytes are too much to keep on the GPU");
}

}  // namespace
}  // namespace nnladder::test
