// Fitting the preprocessor to the training rows.
#pragma once

#include "common/data/schema.hpp"
#include "common/message.hpp"

namespace nnladder {

// What the data is, with nothing scaled: how foreign weights read it, and what other data has to match.
Schema schema_of(const Dataset& data);

// Categories, gaps and scaling too. With `for_preset`, pictures get the contrast that the presets' recipes
// were chosen for; otherwise bytes are only divided by 255, and a note says if that is plainly wrong.
Schema fit_schema(const Dataset& train, bool for_preset, Notes& notes);

// Replaces the scaling of pictures, as torchvision's Normalize does: one mean and one deviation, or each
// channel's means and then their deviations. Bytes are divided by 255 first.
void normalize_as(Schema& schema, const std::vector<double>& values);

}  // namespace nnladder
