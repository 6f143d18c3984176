#include "common/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "common/glib.hpp"

namespace nnladder {

std::string_view trim(std::string_view text) {
  const auto blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const std::size_t end = text.find(separator);
    parts.emplace_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string describe_bytes(std::uint64_t bytes) {
  const auto value = static_cast<double>(bytes);
  if (value >= 1e9) return fmt::format("{:.1f} GB", value / 1e9);
  if (value >= 1e6) return fmt::format("{:.1f} MB", value / 1e6);
  return fmt::format("{} bytes", bytes);
}

bool is_utf8(std::string_view text) {
  // Most files are ASCII, which this loop passes over in SIMD.
  unsigned char beyond = 0;
  for (const char c : text) beyond |= static_cast<unsigned char>(c | (c - 1));
  return beyond < 0x80 || g_utf8_validate_len(std::to_address(text.begin()), text.size(), nullptr) != 0;
}

std::string folded(const std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return lowercase(text);
  if (!is_utf8(text)) return text;
  const GlibText decomposed(g_utf8_normalize(text.c_str(), -1, G_NORMALIZE_NFKD));
  const GlibText caseless(g_utf8_casefold(decomposed.get(), -1));
  return GlibText(g_utf8_normalize(caseless.get(), -1, G_NORMALIZE_NFKC)).get();
}

std::string printable(std::string_view text) {
  const bool is_text = is_utf8(text);
  const auto starts_c1_control = [&](std::size_t i) {  // U+0080 to U+009F
    return i + 1 < text.size() && text[i] == '\xc2' && static_cast<unsigned char>(text[i + 1]) < 0xa0;
  };
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    const bool escapes =
        c < ' ' || c == 0x7f ||
        (c > 0x7f && (!is_text || starts_c1_control(i) || (i > 0 && starts_c1_control(i - 1))));
    result += escapes ? fmt::format("\\x{:02x}", c) : std::string(1, text[i]);
  }
  return result;
}

std::string describe_list(const std::vector<std::string>& items, std::size_t most) {
  if (items.size() <= most) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.begin(), items.begin() + most, ", "),
                     items.size() - most);
}

}  // namespace nnladder
