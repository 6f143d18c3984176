#include "common/train/class_weights.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/data/classes.hpp"
#include "common/data/spelling.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {

std::vector<double> ClassWeights::of(const Dataset& data) const {
  if (!is_on()) return {};
  const std::vector<int> sizes = class_sizes(data);
  std::vector<double> weights(sizes.size(), 1);
  for (std::size_t c = 0; balanced && c < sizes.size(); ++c)
    weights[c] = sizes[c] > 0 ? 1.0 * data.count / data.outputs() / sizes[c] : 0;
  const Spellings spellings(data.classes);
  for (const auto& [name, weight] : named) {
    const std::optional<std::size_t> found = spellings.find(name);
    if (!found) {
      throw InputError(setting("class_weights") + fmt::format(" names the class '{}', but the classes are {}",
                                                              name, describe_list(data.classes)));
    }
    weights[*found] = weight;
  }
  if (std::inner_product(weights.begin(), weights.end(), sizes.begin(), 0.0) == 0)
    throw InputError(setting("class_weights") + " gives every sample a weight of zero");
  return weights;
}

// A class's name may hold commas and equals signs itself, so an entry ends only where a weight does.
ClassWeights parse_class_weights(const std::string& text) {
  constexpr double kHeaviest = 1e12;
  if (const std::string word = lowercase(text); word == "none" || word == "balanced")
    return {word == "balanced"};
  ClassWeights weights;
  std::size_t first = 0;
  for (std::size_t end = 0; end < text.size();) {
    end = std::min(text.find(',', end + 1), text.size());
    const std::string entry = text.substr(first, end - first);
    const std::size_t sign = entry.rfind('=');
    const auto weight =
        sign == std::string::npos ? std::nullopt : parse_number<double>(trim(entry.substr(sign + 1)));
    if (!weight) continue;
    const std::string name = entry.substr(0, sign);
    if (!(*weight >= 0 && *weight <= kHeaviest))
      throw InputError(
          fmt::format("the weight of '{}' must be from 0 to {:g}, not {}", name, kHeaviest, *weight));
    if (std::ranges::count(weights.named, name, &std::pair<std::string, double>::first) > 0)
      throw InputError(fmt::format("'{}' has two weights", name));
    weights.named.emplace_back(name, *weight);
    first = end + 1;
  }
  if (first <= text.size())
    throw InputError(
        fmt::format("'{}' is not none, balanced, or a list of weights such as cat=2,dog=0.5", text));
  return weights;
}

std::string describe(const ClassWeights& weights) {
  if (weights.named.empty()) return weights.balanced ? "balanced" : "none";
  std::string text;
  for (const auto& [name, weight] : weights.named) text += fmt::format(",{}={}", name, weight);
  return text.substr(1);
}

}  // namespace nnladder
