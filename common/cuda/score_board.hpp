#pragma once

#include <span>

#include "common/cuda/runtime.hpp"
#include "common/train/job.hpp"

namespace nnladder::cuda {

// Loss kernels write one score a sample; these are added up later, in a fixed order. Atomic additions
// would be simpler, but their order, and so their rounding, would change from run to run.
class ScoreBoard {
 public:
  // Room for the samples of `most_steps` steps, and for the totals of an epoch.
  ScoreBoard(const Job& job, int most_steps, DeviceMemory& memory)
      : ScoreBoard(job.batch_rows(), most_steps, job.steps_per_epoch(), memory) {}
  ScoreBoard(int batch_rows, int most_steps, int totals, DeviceMemory& memory);

  Score* samples_of(int step) const { return samples_ + static_cast<std::size_t>(step) * batch_rows_; }
  Score* total_of(int step) const { return totals_ + step; }

  // Turns the first `samples` scores into the totals of step `first_total` and those after it.
  void add_up(int samples, int first_total, cudaStream_t stream) const;

  // Waits for the stream.
  void read(std::span<Score> totals, const Stream& stream) const;

 private:
  int batch_rows_;
  Score* samples_;
  Score* totals_;
};

}  // namespace nnladder::cuda
