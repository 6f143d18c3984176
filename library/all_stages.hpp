#pragma once

#include "common/train/stage.hpp"

namespace nnladder {

// Every stage in this build, in the ladder's order.
Stages all_stages();

}  // namespace nnladder
