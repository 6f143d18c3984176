#include "common/data/hold_out.hpp"

#include <algorithm>
#include <numeric>

#include "common/data/classes.hpp"
#include "common/random.hpp"

namespace nnladder {
namespace {

constexpr std::uint64_t kHoldOutStream = ~std::uint64_t{0};

Parts split_off(const Dataset& data, const std::vector<bool>& is_held) {
  std::vector<int> held;
  std::vector<int> kept;
  for (int sample = 0; sample < data.count; ++sample) (is_held[sample] ? held : kept).push_back(sample);
  return {select(data, kept), select(data, held)};
}

// The samples class after class, in random order within each.
std::vector<int> shuffled_by_class(const Dataset& data) {
  Random random(0, kHoldOutStream);
  std::vector<int> order(data.count);
  std::iota(order.begin(), order.end(), 0);
  for (int i = data.count - 1; i > 0; --i) std::swap(order[i], order[random.between(0, i)]);
  if (data.has_classes())
    std::ranges::stable_sort(order, {}, [&](int sample) { return data.labels[sample]; });
  return order;
}

}  // namespace

Parts hold_out(const Dataset& data, int count, bool by_class) {
  std::vector<bool> is_held(data.count);
  if (!by_class || !data.has_classes()) {
    Random random(0, kHoldOutStream);
    for (int sample = 0, wanted = count; sample < data.count; ++sample) {
      is_held[sample] = random.between(0, data.count - sample - 1) < wanted;
      wanted -= static_cast<int>(is_held[sample]);
    }
    return split_off(data, is_held);
  }
  // Sample i of a class of n is due at (i + 1/2) / n, and its last one after all that are not a last.
  const std::vector<int> sizes = class_sizes(data);
  std::vector<int> order = shuffled_by_class(data);
  std::vector<int> seen(sizes.size());
  std::vector<double> due(data.count);
  for (const int sample : order) {
    const int size = sizes[data.labels[sample]];
    const int place = seen[data.labels[sample]]++;
    due[sample] = (place + 0.5) / size + (place + 1 == size ? 1 : 0);
  }
  std::ranges::stable_sort(order, {}, [&](int sample) { return due[sample]; });
  for (int i = 0; i < count; ++i) is_held[order[i]] = true;
  return split_off(data, is_held);
}

Parts hold_out_fold(const Dataset& data, int fold, int folds) {
  const std::vector<int> order = shuffled_by_class(data);
  std::vector<bool> is_held(data.count);
  for (int i = fold; i < data.count; i += folds) is_held[order[i]] = true;
  return split_off(data, is_held);
}

}  // namespace nnladder
