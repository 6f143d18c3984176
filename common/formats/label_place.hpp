// Finding a label that has no telling name.
#pragma once

#include "common/formats/roles.hpp"

namespace nnladder {

// Among the columns `left`, of which `data` holds those that have been read. It is the last, unless that
// cannot be a label. Throws InputError if another is as plausible.
std::size_t label_by_place(const Columns& columns, Positions left, const Dataset& data,
                           const ReadOptions& options);

}  // namespace nnladder
