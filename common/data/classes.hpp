// Classes are known by name, so that files which list them differently still agree.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/data/dataset.hpp"
#include "common/message.hpp"

namespace nnladder {

// The distinct names in class order: by value if all are integers, else by text. Small integers that
// start at 0 keep their gaps, so that label n is output n even if a small file lacks some label.
std::vector<std::string> order_classes(std::vector<std::string> names);

// Sets `classes` and `labels` from one name a sample. An empty one gives the label -1.
void set_labels(Dataset& data, std::span<const std::string> names);

// The number of samples of each class.
std::vector<int> class_sizes(const Dataset& data);

// The classes that have samples in `data` and are not among `known`, each as "'cat' (3 samples)".
std::vector<std::string> classes_beyond(const Dataset& data, const std::vector<std::string>& known);

// Those that have samples.
std::vector<std::string> classes_in_use(const Dataset& data);

// Classes that are among `known` in another spelling take that one, and become one class if they then agree.
void respell_classes(Dataset& data, const std::vector<std::string>& known);

// Renumbers the labels to index `classes`. Throws InputError if a label in use is not among them.
void relabel(Dataset& data, const std::vector<std::string>& classes);

// Leaves out the samples whose label is -1 or whose target is not finite, and counts them in a note. Throws
// InputError if that is all of them. Returns the numbers that the others had.
std::vector<int> leave_out_unlabelled(Dataset& data, Notes& notes);

// Points out labels that may be slips of the pen.
void note_doubtful_labels(const Dataset& data, Notes& notes);

}  // namespace nnladder
