#include "common/formats/model_roles.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <map>
#include <numeric>
#include <utility>

#include "common/error.hpp"
#include "common/formats/column_names.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

Positions label_by_name(const Columns& columns, const Schema& model, const Positions& features) {
  if (const auto whole = columns.named(model.target_name); whole && !model.target_name.empty())
    return {*whole};
  Positions label;
  for (const std::string& name : split(model.target_name, ',')) {
    if (const auto c = columns.named(name); c && !name.empty()) label.push_back(*c);
  }
  if (!label.empty() && label.size() == model.label_positions.size()) return label;
  for (const std::string& name : sure_label_names()) {
    if (const auto c = columns.named(name); c && !contains(features, *c)) return {*c};
  }
  return {};
}

// With a header, a model's columns are found by name. The first release allowed equal names, which keep their
// order.
Roles roles_by_name(const Columns& columns, const Schema& model) {
  Roles roles;
  const std::vector<std::string>& header = columns.csv().header();
  std::map<std::string, std::list<std::size_t>> places;
  for (std::size_t c = 0; c < header.size(); ++c) places[header[c]].push_back(c);
  for (const InputColumn& input : model.columns) {
    const auto place = static_cast<std::size_t>(input.position);
    if (std::cmp_equal(columns.size(), model.file_width) && header[place] == input.name) {
      roles.features.push_back(place);
      continue;
    }
    const std::optional<std::size_t> first = columns.named(input.name);
    if (!first)
      throw InputError(
          fmt::format("{}: lacks the column '{}', which the model reads", columns.csv().name(), input.name));
    std::list<std::size_t>& rest = places[header[*first]];
    if (rest.empty() || (rest.size() > 1 && !model.first_release))
      throw InputError(fmt::format("{}: has more or fewer columns called '{}' than the model reads",
                                   columns.csv().name(), input.name));
    roles.features.push_back(rest.front());
    rest.pop_front();
  }
  roles.label = label_by_name(columns, model, roles.features);
  return roles;
}

// Without one, the file is laid out as the training file was: whole, without its label, or with its features
// alone.
std::optional<Roles> roles_by_place(const Columns& columns, const Schema& model,
                                    const Positions& label_asked_for) {
  Positions own_label(model.label_positions.begin(), model.label_positions.end());
  const bool is_whole_width = columns.size() == static_cast<std::size_t>(model.file_width);
  Roles roles{label_asked_for.empty() && is_whole_width ? own_label : label_asked_for, {}, {}, {}};
  Positions others(columns.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase_if(others, [&](std::size_t c) { return contains(roles.label, c); });
  if (others.size() == model.columns.size()) {
    roles.features = others;
  } else if (others.size() + own_label.size() == static_cast<std::size_t>(model.file_width)) {
    for (const InputColumn& input : model.columns) {
      const auto labels_before =
          std::ranges::count_if(model.label_positions, [&](int c) { return c < input.position; });
      roles.features.push_back(others.at(input.position - labels_before));
    }
  } else {
    return std::nullopt;
  }
  return roles;
}

}  // namespace

std::optional<Roles> roles_for_model(const Columns& columns, const ReadOptions& options,
                                     const Schema& model) {
  const bool by_name = !columns.csv().header().empty() && !model.columns.front().name.empty();
  const bool reads_label = !options.label.empty() && (options.needs_targets || !by_name);
  const Positions label = reads_label ? columns_asked_for(columns, options.label, "label") : Positions();
  if (!by_name) return model.file_width > 0 ? roles_by_place(columns, model, label) : std::nullopt;
  Roles roles = roles_by_name(columns, model);
  if (!label.empty()) roles.label = label;
  return roles;
}

}  // namespace nnladder
