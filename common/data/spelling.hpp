// Finding a name, a category or a label that is spelled another way.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

namespace nnladder {

// The same for words that differ only in case, spacing, Unicode form or a final full stop, and for 2, 2.0 and
// 002.
std::string plain_spelling(const std::string& word);

class Spellings {
 public:
  explicit Spellings(std::span<const std::string> words);  // which must outlive this

  // The first that is written so, or else the only one with that plain spelling.
  std::optional<std::size_t> find(const std::string& word) const;
  std::optional<std::size_t> find_exactly(const std::string& word) const;

  // The words that share a plain spelling: "'No' and 'no', 'Yes' and 'yes'". Empty if none do.
  std::string lookalikes() const;

 private:
  struct Places {
    std::size_t first;
    std::size_t last;
  };
  const std::unordered_map<std::string, Places>& plain() const;

  std::span<const std::string> words_;
  std::unordered_map<std::string_view, std::size_t> exact_;
  mutable std::unordered_map<std::string, Places> plain_;  // filled at the first miss
};

}  // namespace nnladder
