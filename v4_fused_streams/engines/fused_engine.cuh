// v4.fused's engine, which the later stages extend: one stream, and a batch copied from pageable memory
// before each step, as in v3. The idea of the stage is in gemm/epilogues.cuh.
#pragma once

#include "common/cuda/score_board.hpp"
#include "common/train/weighting.hpp"
#include "v4_fused_streams/engines/loss_scaler.cuh"
#include "v4_fused_streams/engines/predictor.cuh"
#include "v4_fused_streams/network/muon_op.cuh"

namespace nnladder::v4 {

template <class T>
class FusedEngine : public cuda::GpuEngine {
 public:
  FusedEngine(const Job& job, const Kernels<T>& kernels, const Overlap& overlap = {},
              std::shared_ptr<cuda::BlockPool> pool = nullptr)
      : GpuEngine(job, std::move(pool)),
        kernels_(kernels),
        weighting_(job),
        criterion_(upload_criterion()),
        weights_(std::make_shared<Weights<T>>(job.model, job.batch_rows(),
                                              kernels.layout_for(job.model, job.batch_rows()),
                                              UpdateRule<float>(job.recipe), *gpu_)),
        network_(setup(), ops(), overlap),
        batch_(Inputs<T>::make(*weights_, job.batch_rows(), memory_)),
        scores_(job, job.steps_per_epoch(), memory_),
        pageable_(cuda::SampleSize::of(job), job.batch_rows(), cuda::HostMemory::kPageable, memory_),
        host_settings_(job.steps_per_epoch()),
        settings_(memory_.zeros<StepSettings>(host_settings_.size())),
        host_sample_weights_(job.data->weights.size()) {
    sample_weights_ = memory_.zeros<float>(host_sample_weights_.size());
    if constexpr (kIsFp16<T>) scaler_.emplace(job, *weights_, scores_, *gpu_);
  }

  void load(const State& state) override {
    select_device();
    weights_->load(state);
  }
  State state() const override {
    select_device();
    return weights_->state();
  }

  void train(const Span& span, std::span<Score> scores) final {
    select_device();
    if (scaler_) return scaler_->train(span, scores, [this](const Span& part) { enqueue(part); });
    enqueue(span);
    scores_.read(scores, stream_);
  }

  Predictor& predictor() override {
    select_device();
    if (!predictor_) predictor_.emplace(job().predictor_spec(), gpu_, weights_, kernels_);
    return *predictor_;
  }

 protected:
  // The span's steps, which leave their totals in scores_.
  virtual void enqueue(const Span& span) {
    const StepSettings* settings = send_settings(span);
    send_sample_weights(job().samples_of(span));
    for (int step = 0; step < span.steps; ++step) {
      const Batch batch = job().batch(span, step);
      bring(batch);
      network_.step({batch_->values(0), batch.rows, batch_->targets(0), settings + step,
                     scores_.samples_of(step), nullptr, sample_weights(step)});
    }
    scores_.add_up(job().samples_of(span).rows, 0, stream_);
  }

  StepSettings settings_of(const Span& span, int step) const {
    const int rows = job().rows_of(span.first_step + step);
    const float batch_weight =
        weighting_.of_class().empty() ? 1 : weighting_.of(job().batch(span, step)).of_batch;
    return {job().template rates<float>(span, step), loss_scale_for(rows), job().dropout_key(span, step),
            batch_weight};
  }

  float loss_scale_for(int rows) const { return scaler_ ? scaler_->scale_for(rows) : 1; }

  // The span's settings, in device memory.
  const StepSettings* send_settings(const Span& span) {
    for (int step = 0; step < span.steps; ++step) host_settings_[step] = settings_of(span, step);
    cuda::copy_async(settings_, host_settings_.data(), span.steps * sizeof(StepSettings), stream_);
    return settings_;
  }

  // Of those samples, in their order. sample_weights(step) then finds a batch's, or is null if there are
  // none.
  void send_sample_weights(const Batch& samples) {
    if (sample_weights_ == nullptr) return;
    for (int row = 0; row < samples.rows; ++row)
      host_sample_weights_[row] = weighting_.of_sample(samples.sample(row));
    cuda::copy_async(sample_weights_, host_sample_weights_.data(), samples.rows * sizeof(float), stream_);
  }
  const float* sample_weights(int step) const {
    return sample_weights_ != nullptr ? sample_weights_ + step * job().batch_rows() : nullptr;
  }

  // Enqueues whatever fills batch_.
  virtual void bring(const Batch& batch) {
    batch_->gather(pageable_.send(job().samples(), batch, stream_), batch.as_copied(), stream_);
  }

  Kernels<T> kernels_;
  Weighting<float> weighting_;
  Criterion criterion_;
  std::shared_ptr<const Weights<T>> weights_;
  Network<T> network_;
  std::unique_ptr<const Inputs<T>> batch_;
  cuda::ScoreBoard scores_;

 private:
  Setup<T> setup() const { return weights_->setup(job().batch_rows(), job().precision, true); }

  Ops<T> ops() const {
    Ops<T> all = lower(setup(), kernels_, criterion_);
    if (job().recipe.optimizer == Optimizer::kMuon) all.push_back(muon_op(setup(), job().recipe));
    return all;
  }

  Criterion upload_criterion() const {
    Criterion criterion{job().recipe.loss, weighting_.of_any_batch()};
    if (!weighting_.of_class().empty())
      criterion.weights.of_class = cuda::uploaded(weighting_.of_class(), memory_);
    return criterion;
  }

  cuda::BatchBuffer pageable_;
  std::vector<StepSettings> host_settings_;
  StepSettings* settings_;
  std::vector<float> host_sample_weights_;
  float* sample_weights_ = nullptr;
  std::optional<LossScaler> scaler_;
  std::optional<PipelinedPredictor<T>> predictor_;
};

}  // namespace nnladder::v4
