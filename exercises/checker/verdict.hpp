// Tells the learner what is wrong, and ends the program.
#pragma once

#include <string>
#include <vector>

#include "exercises/checker/problems.hpp"

namespace checker {

// The sizes that a rejection will name.
void now_checking(const Problem& problem);

// It exits rather than throws, since it may be called from within an emulated thread.
[[noreturn]] void reject(const std::string& reason);

// Rejects `output` unless every `stride`th element is the expected one.
void check_output(const Problem& problem, const std::vector<float>& output, int stride = 1);

}  // namespace checker
