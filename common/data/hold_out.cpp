#include "common/data/hold_out.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "common/data/copies.hpp"
#include "common/error.hpp"
#include "common/random.hpp"

namespace nnladder {
namespace {

constexpr std::uint64_t kHoldOutStream = ~std::uint64_t{0};

// For each sample, the first of those that it is tied to by a chain of groups and copies.
std::vector<int> with_groups(const Dataset& data, std::vector<int> originals) {
  if (data.groups.empty()) return originals;
  if (originals.empty()) {
    originals.resize(data.count);
    std::iota(originals.begin(), originals.end(), 0);
  }
  const auto first_of = [&](int sample) {
    while (originals[sample] != sample) sample = originals[sample] = originals[originals[sample]];
    return sample;
  };
  std::unordered_map<std::int32_t, int> members;  // one of each group
  for (int sample = 0; sample < data.count; ++sample) {
    const int own = first_of(sample);
    const int other = first_of(members.try_emplace(data.groups[sample], sample).first->second);
    originals[std::max(own, other)] = std::min(own, other);
  }
  for (int sample = 0; sample < data.count; ++sample) originals[sample] = originals[originals[sample]];
  if (std::ranges::max(originals) == 0)
    throw InputError(data.where() +
                     "all samples are in one group, or tied to it by copies, so none can be held out");
  return originals;
}

// The samples that a choice is made among. A copy, or a group's later member, is not one of them, and goes
// where the first goes.
class Candidates {
 public:
  Candidates(const Dataset& data, std::vector<int> originals)
      : data_(data), originals_(with_groups(data, std::move(originals))) {
    for (int sample = 0; sample < data.count; ++sample) {
      if (original_of(sample) == sample) samples_.push_back(sample);
    }
  }

  const std::vector<int>& in_order() const { return samples_; }
  int size() const { return static_cast<int>(samples_.size()); }

  // Class after class, in random order within each.
  std::vector<int> shuffled_by_class(int deal = 0) const {
    Random random(deal, kHoldOutStream);
    std::vector<int> order = samples_;
    for (int i = size() - 1; i > 0; --i) std::swap(order[i], order[random.between(0, i)]);
    if (data_.has_classes())
      std::ranges::stable_sort(order, {}, [&](int sample) { return data_.labels[sample]; });
    return order;
  }

  ListedSplit list(const std::vector<bool>& is_held) const {
    ListedSplit split;
    for (int sample = 0; sample < data_.count; ++sample)
      (is_held[original_of(sample)] ? split.held : split.kept).push_back(sample);
    return split;
  }
  ListedSplit list_fold(const std::vector<int>& order, int fold, int folds) const {
    std::vector<bool> is_held(data_.count);
    for (int i = fold; i < size(); i += folds) is_held[order[i]] = true;
    return list(is_held);
  }

  Parts split_off(const ListedSplit& split) const {
    return {select(data_, split.kept), select(data_, split.held)};
  }

 private:
  int original_of(int sample) const { return originals_.empty() ? sample : originals_[sample]; }

  const Dataset& data_;
  std::vector<int> originals_;
  std::vector<int> samples_;
};

}  // namespace

Parts hold_out(const Dataset& data, int count, HoldOutRule rule, Notes& notes) {
  const Candidates candidates(
      data, rule == HoldOutRule::kCopiesTogether ? originals_of(data, notes) : std::vector<int>());
  int wanted = std::clamp(static_cast<int>(std::lround(1.0 * count * candidates.size() / data.count)), 1,
                          candidates.size() - 1);
  std::vector<bool> is_held(data.count);
  if (rule == HoldOutRule::kAtRandom || !data.has_classes()) {
    Random random(0, kHoldOutStream);
    int left = candidates.size();
    for (const int sample : candidates.in_order()) {
      is_held[sample] = random.between(0, --left) < wanted;
      wanted -= static_cast<int>(is_held[sample]);
    }
    return candidates.split_off(candidates.list(is_held));
  }
  // Sample i of a class of n is due at (i + 1/2) / n, and its last one after all that are not a last.
  std::vector<int> order = candidates.shuffled_by_class();
  std::vector<int> sizes(data.classes.size());
  for (const int sample : order) ++sizes[data.labels[sample]];
  std::vector<int> seen(sizes.size());
  std::vector<double> due(data.count);
  for (const int sample : order) {
    const int size = sizes[data.labels[sample]];
    const int place = seen[data.labels[sample]]++;
    due[sample] = (place + 0.5) / size + (place + 1 == size ? 1 : 0);
  }
  std::ranges::stable_sort(order, {}, [&](int sample) { return due[sample]; });
  for (int i = 0; i < wanted; ++i) is_held[order[i]] = true;
  return candidates.split_off(candidates.list(is_held));
}

Parts hold_out_as_listed(const Dataset& data, const ListedSplit& split) {
  std::vector<bool> is_kept(data.count);
  for (const std::vector<int>* rows : {&split.kept, &split.held}) {
    if (rows->empty())
      throw InputError(setting("splits") + " has one with nothing to train on, or to validate on");
    for (const int row : *rows) {
      if (row < 0 || row >= data.count)
        throw InputError(setting("splits") +
                         fmt::format(" names sample {}, but they are 0 to {}", row, data.count - 1));
      if (rows == &split.kept) is_kept[row] = true;
      if (rows == &split.held && is_kept[row])
        throw InputError(setting("splits") + fmt::format(" has sample {} on both sides", row));
    }
  }
  return {select(data, split.kept), select(data, split.held)};
}

Parts hold_out_fold(const Dataset& data, int fold, int folds, Notes& notes) {
  const Candidates candidates(data, originals_of(data, notes));
  if (folds > candidates.size())
    throw InputError(setting("folds") + fmt::format(" {} is more than the {} {}", folds, candidates.size(),
                                                    data.groups.empty() ? "samples" : "groups"));
  return candidates.split_off(candidates.list_fold(candidates.shuffled_by_class(), fold, folds));
}

std::vector<ListedSplit> list_folds(const Dataset& data, int folds, int count) {
  Notes of_no_score;
  const Candidates candidates(data, originals_of(data, of_no_score));
  folds = std::min(folds, candidates.size());
  if (folds < 2) throw InputError(setting("ensemble") + " holds samples out, and one is too few for that");
  std::vector<ListedSplit> splits;
  std::vector<int> order;
  for (int i = 0; i < count; ++i) {
    if (i % folds == 0) order = candidates.shuffled_by_class(i / folds);
    splits.push_back(candidates.list_fold(order, i % folds, folds));
  }
  return splits;
}

}  // namespace nnladder
