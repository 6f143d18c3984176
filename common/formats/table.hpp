// A CSV file as samples.
#pragma once

#include "common/file.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

// Pixels come as bytes, and anything else as a typed table. Gives no targets if there is no label column.
Dataset read_table(Bytes text, const std::string& name, const ReadOptions& options, Notes& notes);

}  // namespace nnladder
