// A sweep's runs in one launch, a cluster each. With an engine and a host thread for each run, the threads
// would queue for the driver, and the card would wait for them between epochs and between runs.
#pragma once

#include "common/train/wave.hpp"
#include "v4_fused_streams/engines/cluster_engine.cuh"

namespace nnladder::v4 {

// What a sweep's waves share. They train in one stream, one after the other. Everything else is done in the
// engine's, on the SMs that no cluster can use.
struct WaveBase {
  WaveBase(const Job& job, const Kernels<Bf16>& kernels, const std::shared_ptr<RunGroup>& given,
           const cluster::Plan& plan)
      : group(given), engine(job, kernels, group, plan) {}

  std::shared_ptr<RunGroup> group;
  ClusterEngine<Bf16> engine;
  cuda::Stream training;
};

// In BF16 only: in FP16 the host decides, run by run, whether to take steps again with a smaller loss scale.
class ClusterWave final : public Wave {
 public:
  ClusterWave(std::shared_ptr<WaveBase> base, int most_runs)
      : base_(std::move(base)),
        gpu_(base_->engine.gpu()),
        count_(base_->engine.layout().parameter_count()),
        most_samples_(job().samples_of({0, 0, std::min(kMostSteps, job().steps_per_epoch())}).rows),
        states_(memory_.uninitialized<float>(2 * count_ * most_runs)),
        settings_(memory_.uninitialized<StepSettings>(std::size_t{kMostSteps} * most_runs)),
        scores_(memory_.uninitialized<Score>(most_samples_ * most_runs)),
        relays_(memory_.uninitialized<std::uint8_t>(cluster::kRelayBytes * most_runs)),
        diverged_(memory_.uninitialized<cluster::StepNumber>(most_runs)) {
    memory_.confirm();
    // Loads the kernel, as OnChipEngine::warm_up does the others.
    const cluster::Run nothing{};
    cluster::find_divergence(base_->engine.common({}, {}), {&nothing, 1}, 0, diverged_, gpu_.stream);
  }

  void load(std::span<const Run> runs) override {
    jobs_.assign(runs.size(), job());
    for (std::size_t i = 0; i < runs.size(); ++i) {
      jobs_[i].recipe = runs[i].recipe;
      if (i > 0 && runs[i].start == runs[i - 1].start) {
        cuda::copy_async(state_of(i).parameters, state_of(i - 1).parameters, 2 * count_ * sizeof(float),
                         gpu_.stream);
      } else {
        state_of(i).load(*runs[i].start, base_->engine.layout(), gpu_.stream);
      }
    }
    cuda::fill_async(diverged_, 0xff, runs.size() * sizeof(cluster::StepNumber), gpu_.stream);
    settings_used_ = 0;
  }

  void enqueue(const Span& span) override {
    std::vector<StepSettings> settings;
    std::vector<cluster::Run> runs;
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      runs.push_back(cluster::run_of(state_of(i), jobs_[i].recipe, jobs_[i].samples_of(span).order,
                                     settings_ + settings_used_ + settings.size(),
                                     scores_ + i * most_samples_, relays_ + i * cluster::kRelayBytes));
      for (int step = 0; step < span.steps; ++step)
        settings.push_back({jobs_[i].rates<float>(span, step), 1, 0, 1});
    }
    cuda::copy_inline(settings_ + settings_used_, settings.data(), settings.size() * sizeof(StepSettings),
                      gpu_.stream);
    settings_used_ += settings.size();
    loaded_.record(gpu_.stream);
    loaded_.hold(base_->training);

    const cluster::Common common = base_->engine.common(base_->group->data(), job().samples_of(span));
    cluster::train(common, runs, base_->training, gpu_.shared_memory);
    cluster::find_divergence(common, runs,
                             std::int64_t{span.epoch} * job().steps_per_epoch() + span.first_step, diverged_,
                             base_->training);
    trained_.record(base_->training);
  }

  std::vector<std::optional<std::int64_t>> wait() override {
    trained_.synchronize();
    settings_used_ = 0;
    std::vector<cluster::StepNumber> steps(jobs_.size());
    cuda::fetch(steps.data(), diverged_, steps.size() * sizeof(cluster::StepNumber), gpu_.stream);
    std::vector<std::optional<std::int64_t>> found(steps.size());
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps[i] != cluster::kNoStep) found[i] = steps[i];
    }
    return found;
  }

  Engine& engine_with(int run) override {
    base_->engine.take_weights(state_of(run).parameters);
    return base_->engine;
  }

 private:
  const Job& job() const { return base_->engine.job(); }
  cuda::DeviceState<float> state_of(std::size_t run) const {
    return {states_ + 2 * run * count_, states_ + (2 * run + 1) * count_, count_};
  }

  std::shared_ptr<WaveBase> base_;
  cuda::Gpu& gpu_;
  cuda::DeviceMemory memory_;
  std::size_t count_;  // of parameters
  std::size_t most_samples_;
  float* states_;  // for each run its weights, and then their momentum
  StepSettings* settings_;
  std::size_t settings_used_ = 0;
  Score* scores_;
  std::uint8_t* relays_;
  cluster::StepNumber* diverged_;
  std::vector<Job> jobs_;
  cuda::Event loaded_;
  cuda::Event trained_;
};

}  // namespace nnladder::v4
