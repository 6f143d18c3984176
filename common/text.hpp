#pragma once

#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace nnladder {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);  // the parts are trimmed
std::string describe_bytes(std::uint64_t bytes);                        // "1.5 GB"

bool is_utf8(const std::string& text);

// Control characters, and bytes that are not UTF-8, as escapes, so that users' text cannot break a line or
// drive the terminal.
std::string printable(std::string_view text);

// The first few: "a, b and 3 more".
std::string describe_list(const std::vector<std::string>& items, std::size_t most = 10);

// Finds a name as it is written, or else in any case. Of equal ones, the first.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names);
  std::optional<std::size_t> find(const std::string& name) const;

 private:
  std::unordered_map<std::string, std::size_t> exact_;
  std::unordered_map<std::string, std::size_t> lowercase_;
};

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
