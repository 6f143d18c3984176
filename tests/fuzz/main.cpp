// libFuzzer's entry, for the parser that PARSER names. scripts/fuzz.sh builds and runs it.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "tests/fuzz/parsers.hpp"

namespace {

// A few bytes of runs may stand for millions of pixels, and filling those in would take all of the time.
bool is_slow_bmp(const std::uint8_t* data, std::size_t size) {
  struct {
    std::int32_t width, height, planes_and_bits, compression;
  } header{};
  constexpr std::size_t kWidthAt = 18;
  if (size < kWidthAt + sizeof(header)) return false;
  std::memcpy(&header, data + kWidthAt, sizeof(header));
  const std::int64_t pixels = std::abs(std::int64_t{header.width} * header.height);
  const bool has_runs = header.compression == 1 || header.compression == 2;
  return has_runs && pixels > 10'000 && pixels <= nnladder::limits::kPicturePixels;
}

}  // namespace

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
  if (kParser.name == "bmp" && is_slow_bmp(data, size)) return 0;
  try {
    kParser.parse({data, data + size});
  } catch (const InputError&) {
    return 0;  // a refusal is a right answer
  }
  return 0;
}
