#pragma once

#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nnladder {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);  // the parts are trimmed
std::string describe_bytes(std::uint64_t bytes);                        // "1.5 GB"

bool is_utf8(std::string_view text);  // and without a zero byte

// Case-folded and in Unicode's compatibility form (NFKC), if it is UTF-8.
std::string folded(const std::string& text);

// Control characters, and bytes that are not UTF-8, as escapes, so that users' text cannot break a line or
// drive the terminal.
std::string printable(std::string_view text);

// The first few: "a, b and 3 more".
std::string describe_list(const std::vector<std::string>& items, std::size_t most = 10);

// The whole text as a number, or nothing.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, value);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace nnladder
