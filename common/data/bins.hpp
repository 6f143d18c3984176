// The layer `binsN`: piecewise-linear encoding (Gorishniy and others, arXiv 2203.05556).
//
// A tree can put a step anywhere along a column, whatever its scale. An MLP is slow to learn such steps from
// one number. So each number also gets an input for each of its quantile bins, which rises from one edge of
// that bin to the other. A weighted sum of those is any function that is linear within the bins.
#pragma once

#include "common/data/schema.hpp"

namespace nnladder {

// Its rules, whose sources are the schema's inputs. `train` conforms to the schema. A column with few
// distinct values gets fewer bins, and an input that is only ever 0 or 1 passes through.
InputRules fit_bins(int bins, const Schema& schema, const Dataset& train);

// How many of the schema's inputs are numbers, which get bins.
int count_numbers(const Schema& schema);

// From a stored row to the inputs of the first layer that has weights. Empty if those are the same.
InputRules combined_rules(const Schema& schema, const InputRules& of_bins);

}  // namespace nnladder
