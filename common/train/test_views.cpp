#include "common/train/test_views.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/parallel.hpp"

namespace nnladder {
namespace {

// Copies of whole pictures, as that view shows them. A test's view reflects, so every value has a source.
template <class Value>
std::vector<Value> seen_in(const PictureView& view, const Value* pictures, std::size_t count, int features,
                           int threads) {
  constexpr std::size_t kValuesWorthThreads = 1 << 18;
  std::vector<int> sources(features);
  for (int i = 0; i < features; ++i) sources[i] = view.source_of(i);
  std::vector<Value> seen(count * features);
  in_pieces(count, seen.size() > kValuesWorthThreads, threads, [&](std::size_t row, std::size_t end) {
    for (; row < end; ++row) {
      for (int i = 0; i < features; ++i) seen[row * features + i] = pictures[row * features + sources[i]];
    }
  });
  return seen;
}

// `pictures` is the member of Samples that points at such values.
template <class Value>
std::vector<double> mean_logits(Predictor& predictor, const TestViews& views, Samples samples,
                                const Value* Samples::* pictures, int count) {
  const Model& model = predictor.spec().model;
  const Value* plain = samples.*pictures;
  std::vector<double> means(static_cast<std::size_t>(count) * model.outputs());
  for (int i = 0; i < views.count(); ++i) {
    const std::vector<Value> seen = seen_in(Augmenter::for_test(views, i, model.input()).view(0), plain,
                                            count, samples.features, predictor.spec().threads);
    samples.*pictures = seen.data();
    predictor.predict(samples, count, [&](int first, std::span<const double> logits) {
      double* to = &means[static_cast<std::size_t>(first) * model.outputs()];
      for (std::size_t j = 0; j < logits.size(); ++j) to[j] += logits[j] / views.count();
    });
  }
  return means;
}

}  // namespace

void require_picture(const char* setting_name, const Shape& input, int shift) {
  if (input.is_vector())
    throw InputError(setting(setting_name) + " is for pictures, but each sample is a row of values");
  if (shift >= std::min(input.height, input.width)) {
    throw InputError(setting(setting_name) + fmt::format(" shift{} would move a {}x{} picture out of sight",
                                                         shift, input.height, input.width));
  }
}

AveragingPredictor::AveragingPredictor(Predictor& plain, const TestViews& views)
    : Predictor(plain.spec()), plain_(plain), views_(views) {
  require_picture(views.shift > 0 ? "test_augment" : "test_flip", spec().model.input(), views.shift);
}

void AveragingPredictor::run(const Samples& samples, int count, const LogitSink& sink) {
  if (plain_.average_views(samples, count, views_, sink)) return;
  constexpr int kValuesAtOnce = 1 << 23;
  const int most = std::max(1, kValuesAtOnce / std::max(samples.features, spec().model.outputs()));
  const std::size_t size = samples.features;
  for (int first = 0; first < count; first += most) {
    const int rows = std::min(most, count - first);
    Samples part{.features = samples.features, .byte_scale = samples.byte_scale};
    if (samples.bytes != nullptr) {
      part.bytes = samples.from(first).bytes;
      sink(first, mean_logits(plain_, views_, part, &Samples::bytes, rows));
    } else {
      std::vector<float> floats(rows * size);
      read_floats(samples, first, rows, floats.data(), spec().threads);
      part.floats = floats.data();
      sink(first, mean_logits(plain_, views_, part, &Samples::floats, rows));
    }
  }
}

}  // namespace nnladder
