#include "common/train/mixing.hpp"

#include <algorithm>

namespace nnladder {

void MixingPredictor::run(const Samples& samples, int count, const LogitSink& sink) {
  constexpr int kLogitsAtOnce = 1 << 16;
  const std::size_t outputs = spec().model.outputs();
  const int most = std::max(1, kLogitsAtOnce / spec().model.outputs());
  std::vector<double> sums;
  for (int done = 0; done < count; done += most) {
    const int rows = std::min(most, count - done);
    sums.assign(rows * outputs, 0);
    for (const Member& member : members_) {
      member.predictor->predict(samples.from(done), rows, [&](int first, std::span<const double> logits) {
        for (std::size_t i = 0; i < logits.size(); ++i) sums[first * outputs + i] += member.share * logits[i];
      });
    }
    sink(done, sums);
  }
}

}  // namespace nnladder
