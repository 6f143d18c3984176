// Runs an answer on the CPU emulator, and watches each of its loads and stores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "exercises/checker/counts.hpp"
#include "exercises/checker/problems.hpp"

namespace checker {

struct Trace {
  std::vector<float> output;
  Counts counts;
};

// Rejects an answer that leaves an array, has a race, or reads what nobody wrote.
Trace traced(const Problem& problem);

// Called for every access that the answer makes. `code` is where it makes it.
void on_access(const void* address, std::size_t bytes, bool writes, const void* code);

}  // namespace checker
