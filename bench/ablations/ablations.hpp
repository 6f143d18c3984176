// A stage with some of its ideas left out. Each file here compiles the variants of one stage.
#pragma once

#include "common/train/stage.hpp"

namespace nnladder::bench {

// Each list adds one idea at a time, and the stage itself would be the next. A variant is named after the
// last idea that it has.
Stages vectorized_ablations();
Stages tensor_ablations();
Stages graph_ablations();
Stages norm_ablations();  // also of v4.graph, on a CNN with batch norm

}  // namespace nnladder::bench
