// How many threads the machine, and whoever runs us, allow.
#pragma once

#include <future>
#include <optional>

#include "common/file.hpp"

namespace nnladder {

// The fewest of: the calling thread's affinity, its control group's quota, and its OpenMP limit, which
// OMP_NUM_THREADS and threadpoolctl set.
int allowed_threads();

// Sets that last limit, for the calling thread.
void limit_threads(int threads);

// OMP_PROC_BIND ties the first thread to one core, and a new thread inherits that. This gives it all of
// OpenMP's.
void use_all_places();

// The smallest CPU quota of this process's control group and of those above it, in cores. `root` is "/".
std::optional<double> cpu_quota(const Path& root);

// std::async, on a thread that has the caller's limit.
template <class Work>
auto in_background(Work work) {
  return std::async(std::launch::async, [limit = allowed_threads(), work = std::move(work)] {
    limit_threads(limit);
    return work();
  });
}

}  // namespace nnladder
