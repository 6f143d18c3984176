#include "common/data/classes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "common/data/spelling.hpp"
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
    if (name.empty()) {
      data.labels.push_back(-1);
      continue;
    }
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
  for (const std::int32_t label : data.labels) {
    if (label >= 0) ++sizes[label];
  }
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

void respell_classes(Dataset& data, const std::vector<std::string>& known) {
  const Spellings spellings(known);
  std::vector<std::string> respelled;
  std::unordered_map<std::string, std::int32_t> places;
  std::vector<std::int32_t> renumbered;
  for (const std::string& name : data.classes) {
    const std::optional<std::size_t> found = spellings.find(name);
    const auto [entry, is_new] = places.try_emplace(found ? known[*found] : name, respelled.size());
    if (is_new) respelled.push_back(entry->first);
    renumbered.push_back(entry->second);
  }
  for (std::int32_t& label : data.labels) label = label < 0 ? label : renumbered[label];
  data.classes = std::move(respelled);
}

void relabel(Dataset& data, const std::vector<std::string>& classes) {
  respell_classes(data, classes);
  const Spellings index(classes);
  std::vector<int> renumbered;
  renumbered.reserve(data.classes.size());
  for (const std::string& name : data.classes) {
    const std::optional<std::size_t> found = index.find_exactly(name);
    renumbered.push_back(found ? static_cast<int>(*found) : -1);
  }
  for (const std::int32_t label : data.labels) {
    if (label >= 0 && renumbered[label] < 0) {
      throw InputError(fmt::format("the data has the label {}, which is not among the model's {} classes",
                                   describe_list(classes_beyond(data, classes)), classes.size()));
    }
  }
  for (std::int32_t& label : data.labels) label = label < 0 ? label : renumbered[label];
  data.classes = classes;
}

std::vector<int> leave_out_unlabelled(Dataset& data, Notes& notes) {
  std::vector<int> labelled;
  std::vector<int> unlabelled;
  for (int sample = 0; sample < data.count; ++sample) {
    const auto targets =
        std::span(data.targets).subspan(std::size_t{1} * sample * data.target_width, data.target_width);
    const bool has_label = (data.labels.empty() || data.labels[sample] >= 0) &&
                           std::ranges::all_of(targets, [](float value) { return std::isfinite(value); });
    (has_label ? labelled : unlabelled).push_back(sample);
  }
  if (unlabelled.empty()) return labelled;
  if (labelled.empty()) throw InputError(data.where() + "the label is missing, NaN or infinite in every row");
  notes.emplace_back(fmt::format("leaving out {} of {} rows, whose label is missing ({})", unlabelled.size(),
                                 data.count, data.place_of(unlabelled.front())));
  data = select(data, labelled);
  return labelled;
}

void note_doubtful_labels(const Dataset& data, Notes& notes) {
  const std::vector<int> rows = class_sizes(data);
  const auto lone = std::ranges::find(rows, 1);
  if (lone != rows.end() && data.labels.size() >= 5 * rows.size()) {
    notes.emplace_back(fmt::format("{}only one row has the label '{}'; is it misspelled?", data.where(),
                                   data.classes[lone - rows.begin()]));
  }
  if (const auto mark = std::ranges::find_if(data.classes, is_gap);
      mark != data.classes.end() && !data.source.empty()) {
    notes.emplace_back(fmt::format(
        "{}the label '{}' counts as a class; empty those cells if it stands for none", data.where(), *mark));
  }
  if (const std::string alike = Spellings(data.classes).lookalikes(); !alike.empty())
    notes.emplace_back(data.where() +
                       "these labels count as different classes, unless you spell them alike: " + alike);
}

}  // namespace nnladder
