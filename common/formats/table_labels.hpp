// A file's label columns as classes or real-valued targets.
#pragma once

#include "common/formats/roles.hpp"

namespace nnladder {

// A row without a label gets the label -1, or the target NaN.
void attach_labels(const Columns& columns, const Positions& label, const ReadOptions& options, Dataset& data,
                   Notes& notes);

}  // namespace nnladder
