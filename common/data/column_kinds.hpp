// Whether a column holds numbers, dates or categories, and reading it as one of those. `origin` is the data
// that the column is from. These throw InputError, naming a cell that cannot be read so.
#pragma once

#include "common/data/dataset.hpp"
#include "common/message.hpp"

namespace nnladder {

// Text becomes what its cells prove that it is, unless it is declared to be categories.
void infer_kind(Column& column, const Dataset& origin, Notes& notes);

// Dates and times become seconds, and infinities gaps. `known` settles what the cells leave in doubt.
void read_as_numbers(Column& column, const Notation& known, const Dataset& origin, Notes& notes);

// The same, but numbers such as 20200213 are dates too. Any others are taken for seconds already.
void read_as_dates(Column& column, const Notation& known, const Dataset& origin, Notes& notes);

void read_as_text(Column& column);

// Whether every number is a date such as 20200213, and not all of one month, as an identifier's might be.
bool spells_dates_in_digits(const Column& column);

// Whether words among these numbers make them all categories. A few are taken for mistakes.
bool are_categories(const CellCounts& counts, std::size_t rows);

}  // namespace nnladder
