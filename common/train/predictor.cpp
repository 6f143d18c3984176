#include "common/train/predictor.hpp"

#include <stdexcept>

namespace nnladder {

void Predictor::predict(Samples samples, int count, const LogitSink& sink) {
  if (count == 0) return;
  if ((samples.bytes != nullptr) != spec_.bytes || samples.width() != spec_.model.stored_width())
    throw std::invalid_argument("the samples are not stored as the predictor takes them");
  samples.labels = nullptr;
  samples.targets = nullptr;
  samples.outputs = 0;
  run(spec_.model.reading(samples), count, sink);
}

}  // namespace nnladder
