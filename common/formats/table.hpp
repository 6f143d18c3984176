// A CSV file as samples: which column is the label, and whether the others are pixels or measurements.
#pragma once

#include "common/formats/csv.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

// Gives no targets if the table has no label column.
Dataset read_table(const Csv& csv, const ReadOptions& options, Notes& notes);

}  // namespace nnladder
