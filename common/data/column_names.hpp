// Columns as users, headers and models name them.
#pragma once

#include <vector>

#include "common/data/schema.hpp"
#include "common/data/spelling.hpp"

namespace nnladder {

using Positions = std::vector<std::size_t>;

bool contains(const Positions& positions, std::size_t c);

// Those of a table. Without a header, they are empty strings.
class ColumnNames {
 public:
  // `where` starts each message. "last" means the column `last`, and not any empty ones behind it.
  ColumnNames(std::vector<std::string> names, std::string where, std::size_t last);
  ColumnNames(const ColumnNames&) = delete;
  ColumnNames& operator=(const ColumnNames&) = delete;

  const std::vector<std::string>& all() const { return names_; }
  std::optional<std::size_t> find(const std::string& name) const;

  // A column by its name, its number from 1, "first" or "last". These throw InputError, naming the setting.
  std::size_t one_asked_for(const std::string& name, const char* setting_name) const;
  // Each is one such name, or several joined by commas.
  Positions asked_for(const std::vector<std::string>& lists, const char* setting_name) const;

 private:
  std::vector<std::string> names_;
  Spellings spellings_;
  std::string where_;
  std::size_t last_;
};

// Where each of a model's columns is among these: by name, if both have names. Otherwise they lie as in
// training, with or without those that were left out. Throws InputError, which starts with `where`.
Positions find_model_columns(const std::vector<std::string>& names, const Schema& model,
                             const std::string& where);

// Names that say "this is a class", and names that only say "this is the target".
bool is_class_name(const std::string& name);
bool is_target_name(const std::string& name);
std::vector<std::string> sure_label_names();

}  // namespace nnladder
