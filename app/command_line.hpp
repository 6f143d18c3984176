#pragma once

#include "common/train/stage.hpp"

namespace nnladder {

// The whole program, for any list of stages. Returns the exit status.
int run_command_line(int argc, char** argv, const Stages& stages);

}  // namespace nnladder
