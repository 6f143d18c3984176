#include "common/workflow/member.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <numeric>

#include "common/cores.hpp"
#include "common/error.hpp"
#include "common/train/whitening.hpp"
#include "common/workflow/single_run.hpp"
#include "common/workflow/verdict.hpp"

namespace nnladder {
namespace {

// Each thread takes the next member, and trains a copy of it in an engine of its own.
class MemberThreads {
 public:
  MemberThreads(const Plan& plan, std::span<Member* const> members, const MemberControl& control)
      : plan_(plan), members_(members), control_(control) {}

  // A small network gains more from a core of its own than from sharing several. A GPU takes one at a time.
  int run() {
    const int threads = plan_.job.threads > 0 ? plan_.job.threads : allowed_threads();
    const int at_once = plan_.stage->is_on_cpu()
                            ? std::min({threads, static_cast<int>(members_.size()), control_.most_at_once})
                            : 1;
    working_ = at_once;
    std::vector<std::future<void>> workers;
    workers.reserve(at_once);
    try {
      for (int i = 0; i < at_once; ++i)
        workers.push_back(in_background([&, this] { work(threads / at_once); }));
      watch();
    } catch (...) {
      is_stopped_ = true;  // the futures then wait for their threads
      throw;
    }
    for (std::future<void>& worker : workers) worker.get();
    return at_once;
  }

 private:
  void watch() {
    constexpr std::chrono::milliseconds kBetweenLooks{50};
    std::unique_lock lock(mutex_);
    for (bool is_over = false; !is_over;) {
      news_.wait_for(lock, kBetweenLooks, [this] { return has_news_ || working_ == 0; });
      has_news_ = false;
      is_over = working_ == 0;
      for (const Message& note : std::exchange(notes_, {})) {
        if (control_.note) control_.note(note);
      }
      control_.changed();
      if (!is_over && control_.stop()) is_stopped_ = true;
    }
  }

  // Makes a change that the calling thread sees whole.
  template <class Change>
  void show(bool is_news, const Change& change) {
    const std::scoped_lock lock(mutex_);
    change();
    has_news_ = has_news_ || is_news;
    if (is_news) news_.notify_one();
  }

  void work(int threads) {
    limit_threads(threads);
    try {
      // The first member always begins, so that there is something to keep.
      for (std::size_t i = next_++; i < members_.size() && (i == 0 || !is_stopped_); i = next_++)
        train(*members_[i], plan_.job.threads > 0 ? threads : 0);
    } catch (...) {
      is_stopped_ = true;
      show(true, [this] { --working_; });
      throw;
    }
    show(true, [this] { --working_; });
  }

  void train(Member& shown, int threads) {
    Member own = shown;
    own.job.threads = threads;
    try {
      train_copy(own, shown);
    } catch (const Divergence& divergence) {
      own = {.job = own.job,
             .stage = own.stage,
             .split = own.split,
             .keeps_best = own.keeps_best,
             .done = 1,
             .divergence = divergence.message()};
    }
    show(true, [&] { shown = std::move(own); });
  }

  void train_copy(Member& own, Member& shown) {
    const Dataset kept = own.split != nullptr ? view_of(*own.job.data, own.split->kept) : Dataset();
    Dataset held = own.split != nullptr ? weighted_view(*own.job.data, own.split->held, own.job)
                                        : weighted_validation(own.job);
    Job job = own.job;
    if (!own.keeps_best)
      held.weights = own.job.validation->weights;  // a sweep ranks without the classes' weights
    if (own.split != nullptr) job.data = &kept;
    job.validation = &held;
    WideningEngine engine(*own.stage, plan_.may_widen_to, job,
                          [this](const Message& note) { show(false, [&] { notes_.push_back(note); }); });
    const bool is_resumed = !own.epochs.empty();
    const State start = start_of(own, job.threads);
    engine.load(start);

    Callbacks callbacks{.stop = [this] { return is_stopped_.load(); }};
    callbacks.progress = [&](const Progress& progress) {
      own.done = (progress.epoch + 1.0 * progress.steps_done / job.steps_per_epoch()) / job.recipe.epochs;
      show(false, [&] { shown.done = own.done; });
    };
    callbacks.end_epoch = [&](int epoch, const EpochResult& /*result*/) {
      if (!own.keeps_best && epoch + 1 < job.recipe.epochs) return;
      own.epochs[epoch].validation = keep_if_best(engine, held, epoch, own.best);
      if (!control_.shows_states) return;
      require_finite(engine);
      own.state = engine.state();
      show(true, [&] { shown = own; });
    };
    callbacks.is_enough = [&](int epoch) {
      return own.is_closed || has_lost_patience(control_.patience, own.best, epoch);
    };
    own.is_finished = train_epochs(engine, own.epochs, callbacks) == Ending::kFinished;

    if (own.is_finished) own.done = 1;
    own.state =
        own.is_finished && own.best && (own.is_closed || !control_.keeps_states) ? State() : engine.state();
    own.stage = &engine.stage();
    own.job.precision = engine.job().precision;
    own.device = engine.device();
    if (own.best) engine.load({own.best->parameters, {}, {}});
    if (own.is_finished && own.keeps_best)
      require_no_worse(engine, {start, is_resumed, plan_.is_warm}, own.epochs);
    if (own.is_finished || own.best) own.held_logits = logits_of(engine.predictor(), held);
  }

  const Plan& plan_;
  std::span<Member* const> members_;
  const MemberControl& control_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<bool> is_stopped_ = false;
  std::mutex mutex_;  // for the members, and for what follows
  std::condition_variable news_;
  bool has_news_ = false;
  int working_ = 0;
  Notes notes_;
};

}  // namespace

int train_members(const Plan& plan, std::span<Member> members, const MemberControl& control) {
  std::vector<Member*> left(members.size());
  std::ranges::transform(members, left.begin(), [](Member& member) { return &member; });
  const int at_once = train_in_cohorts(plan, left, control);
  return at_once > 0 && (left.empty() || control.stop())
             ? at_once
             : std::max(at_once, MemberThreads(plan, left, control).run());
}

State start_of(const Member& member, int threads) {
  if (member.parameters().empty()) return initial_state(member.job, member.job.recipe.seed, threads);
  return member.state.parameters.empty() ? State{member.parameters(), {}, {}} : member.state;
}

Dataset weighted_view(const Dataset& data, std::span<const int> samples, const Job& job) {
  Dataset view = view_of(data, samples);
  const std::vector<double> of_class = job.recipe.class_weights.of(*job.data);
  if (of_class.empty()) return view;
  view.weights.resize(view.count, 1);
  for (int i = 0; i < view.count; ++i) view.weights[i] *= of_class[view.labels[i]];
  if (std::ranges::max(view.weights) == 0) view.weights.clear();
  return view;
}

Dataset weighted_validation(const Job& job) {
  std::vector<int> all(job.validation->count);
  std::iota(all.begin(), all.end(), 0);
  return weighted_view(*job.validation, all, job);
}

}  // namespace nnladder
