// How new data differs from what a model was trained on.
#pragma once

#include "common/data/schema.hpp"
#include "common/message.hpp"

namespace nnladder {

// One note for each column that has drifted, with a count and an example; or one for pixels on another scale.
// The data has been through take_model_columns, and no further.
void note_drift(const Dataset& data, const Schema& schema, Notes& notes);

}  // namespace nnladder
