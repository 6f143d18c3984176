#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v2 {

Stages stages();

}  // namespace nnladder::v2
