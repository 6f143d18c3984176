// Times each launch and copy between two CUDA events.
#include <algorithm>
#include <map>
#include <utility>

#include "common/cuda/probes.hpp"
#include "common/cuda/watch.hpp"

namespace nnladder::cuda {
namespace {

// Makes `watching` this thread's watcher for as long as it lives.
class Watch {
 public:
  explicit Watch(const Watcher* watching) : before_(std::exchange(watcher(), watching)) {}
  ~Watch() { watcher() = before_; }
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

 private:
  const Watcher* before_;
};

class EventProfiler final : public Profiler {
 public:
  EventProfiler(const Device& device, Precision precision)
      : device_(device),
        precision_(precision),
        launch_seconds_(launch_seconds(stream_)),
        empty_seconds_(seconds_on_gpu(stream_, [&] { launch_empty(stream_); })) {}

  Peaks peaks() const override {
    return {peak_flops(device_, precision_, stream_), peak_bytes(stream_), launch_seconds_, device_.sm_count};
  }

  std::vector<Activity> record(Timing timing, const std::function<void()>& run) override {
    std::vector<Activity> activities;
    std::map<cudaStream_t, int> tracks;  // numbered in the order of their first use
    const Watcher note = [&](const Activity& activity, cudaStream_t stream,
                             const std::function<void()>& submit) {
      const Watch not_the_stall(nullptr);
      if (activities.size() == brackets_.size()) brackets_.emplace_back();
      const Bracket& bracket = brackets_[activities.size()];
      if (timing == Timing::kAlone) stall(stream);
      bracket.start.record(stream);
      submit();
      bracket.end.record(stream);
      if (timing == Timing::kAlone) bracket.end.synchronize();
      activities.push_back(activity);
      activities.back().stream = tracks.try_emplace(stream, static_cast<int>(tracks.size())).first->second;
    };
    const Event origin(Event::kTimed);
    origin.record(stream_);
    origin.synchronize();
    const Watch watch(&note);
    run();

    for (std::size_t i = 0; i < activities.size(); ++i) {
      Activity& activity = activities[i];
      activity.start = brackets_[i].start.seconds_since(origin);
      activity.seconds = brackets_[i].end.seconds_since(brackets_[i].start);
      // The events take longer than a small kernel. Without them, an empty one costs launch_seconds_.
      constexpr double kResolution = 32e-9;
      if (timing == Timing::kAlone) {
        activity.seconds = std::max(activity.seconds - empty_seconds_, kResolution) + launch_seconds_;
      }
    }
    return activities;
  }

 private:
  struct Bracket {
    Event start{Event::kTimed};
    Event end{Event::kTimed};
  };

  Device device_;
  Precision precision_;
  Stream stream_;
  double launch_seconds_;
  double empty_seconds_;           // an empty kernel between two events
  std::vector<Bracket> brackets_;  // kept, because creating events would stretch a timeline
};

}  // namespace

std::unique_ptr<Profiler> make_profiler(const Device& device, Precision precision) {
  return std::make_unique<EventProfiler>(device, precision);
}

}  // namespace nnladder::cuda
