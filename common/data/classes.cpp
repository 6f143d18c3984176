#include "common/data/classes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {

std::vector<std::string> order_classes(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::vector<std::int64_t> values;
  for (const std::string& name : names) {
    const auto value = parse_number<std::int64_t>(name);
    if (!value || std::to_string(*value) != name) return names;
    values.push_back(*value);
  }
  std::ranges::sort(values);
  constexpr std::int64_t kSmall = 100;
  if (!values.empty() && values.front() == 0 && values.back() < kSmall) {
    values.resize(values.back() + 1);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<std::int64_t>(i);
  }
  names.clear();
  for (const std::int64_t value : values) names.push_back(std::to_string(value));
  return names;
}

void set_labels(Dataset& data, std::span<const std::string> names) {
  std::unordered_map<std::string, int> seen;
  data.classes.clear();
  data.labels.clear();
  for (const std::string& name : names) {
    const auto [entry, is_new] = seen.try_emplace(name, static_cast<int>(seen.size()));
    if (is_new) data.classes.push_back(name);
    if (seen.size() > limits::kClasses) {
      throw InputError(fmt::format("the labels name more than the limit of {} classes", limits::kClasses));
    }
    data.labels.push_back(entry->second);
  }
  relabel(data, order_classes(data.classes));
}

std::vector<int> class_sizes(const Dataset& data) {
  std::vector<int> sizes(data.classes.size());
  for (const std::int32_t label : data.labels) ++sizes[label];
  return sizes;
}

std::vector<std::string> classes_beyond(const Dataset& data, const std::vector<std::string>& known) {
  const std::unordered_set<std::string> names(known.begin(), known.end());
  const std::vector<int> sizes = class_sizes(data);
  std::vector<std::string> beyond;
  for (std::size_t c = 0; c < sizes.size(); ++c) {
    if (sizes[c] > 0 && !names.contains(data.classes[c]))
      beyond.push_back(
          fmt::format("'{}' ({} sample{})", data.classes[c], sizes[c], sizes[c] == 1 ? "" : "s"));
  }
  return beyond;
}

std::vector<std::string> classes_in_use(const Dataset& data) {
  const std::vector<int> sizes = class_sizes(data);
  std::vector<std::string> used;
  for (std::size_t c = 0; c < sizes.size(); ++c) {
    if (sizes[c] > 0) used.push_back(data.classes[c]);
  }
  return used;
}

void relabel(Dataset& data, const std::vector<std::string>& classes) {
  std::unordered_map<std::string, int> index;
  for (const std::string& name : classes) index.try_emplace(name, static_cast<int>(index.size()));
  std::vector<int> renumbered;
  renumbered.reserve(data.classes.size());
  for (const std::string& name : data.classes) renumbered.push_back(index.contains(name) ? index[name] : -1);
  for (const std::int32_t label : data.labels) {
    if (renumbered[label] < 0) {
      throw InputError(fmt::format("the data has the label {}, which is not among the model's {} classes",
                                   describe_list(classes_beyond(data, classes)), classes.size()));
    }
  }
  for (std::int32_t& label : data.labels) label = renumbered[label];
  data.classes = classes;
}

}  // namespace nnladder
