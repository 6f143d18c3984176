// The rules for a table's features, whoever supplied it. They look at values, and never at a column's name or
// place. docs/data.md has the same list.
#pragma once

#include <functional>

#include "common/data/column_names.hpp"
#include "common/message.hpp"

namespace nnladder {

struct Declarations {
  Positions categorical;
  Positions numeric;

  Declarations(const Overrides& overrides, const ColumnNames& names);
};

// Gives each of the data's columns the kind that is declared, or else the one that its cells prove.
void settle_kinds(Dataset& data, const Declarations& declared, Notes& notes);

// Removes the columns that cannot be learned from, names them, and returns them. Numbers are taken for an
// identifier only while more than `needed` columns remain. Those at `spared` stay in any case.
std::vector<Column> leave_out_useless_columns(Dataset& data, std::size_t needed, Positions spared,
                                              Notes& notes);

// How much a column of numbers resembles an identifier.
enum class Identity : std::uint8_t {
  kNone,
  kDistinct,     // whole and all different, as large measurements are too
  kCrowded,      // and so close together that measurements would have repeated
  kConsecutive,  // and with none skipped
};
Identity identity_of(std::size_t rows, const std::function<double(std::size_t row)>& value);
Identity identity_of(const Column& column);

}  // namespace nnladder
