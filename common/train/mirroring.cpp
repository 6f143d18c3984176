#include "common/train/mirroring.hpp"

#include <algorithm>

#include "common/error.hpp"

namespace nnladder {
namespace {

// Adds half of each sample's logits, as it is and then mirrored. `values` are what `samples` point at.
template <class Value>
void add_both_ways(Predictor& predictor, const Samples& samples, std::vector<Value>& values,
                   std::vector<double>& means) {
  const Model& model = predictor.spec().model;
  const auto count = static_cast<int>(values.size() / samples.features);
  const auto add_half = [&](int first, std::span<const double> logits) {
    double* to = &means[static_cast<std::size_t>(first) * model.outputs()];
    for (std::size_t i = 0; i < logits.size(); ++i) to[i] += logits[i] / 2;
  };
  predictor.predict(samples, count, add_half);
  for (auto line = values.begin(); line != values.end(); line += model.input().width)
    std::reverse(line, line + model.input().width);
  predictor.predict(samples, count, add_half);
}

}  // namespace

void require_picture(const char* setting_name, const Shape& input) {
  if (input.is_vector())
    throw InputError(setting(setting_name) + " is for pictures, but each sample is a row of values");
}

MirroringPredictor::MirroringPredictor(Predictor& plain) : Predictor(plain.spec()), plain_(plain) {
  require_picture("test_flip", spec().model.input());
}

void MirroringPredictor::run(const Samples& samples, int count, const LogitSink& sink) {
  constexpr int kValuesAtOnce = 1 << 23;
  const int most = std::max(1, kValuesAtOnce / std::max(samples.features, spec().model.outputs()));
  const std::size_t size = samples.features;
  for (int first = 0; first < count; first += most) {
    const int rows = std::min(most, count - first);
    std::vector<double> means(static_cast<std::size_t>(rows) * spec().model.outputs());
    Samples copy{.features = samples.features, .byte_scale = samples.byte_scale};
    if (samples.bytes != nullptr) {
      std::vector<std::uint8_t> bytes(samples.bytes + first * size, samples.bytes + (first + rows) * size);
      copy.bytes = bytes.data();
      add_both_ways(plain_, copy, bytes, means);
    } else {
      std::vector<float> floats(rows * size);
      read_floats(samples, first, rows, floats.data(), spec().threads);
      copy.floats = floats.data();
      add_both_ways(plain_, copy, floats, means);
    }
    sink(first, means);
  }
}

}  // namespace nnladder
