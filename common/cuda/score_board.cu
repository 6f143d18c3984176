#include "common/cuda/score_board.hpp"
#include "common/cuda/warp.cuh"

namespace nnladder::cuda {
namespace {

// A block of one warp owns one step.
__global__ void add_scores(const Score* samples, int count, int batch_rows, Score* totals) {
  const int first = static_cast<int>(blockIdx.x) * batch_rows;
  Score sum;
#pragma unroll 16
  for (int i = first + lane_index(); i < min(first + batch_rows, count); i += kWarp) sum += samples[i];
  sum = {warp_sum(sum.loss), warp_sum(sum.correct)};
  if (lane_index() == 0) totals[blockIdx.x] = sum;
}

}  // namespace

ScoreBoard::ScoreBoard(int batch_rows, int most_steps, int totals, DeviceMemory& memory)
    : batch_rows_(batch_rows),
      samples_(memory.zeros<Score>(static_cast<std::size_t>(most_steps) * batch_rows_)),
      totals_(memory.zeros<Score>(totals)) {}

void ScoreBoard::add_up(int samples, int first_total, cudaStream_t stream) const {
  launch({"add_scores", 1.0 * samples * sizeof(Score)}, add_scores,
         {ceil_div(samples, batch_rows_), kWarp, stream}, samples_, samples, batch_rows_,
         totals_ + first_total);
}

void ScoreBoard::read(std::span<Score> totals, const Stream& stream) const {
  fetch(totals.data(), totals_, totals.size_bytes(), stream);
}

}  // namespace nnladder::cuda
