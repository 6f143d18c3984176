#include "common/data/overrides.hpp"

#include <fmt/format.h>

#include <cctype>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {

char parse_separator(const std::string& text) {
  if (text == "tab" || text == "\\t" || text == "\t") return '\t';
  if (text == "space" || text == " ") return ' ';
  if (text.size() == 1 && std::ispunct(static_cast<unsigned char>(text.front())) != 0 && text != "\"")
    return text.front();
  throw InputError(fmt::format("'{}' is not tab, space, or one punctuation mark other than a quote", text));
}

PictureSize parse_size(const std::string& text) {
  const std::vector<std::string> sides = split(lowercase(text), 'x');
  const PictureSize size{parse_number<int>(sides.front()).value_or(0),
                         parse_number<int>(sides.back()).value_or(0)};
  constexpr std::int64_t kMostPixels = limits::kValuesPerSample / 3;
  const std::int64_t pixels = std::int64_t{size.height} * size.width;
  if (sides.size() == 2 && size.height > 0 && pixels > 1 && pixels <= kMostPixels) return size;
  throw InputError(
      fmt::format("'{}' is not a height and a width, such as 32x48, of 2 to {} pixels", text, kMostPixels));
}

}  // namespace nnladder
