// From a table's typed columns to a model's inputs, in two steps. One-hot inputs may be thousands of times as
// large as their table, so a category is stored as its index, and rules expand that batch by batch.
#pragma once

#include <cmath>

#include "common/data/schema.hpp"

namespace nnladder {

// Input i belongs to group i / run.
class Scaler {
 public:
  Scaler(const Scaling& scaling, std::size_t run, const Conventions& conventions)
      : scaling_(scaling), run_(run), rounds_(!conventions.keeps_doubles) {}

  // For one input's values. A gap becomes the mean.
  auto of(std::size_t input) const {
    const bool scales = !scaling_.means.empty();
    const std::size_t group = scales ? input / run_ % scaling_.means.size() : 0;
    return [mean = scales ? scaling_.means[group] : 0, deviation = scales ? scaling_.deviations[group] : 1,
            rounds = rounds_](double value) {
      if (std::isnan(value)) return 0.0F;
      return static_cast<float>(((rounds ? static_cast<float>(value) : value) - mean) / deviation);
    };
  }

 private:
  const Scaling& scaling_;
  std::size_t run_;
  bool rounds_;
};

// What a cell of text is to a model: the index of a category, or one of these.
constexpr int kUnknownCategory = -1;
constexpr int kGapCategory = -2;

// That of each of the column's words, after that of an empty cell; so a code's is at code + 1.
std::vector<int> categories_for(const Column& column, const InputColumn& input);

// [row][stored value]. The columns are the model's, in its order and of its kinds.
std::vector<float> encode_rows(const std::vector<Column>& columns, const Schema& schema);

// From those to the schema's inputs. Empty if they are the same.
InputRules one_hot_rules(const Schema& schema);

}  // namespace nnladder
