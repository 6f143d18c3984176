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

// The number of samples of each class.
std::vector<int> class_sizes(const Dataset& data);

// The classes that have samples in `data` and are not among `known`, each as "'cat' (3 samples)".
std::vector<std::string> classes_beyond(const Dataset& data, const std::vector<std::string>& known);

// Those that have samples.
std::vector<std::string> classes_in_use(const Dataset& data);

// Renumbers the labels to index `classes`. Throws InputError if a label in use is not among them.
void relabel(Dataset& data, const std::vector<std::string>& classes);

}  // namespace nnladder
