// libFuzzer's entry, for the parser that PARSER names. scripts/fuzz.sh builds and runs it.
#include <cstdlib>

#include "common/error.hpp"
#include "tests/fuzz/parsers.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace nnladder;
  static const test::Parser kParser = [] {
    for (const test::Parser& parser : test::parsers()) {
      if (parser.name != std::getenv("PARSER")) continue;
      write_file_atomically(Path(std::getenv("CORPUS")) / "example", parser.example);
      return parser;
    }
    std::abort();
  }();
  try {
    kParser.parse({data, data + size});
  } catch (const InputError&) {
    return 0;  // a refusal is a right answer
  }
  return 0;
}
