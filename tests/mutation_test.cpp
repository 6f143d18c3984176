#include <gtest/gtest.h>

#include "common/error.hpp"
#include "common/random.hpp"
#include "tests/fuzz/parsers.hpp"

namespace nnladder::test {
namespace {

Bytes mutated(Bytes bytes, Random& random) {
  constexpr std::string_view kTelling = "0189-,;\"\n{}[]()\xff";
  for (int edits = random.between(1, 3); edits > 0 && !bytes.empty(); --edits) {
    const auto place = bytes.begin() + random.between(0, static_cast<int>(bytes.size()) - 1);
    const auto value = static_cast<std::uint8_t>(
        random.between(0, 1) == 0 ? random.next() : kTelling[random.next() % kTelling.size()]);
    const int edit = random.between(0, 9);
    if (edit == 0) bytes.erase(place, bytes.end());
    if (edit == 1) bytes.erase(place);
    if (edit == 2) bytes.insert(place, value);
    if (edit > 2) *place = value;
  }
  return bytes;
}

TEST(Parsers, ReadOrRefuseWhateverIsDoneToAFile) {
  for (const Parser& parser : parsers()) {
    ASSERT_NO_THROW(parser.parse(parser.example)) << parser.name;
    Random random(1);
    for (int trial = 0; trial < 3000; ++trial) {
      try {
        parser.parse(mutated(parser.example, random));
      } catch (const InputError& refusal) {
        ASSERT_STRNE(refusal.what(), "") << parser.name << ", trial " << trial;
      } catch (const std::exception& error) {
        FAIL() << parser.name << ", trial " << trial << ": " << error.what();
      }
    }
  }
}

}  // namespace
}  // namespace nnladder::test
