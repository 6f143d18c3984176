#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/model/state.hpp"
#include "common/train/job.hpp"
#include "common/train/profiler.hpp"
#include "common/train/scoring.hpp"

namespace nnladder {

// What a stage implements. It allocates in its constructor and never while training. It serves one thread at
// a time, and shares nothing with other engines that it changes.
class Engine {
 public:
  using Maker = std::function<std::unique_ptr<Engine>(const Job&)>;

  explicit Engine(Job job) : job_(std::move(job)) {}
  virtual ~Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const Job& job() const { return job_; }
  virtual std::string device() const = 0;

  virtual void load(const State& state) = 0;
  virtual State state() const = 0;

  // Runs the steps and returns when they are done. scores[i] is the sum over step i's samples. How an
  // epoch is cut into spans does not change the result.
  virtual void train(const Span& span, std::span<Score> scores) = 0;

  // The forward pass on this engine's weights, whatever they are at the time. The first call may allocate.
  virtual Predictor& predictor() = 0;

  // Of those weights, by the job's loss, on the first `count` samples.
  virtual Metrics metrics_on(const Dataset& data, int count) {
    return evaluate(predictor(), data.samples(), count, job_.recipe.loss);
  }

  // Spans run fastest when they start and end on multiples of this many steps.
  virtual int preferred_steps() const { return 1; }

  // Takes on a recipe with another seed, rate, momentum or weight decay, if that needs no new engine.
  virtual bool retune(const Recipe& /*recipe*/) { return false; }

  // Null on the CPU.
  virtual std::unique_ptr<Profiler> profiler() const { return nullptr; }

 protected:
  void set_recipe(const Recipe& recipe) { job_.recipe = recipe; }
  void set_precision(Precision precision) { job_.precision = precision; }

 private:
  Job job_;
};

}  // namespace nnladder
