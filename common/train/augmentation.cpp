#include "common/train/augmentation.hpp"

#include <fmt/format.h>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {

Augmentation parse_augmentation(const std::string& text) {
  constexpr std::string_view kShift = "shift";
  Augmentation result;
  if (lowercase(text) == "none") return result;
  for (const std::string& word : split(lowercase(text), ',')) {
    const int shift =
        word.starts_with(kShift) ? parse_number<int>(word.substr(kShift.size())).value_or(0) : 0;
    if (word == "flip" && !result.flip) {
      result.flip = true;
    } else if (shift > 0 && result.shift == 0) {
      result.shift = shift;
    } else {
      throw InputError(fmt::format("'{}' is not flip, shiftN, both as in flip,shift4, or none", text));
    }
  }
  return result;
}

}  // namespace nnladder
