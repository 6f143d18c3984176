#include "common/data/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/data/cell.hpp"
#include "common/data/dates.hpp"
#include "common/text.hpp"

namespace nnladder {

std::string plain_spelling(const std::string& word) {
  std::string plain = folded(word);
  constexpr double kLargestExact = 0x1p53;
  if (const NumberReadings number = read_number(plain); number && std::abs(number.either()) < kLargestExact)
    return fmt::to_string(number.either());
  if (const DateReadings dates = read_date(word); dates[0] && dates[0] == dates[2])
    return describe_date(dates[0].value_or(0));
  std::erase_if(plain, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  if (plain.size() > 1 && plain.ends_with('.')) plain.pop_back();
  return plain;
}

Spellings::Spellings(std::span<const std::string> words) : words_(words), exact_(words.size()) {
  for (std::size_t i = 0; i < words.size(); ++i) exact_.try_emplace(words[i], i);
}

const std::unordered_map<std::string, Spellings::Places>& Spellings::plain() const {
  if (!plain_.empty()) return plain_;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    Places& places = plain_.try_emplace(plain_spelling(words_[i]), Places{i, i}).first->second;
    if (words_[i] != words_[places.first]) places.last = i;
  }
  return plain_;
}

std::optional<std::size_t> Spellings::find_exactly(const std::string& word) const {
  const auto found = exact_.find(word);
  return found == exact_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> Spellings::find(const std::string& word) const {
  if (const std::optional<std::size_t> exact = find_exactly(word); exact || words_.empty()) return exact;
  const auto found = plain().find(plain_spelling(word));
  if (found == plain_.end() || found->second.first != found->second.last) return std::nullopt;
  return found->second.first;
}

std::string Spellings::lookalikes() const {
  std::vector<std::string> pairs;
  for (const auto& [spelling, places] : plain()) {
    if (places.first != places.last)
      pairs.push_back(fmt::format("'{}' and '{}'", words_[places.first], words_[places.last]));
  }
  std::ranges::sort(pairs);
  return describe_list(pairs, 5);
}

}  // namespace nnladder
