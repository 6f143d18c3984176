#include "common/train/augmentation.hpp"

#include <fmt/format.h>

#include <optional>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

std::optional<Augmentation> augmentation_in(const std::string& text) {
  constexpr std::string_view kShift = "shift";
  Augmentation result;
  if (lowercase(text) == "none") return result;
  for (const std::string& word : split(lowercase(text), ',')) {
    const int shift =
        word.starts_with(kShift) ? parse_number<int>(word.substr(kShift.size())).value_or(0) : 0;
    if ((word == "flip" || word == "altflip") && !result.flip) {
      result.flip = true;
      result.alternates = word == "altflip";
    } else if (shift > 0 && result.shift == 0) {
      result.shift = shift;
    } else if (word == "reflect" && !result.reflects) {
      result.reflects = true;
    } else {
      return std::nullopt;
    }
  }
  return result;
}

}  // namespace

Augmentation parse_augmentation(const std::string& text) {
  const std::optional<Augmentation> result = augmentation_in(text);
  if (!result) {
    throw InputError(fmt::format(
        "'{}' is not flip, shiftN, both as in flip,shift4, or none; altflip may stand for flip, and a shift "
        "may reflect, as in altflip,shift2,reflect",
        text));
  }
  if (result->reflects && result->shift == 0)
    throw InputError(fmt::format("'{}' has no shift to reflect; add one, as in shift2,reflect", text));
  return *result;
}

TestViews parse_test_views(const std::string& text) {
  const std::optional<Augmentation> result = augmentation_in(text);
  if (!result || !result->is_plain())
    throw InputError(fmt::format("'{}' is not flip, shiftN, both as in flip,shift1, or none", text));
  return {result->flip, result->shift};
}

std::string describe(const TestViews& views) {
  if (views.shift == 0) return views.flip ? "flip" : "none";
  return fmt::format("{}shift{}", views.flip ? "flip," : "", views.shift);
}

}  // namespace nnladder
