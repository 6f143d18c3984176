// Writing files safely, and reading those of other releases.
#include <gtest/gtest.h>

#include <future>

#include "common/error.hpp"
#include "common/json.hpp"
#include "common/workflow/checkpoint.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

TEST(Saving, KeepsEachThreadsFileWhole) {
  const TemporaryFolder folder;
  std::vector<std::future<void>> threads(4);
  for (std::size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::async(std::launch::async, [&, i] {
      const Bytes own(200'000 + i, 'a' + i);
      const Path path = folder.path() / std::to_string(i);
      for (int round = 0; round < 20; ++round) {
        require_writable(path);
        write_file_atomically(path, own);
        ASSERT_TRUE(read_file(path) == own);
      }
    });
  }
  for (std::future<void>& thread : threads) thread.get();
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 4);  // nothing temporary is left
}

TEST(Saving, FollowsALinkAndKeepsTheMode) {
  const TemporaryFolder folder;
  const Path target = folder.write("target", "old");
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(target, mode);
  fs::create_symlink(target, folder.path() / "link");
  write_file_atomically(folder.path() / "link", Bytes{'n'});
  EXPECT_EQ(read_file(target), Bytes{'n'});
  EXPECT_EQ(fs::status(target).permissions(), mode);
}

// The format 1 checkpoint, with its metadata changed.
template <class Change>
WeightsFile checkpoint_with(const Change& change) {
  Safetensors file = parse_safetensors(read_file(fixtures() / "format-1-checkpoint.safetensors"), "fixture");
  json run = json::parse(file.metadata.at("run"));
  change(file.metadata, run);
  file.metadata["run"] = run.dump();
  return {serialize(file, false), "c"};
}

RunRecord record_with(const json::json_pointer& place, const json& value) {
  return record_of(checkpoint_with([&](auto& /*metadata*/, json& run) { run[place] = value; }));
}

// Or a resumed run would be tested on rows that it has trained on.
TEST(OtherReleases, KeepTheirOwnWayToHoldRowsOut) {
  const auto rule_of = [](const char* name) {
    return WeightsFile(fixtures() / name).schema().value_or(Schema()).conventions.hold_out;
  };
  EXPECT_EQ(rule_of("format-1-checkpoint.safetensors"), HoldOutRule::kAtRandom);
  EXPECT_EQ(rule_of("format-2-checkpoint.safetensors"), HoldOutRule::kByClass);
  EXPECT_EQ(rule_of("format-4-checkpoint.safetensors"), HoldOutRule::kCopiesTogether);
}

TEST(OtherReleases, AFieldThatTheFileLacksTakesItsDefault) {
  const Recipe whole = record_of(checkpoint_with([](auto&, json&) {})).recipe;
  ASSERT_NE(whole.optimizer, Recipe().optimizer);
  const Recipe older =
      record_of(checkpoint_with([](auto&, json& run) { run["recipe"].erase("optimizer"); })).recipe;
  EXPECT_EQ(older.optimizer, Recipe().optimizer);
  EXPECT_EQ(differences(older, whole).size(), 1U);
}

TEST(OtherReleases, AnUnknownValueOrSettingIsRefused) {
  for (const char* place :
       {"/recipe/optimizer", "/recipe/schedule", "/recipe/loss", "/recipe/initialization", "/precision"}) {
    EXPECT_REFUSAL(record_with(json::json_pointer(place), "novel"), InputError,
                   "c: its run has the unknown value \"novel\", which needs a newer nnladder");
  }
  EXPECT_REFUSAL(record_with("/recipe/novelty"_json_pointer, 0.1), InputError,
                 "the unknown setting \"novelty\"");
  EXPECT_REFUSAL(record_with("/recipe/beta1"_json_pointer, 2), InputError, "damaged");
  EXPECT_REFUSAL(record_with("/recipe"_json_pointer, 2), InputError, "damaged");
}

TEST(DamagedRun, HasNoIntegerThatIsCastToFit) {
  for (const char* place : {"/recipe/seed", "/recipe/batch", "/threads", "/epochs/0/steps"}) {
    for (const json& value : {json(1e56), json(2.5), json(true), json(-(std::int64_t{1} << 32) + 2)})
      EXPECT_REFUSAL(record_with(json::json_pointer(place), value), InputError, "damaged");
  }
  EXPECT_EQ(record_with("/recipe/seed"_json_pointer, UINT64_MAX).recipe.seed, UINT64_MAX);
}

TEST(OtherReleases, ALaterFormatIsRefusedByItsNumber) {
  const auto with_version = [](const char* version) {
    return checkpoint_with([=](auto& metadata, json&) { metadata["nnladder_format"] = version; });
  };
  EXPECT_TRUE(with_version("1").schema());
  EXPECT_REFUSAL(with_version("10"), InputError, "has format version 10, which needs a newer nnladder");
  for (const char* damaged : {"0", "-1", "one", ""})
    EXPECT_REFUSAL(with_version(damaged), InputError, "damaged");
}

}  // namespace
}  // namespace nnladder::test
