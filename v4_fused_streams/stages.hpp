#pragma once

#include "common/train/stage.hpp"

namespace nnladder::v4 {

Stages stages();

}  // namespace nnladder::v4
