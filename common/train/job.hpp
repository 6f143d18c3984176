#pragma once

#include <algorithm>
#include <cstdint>

#include "common/data/dataset.hpp"
#include "common/model/model.hpp"
#include "common/train/optimizer.hpp"
#include "common/train/predictor.hpp"
#include "common/train/recipe.hpp"
#include "common/train/shuffle.hpp"

namespace nnladder {

// Consecutive steps of one epoch.
struct Span {
  int epoch = 0;
  int first_step = 0;
  int steps = 0;
};

// One step's samples: order(first), ..., order(first + rows - 1).
struct Batch {
  Shuffle order;
  int first = 0;
  int rows = 0;
  Augmenter augmenter{};

  NNL_HOST_DEVICE int sample(int row) const { return order(first + row); }
  NNL_HOST_DEVICE PictureView view(int row) const { return augmenter.view(first + row); }
  NNL_HOST_DEVICE PictureView plain_view(int row) const { return augmenter.plain_view(first + row); }

  // The same batch, once its samples have been copied into consecutive rows.
  Batch as_copied() const {
    Batch copied{Shuffle(), 0, rows, augmenter};
    copied.augmenter.first_position += first;
    return copied;
  }
};

// Everything that decides what a run computes. Its data sets must outlive the engines made from it.
struct Job {
  Model model;
  Recipe recipe;
  const Dataset* data = nullptr;
  Precision precision = Precision::kFp32;
  int threads = 0;  // on the host; 0 chooses
  int device = 0;   // which GPU
  // What the run will be scored on, if anything. A stage may keep it on the GPU.
  const Dataset* validation = nullptr;

  Samples samples() const { return model.reading(data->samples()); }
  // Whether every stage takes its recipe and its samples.
  bool trains_plainly() const { return recipe.is_basic() && data->weights.empty(); }

  int batch_rows() const { return std::min(recipe.batch, data->count); }
  // Batch norm cannot train on a batch of one, so a sample that would be left over sits the epoch out.
  int samples_per_epoch() const {
    return data->count -
           static_cast<int>(data->count % batch_rows() == 1 && model.has(LayerKind::kBatchNorm));
  }
  int steps_per_epoch() const { return ceil_div(samples_per_epoch(), batch_rows()); }
  int rows_of(int step) const { return std::min(batch_rows(), samples_per_epoch() - step * batch_rows()); }
  PredictorSpec predictor_spec() const { return {model, !data->bytes.empty(), precision, threads, device}; }

  // Steps count from the start of the span.
  Batch batch(const Span& span, int step) const {
    const int first = (span.first_step + step) * batch_rows();
    const Shuffle order = recipe.shuffle ? Shuffle(data->count, recipe.seed, span.epoch) : Shuffle();
    return {order,
            first,
            rows_of(span.first_step + step),
            {recipe.augmentation, data->shape, key_of(recipe.seed, kAugmentationStreams + span.epoch), 0,
             order, key_of(recipe.seed, kAugmentationStreams - 1), span.epoch}};
  }
  std::uint32_t dropout_key(const Span& span, int step) const { return dropout_key(recipe.seed, span, step); }
  NNL_HOST_DEVICE static std::uint32_t dropout_key(std::uint64_t seed, const Span& span, int step) {
    return key_of(seed,
                  kDropoutStreams + (static_cast<std::uint64_t>(span.epoch) << 32U) + span.first_step + step);
  }
  template <class T>
  StepRates<T> rates(const Span& span, int step) const {
    const std::int64_t epoch_steps = steps_per_epoch();
    return rates_at<T>(recipe, span.epoch * epoch_steps + span.first_step + step,
                       recipe.epochs * epoch_steps);
  }
  // The samples of all the span's steps together.
  Batch samples_of(const Span& span) const {
    Batch all = batch(span, 0);
    all.rows = std::min(span.steps * batch_rows(), samples_per_epoch() - all.first);
    return all;
  }

 private:
  // The first weights and the shuffle take the seed's lowest streams.
  static constexpr std::uint64_t kAugmentationStreams = std::uint64_t{1} << 62U;
  static constexpr std::uint64_t kDropoutStreams = std::uint64_t{1} << 63U;

  NNL_HOST_DEVICE static std::uint32_t key_of(std::uint64_t seed, std::uint64_t stream) {
    return static_cast<std::uint32_t>(Random(seed, stream).next());
  }
};

}  // namespace nnladder
