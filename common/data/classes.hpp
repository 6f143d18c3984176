// Classes are known by name, so that files which list them differently still agree.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/data/dataset.hpp"

namespace nnladder {

// The distinct names in class order: by value if all are integers, else by text. Small integers that
// start at 0 keep their gaps, so that label n is output n even if a small file lacks some label.
std::vector<std::string> order_classes(std::vector<std::string> names);

// Sets `classes` and `labels` from one name a sample.
void set_labels(Dataset& data, std::span<const std::string> names);

// Renumbers the labels to index `classes`. Throws InputError if a label in use is not among them.
void relabel(Dataset& data, const std::vector<std::string>& classes);

}  // namespace nnladder
