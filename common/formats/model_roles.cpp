#include "common/formats/model_roles.hpp"

#include <numeric>
#include <utility>

#include "common/text.hpp"

namespace nnladder {
namespace {

Positions label_by_name(const Columns& columns, const Schema& model, const Positions& features) {
  if (Positions label = label_named_as_in_training(columns, model); !label.empty()) return label;
  for (const std::string& name : sure_label_names()) {
    if (const auto c = columns.names().find(name); c && !contains(features, *c)) return {*c};
  }
  return {};
}

// Without a header, the file is laid out as the training file was: whole, without its label, or with its
// features alone.
std::optional<Roles> roles_by_place(const Columns& columns, const Schema& model,
                                    const Positions& label_asked_for) {
  const Positions own_label(model.label_positions.begin(), model.label_positions.end());
  const bool is_whole_width = std::cmp_equal(columns.size(), model.file_width);
  Roles roles{label_asked_for.empty() && is_whole_width ? own_label : label_asked_for, {}};
  Positions others(columns.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase_if(others, [&](std::size_t c) { return contains(roles.label, c); });
  if (others.size() != model.columns.size() &&
      std::cmp_not_equal(others.size() + own_label.size(), model.file_width))
    return std::nullopt;
  for (const std::size_t place : find_model_columns(std::vector<std::string>(others.size()), model, ""))
    roles.features.push_back(others.at(place));
  return roles;
}

}  // namespace

Positions label_named_as_in_training(const Columns& columns, const Schema& model) {
  if (const auto whole = columns.names().find(model.target_name)) return {*whole};
  Positions label;
  for (const std::string& name : split(model.target_name, ',')) {
    const std::optional<std::size_t> c = columns.names().find(name);
    if (!c) return {};
    label.push_back(*c);
  }
  return label;
}

std::optional<Roles> roles_for_model(const Columns& columns, const ReadOptions& options,
                                     const Schema& model) {
  const bool by_name = !columns.csv().header().empty() && !model.columns.back().name.empty();
  const bool reads_label = !options.label.empty() && (options.needs_targets || !by_name);
  const Positions label = reads_label ? columns.names().asked_for({options.label}, "label") : Positions();
  if (!by_name) return model.file_width > 0 ? roles_by_place(columns, model, label) : std::nullopt;
  // The training file itself may have had a second column of some name, which was left out.
  Positions features;
  for (const InputColumn& input : model.columns) {
    if (std::cmp_equal(columns.size(), model.file_width) && columns.name(input.position) == input.name)
      features.push_back(input.position);
  }
  if (features.size() < model.columns.size())
    features = find_model_columns(columns.names().all(), model, columns.csv().name() + ": ");
  return Roles{label.empty() ? label_by_name(columns, model, features) : label, features};
}

}  // namespace nnladder
