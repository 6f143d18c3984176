#include "common/data/column_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

// Columns of one name keep their order.
Positions find_by_name(const std::vector<std::string>& names, const Schema& model, const std::string& where) {
  const Spellings spellings(names);
  std::unordered_map<std::string_view, Positions> unused;
  for (std::size_t c = names.size(); c-- > 0;) unused[names[c]].push_back(c);
  Positions places;
  for (const InputColumn& input : model.columns) {
    const std::optional<std::size_t> first = spellings.find(input.name);
    if (!first || unused[names[*first]].empty())
      throw InputError(fmt::format("{}lacks the column '{}', which the model reads", where, input.name));
    Positions& rest = unused[names[*first]];
    places.push_back(rest.back());
    rest.pop_back();
  }
  for (const std::size_t c : places) {
    if (!unused[names[c]].empty())
      throw InputError(fmt::format("{}has more columns called '{}' than the model reads", where, names[c]));
  }
  return places;
}

}  // namespace

bool contains(const Positions& positions, std::size_t c) {
  return std::ranges::find(positions, c) != positions.end();
}

ColumnNames::ColumnNames(std::vector<std::string> names, std::string where, std::size_t last)
    : names_(std::move(names)), spellings_(names_), where_(std::move(where)), last_(last) {}

std::optional<std::size_t> ColumnNames::find(const std::string& name) const {
  return name.empty() ? std::nullopt : spellings_.find(name);
}

std::size_t ColumnNames::one_asked_for(const std::string& name, const char* setting_name) const {
  if (const std::optional<std::size_t> column = find(name)) return *column;
  if (name == "first" || name == "last") return name == "first" ? 0 : last_;
  const auto number = parse_number<std::size_t>(name);
  if (number && *number >= 1 && *number <= names_.size()) return *number - 1;
  throw InputError(fmt::format("{}has no column '{}'; ", where_, name) + setting(setting_name) +
                   fmt::format(" takes a name, first, last, or a number from 1 to {}", names_.size()));
}

Positions ColumnNames::asked_for(const std::vector<std::string>& lists, const char* setting_name) const {
  Positions positions;
  for (const std::string& list : lists) {
    const bool is_one = list.find(',') == std::string::npos || spellings_.find_exactly(list) ||
                        (!read_number(list) && find(list));  // "1,2" is no spelling of 1.2 here
    for (const std::string& name : is_one ? std::vector{list} : split(list, ','))
      positions.push_back(one_asked_for(name, setting_name));
  }
  return positions;
}

Positions find_model_columns(const std::vector<std::string>& names, const Schema& model,
                             const std::string& where) {
  const std::size_t wanted = model.raw_shape().size();
  Positions places(wanted);
  std::iota(places.begin(), places.end(), 0);
  const auto are_unnamed = [](const auto& all, const auto& name_of) {
    return std::ranges::all_of(all, &std::string::empty, name_of);
  };
  if (std::ranges::equal(names, model.columns, {}, {}, &InputColumn::name)) return places;
  const bool by_name =
      !are_unnamed(names, std::identity()) && !are_unnamed(model.columns, &InputColumn::name);
  if (!model.columns.empty() &&
      std::cmp_equal(names.size() + model.label_positions.size(), model.file_width)) {
    Positions as_trained;
    for (const InputColumn& input : model.columns) as_trained.push_back(model.place_among_features(input));
    const auto is_in_place = [&](std::size_t c, const InputColumn& input) {
      return names.at(c) == input.name;
    };
    if (!by_name || std::ranges::equal(as_trained, model.columns, is_in_place)) return as_trained;
  }
  if (by_name) return find_by_name(names, model, where);
  if (names.size() == wanted) return places;
  throw InputError(fmt::format("the model takes samples of {}, but these are {}", describe(model.raw_shape()),
                               names.size()));
}

std::vector<std::string> sure_label_names() { return {"label", "labels", "target", "class"}; }

bool is_class_name(const std::string& name) {
  const std::array kNames{"label", "labels", "class", "digit", "category"};
  return std::ranges::count(kNames, lowercase(name)) > 0;
}

bool is_target_name(const std::string& name) { return lowercase(name) == "target" || lowercase(name) == "y"; }

}  // namespace nnladder
