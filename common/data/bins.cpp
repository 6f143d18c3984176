#include "common/data/bins.hpp"

#include <algorithm>
#include <cmath>

#include "common/data/moments.hpp"
#include "common/data/table_encoder.hpp"
#include "common/parallel.hpp"
#include "common/random.hpp"

namespace nnladder {
namespace {

constexpr int kEnoughRows = 8192;     // for the quantiles
constexpr float kNarrowest = 1e-30F;  // of a bin, whose slope must be a float too

struct Run {
  float value;
  double count;
};

std::vector<Run> runs_of(const std::vector<float>& sorted) {
  std::vector<Run> runs;
  for (const float value : sorted) {
    if (runs.empty() || value - runs.back().value >= kNarrowest) runs.push_back({value, 0});
    ++runs.back().count;
  }
  return runs;
}

// Quantiles, except that no value counts for more than one bin's share. Otherwise a column that is mostly
// zeros would have no bins left for the rest.
std::vector<float> edges_of(const std::vector<Run>& runs, int bins) {
  constexpr int kRounds = 20;
  double share = INFINITY;
  for (int round = 0; round < kRounds; ++round) {
    double total = 0;
    for (const Run& run : runs) total += std::min(run.count, share);
    share = total / bins;
  }
  std::vector<float> edges{runs.front().value};
  double passed = 0;
  for (std::size_t i = 1; i < runs.size(); ++i) {
    const double before = passed;
    passed += (std::min(runs[i - 1].count, share) + std::min(runs[i].count, share)) / 2;
    if (std::ssize(runs) <= bins + 1 || i + 1 == runs.size() ||
        std::floor(passed / share) > std::floor(before / share))
      edges.push_back(runs[i].value);
  }
  return edges;
}

// The number itself, scaled by the spread of its bulk, and cut off where it is far beyond that.
InputRule rule_of_number(std::int32_t source, const std::vector<float>& sorted) {
  constexpr float kMostDeviations = 4;
  constexpr float kGain = 2;  // with less, the bins outweigh it, and a smooth trend is learned as noisy steps
  const std::size_t tail = sorted.size() / 50;
  for (const std::size_t cut : {tail, std::size_t{0}}) {
    Moments moments;
    for (const float value : sorted)
      moments.add(std::clamp(value, sorted[cut], sorted[sorted.size() - 1 - cut]));
    if (sorted[sorted.size() - 1 - cut] - sorted[cut] < kNarrowest) continue;
    Scaling scaling;
    moments.append_to(scaling);
    return {source, static_cast<float>(scaling.means[0]), static_cast<float>(kGain / scaling.deviations[0]),
            -kMostDeviations * kGain, kMostDeviations * kGain};
  }
  return {source, 0, 1, 0, 0};
}

// Each bin is 0 at the median, so that a typical row has small inputs. More bins are lower, so that a
// column does not gain weight by them.
InputRules rules_of_column(std::int32_t source, std::vector<float> values, int bins) {
  if (values.empty()) values.push_back(0);
  std::ranges::sort(values);
  const std::vector<float> edges = edges_of(runs_of(values), bins);
  InputRules rules{rule_of_number(source, values)};
  constexpr float kBinsOfFullHeight = 8;
  const float height = std::sqrt(std::min(1.0F, kBinsOfFullHeight / static_cast<float>(edges.size() - 1)));
  const float median = values[values.size() / 2];
  for (std::size_t i = 1; i < edges.size() && edges.size() > 2; ++i) {
    const float slope = height / (edges[i] - edges[i - 1]);
    const float zero = std::clamp(median, edges[i - 1], edges[i]);
    rules.push_back({source, zero, slope, (edges[i - 1] - zero) * slope, (edges[i] - zero) * slope});
  }
  return rules;
}

InputRules rules_or_plain(const Schema& schema) {
  InputRules rules = one_hot_rules(schema);
  for (int i = 0; schema.is_plain() && i < schema.shape.size(); ++i) rules.push_back({i});
  return rules;
}

}  // namespace

InputRules fit_bins(int bins, const Schema& schema, const Dataset& train) {
  const InputRules inputs = rules_or_plain(schema);
  std::vector<bool> has_gaps;  // of each input's column. A gap is stored as 0, and is no value.
  for (const InputColumn& column : schema.columns)
    has_gaps.insert(has_gaps.end(), column.inputs(), column.flags_gaps);
  has_gaps.resize(inputs.size());
  std::vector<int> rows(std::min(train.count, kEnoughRows));
  Random random(0);
  for (int i = 0, count = static_cast<int>(rows.size()); i < count; ++i) {
    const Range stretch = share_of(train.count, i, count);
    rows[i] = random.between(stretch.first, stretch.end - 1);
  }

  const Samples samples = train.samples();
  std::vector<InputRules> of_inputs(inputs.size());
  in_pieces(inputs.size(), rows.size() > kEnoughRows / 8, 0, [&](std::size_t i, std::size_t end) {
    for (; i < end; ++i) {
      const auto source = static_cast<std::int32_t>(i);
      std::vector<float> values;
      for (std::size_t row = 0; row < rows.size() && !inputs[i].is_test(); ++row) {
        const float value = samples.float_at(samples.offset_of(rows[row]), inputs[i].source);
        if (value != 0 || !has_gaps[i]) values.push_back(value);
      }

      of_inputs[i] = inputs[i].is_test() ? InputRules{{source, 0, 1, 0, 1}}
                                         : rules_of_column(source, std::move(values), bins);
    }
  });
  InputRules rules;
  for (const InputRules& own : of_inputs) rules.insert(rules.end(), own.begin(), own.end());
  return rules;
}

int count_numbers(const Schema& schema) {
  if (schema.bytes || !schema.shape.is_vector()) return 0;
  return schema.columns.empty()
             ? schema.shape.size()
             : static_cast<int>(std::ranges::count(schema.columns, false, &InputColumn::is_text));
}

InputRules combined_rules(const Schema& schema, const InputRules& of_bins) {
  if (of_bins.empty() || schema.is_plain()) return of_bins.empty() ? one_hot_rules(schema) : of_bins;
  const InputRules inputs = one_hot_rules(schema);
  InputRules rules;
  for (InputRule rule : of_bins) {
    const InputRule& input = inputs[rule.source];
    rule.source = input.source;
    rules.push_back(input.is_test() ? InputRule{input.source, input.zero, 0, 0, rule(input.high)} : rule);
  }
  return rules;
}

}  // namespace nnladder
