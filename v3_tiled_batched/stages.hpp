#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v3 {

Stages stages();

}  // namespace nnladder::v3
