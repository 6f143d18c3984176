#pragma once

#include <functional>
#include <span>
#include <string>

#include "common/model/model.hpp"
#include "common/train/augmentation.hpp"
#include "common/train/precision.hpp"

namespace nnladder {

// Everything but the weights that decides what a predictor computes. The number of samples is not among it.
struct PredictorSpec {
  Model model;
  bool bytes = true;  // else the samples are floats
  Precision precision = Precision::kFp32;
  int threads = 0;  // on the host; 0 chooses
  int device = 0;   // which GPU
};

// Receives logits[row][output] of consecutive samples, of which the first is number `first`.
using LogitSink = std::function<void(int first, std::span<const double> logits)>;

// A sink that calls take(sample, logits) for each row of each batch.
template <class Take>
LogitSink row_by_row(const Model& model, const Take& take) {
  return [outputs = model.outputs(), take](int first, std::span<const double> logits) {
    for (std::size_t at = 0; at < logits.size(); at += outputs) take(first++, &logits[at]);
  };
}

// A stage's forward pass. It allocates in its constructor, and serves one thread at a time.
class Predictor {
 public:
  explicit Predictor(PredictorSpec spec) : spec_(std::move(spec)) {}
  virtual ~Predictor() = default;
  Predictor(const Predictor&) = delete;
  Predictor& operator=(const Predictor&) = delete;

  const PredictorSpec& spec() const { return spec_; }
  virtual std::string device() const = 0;

  // Does the work that only a first call has, such as loading kernels, so that it can be timed apart.
  virtual void warm_up() {}

  // Of the first `count` samples, which are in host memory. They reach the sink in order, a batch at a time.
  void predict(Samples samples, int count, const LogitSink& sink);

 private:
  friend class AveragingPredictor;

  // The samples have no targets.
  virtual void run(const Samples& samples, int count, const LogitSink& sink) = 0;
  // The same, with each sample's mean logits over its views. Returns false if it leaves making those to the
  // host.
  virtual bool average_views(const Samples& /*samples*/, int /*count*/, const TestViews& /*views*/,
                             const LogitSink& /*sink*/) {
    return false;
  }

  PredictorSpec spec_;
};

}  // namespace nnladder
