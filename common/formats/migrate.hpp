// The one place that knows what earlier releases wrote.
#pragma once

#include "common/formats/schema_metadata.hpp"

namespace nnladder {

// Turns the metadata of a file of that format version into today's, with what was implicit made explicit.
// Throws something if it is damaged.
void migrate(Metadata& metadata, int version);

}  // namespace nnladder
