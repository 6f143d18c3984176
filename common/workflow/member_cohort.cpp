// Members in a stage's cohort: from a Member to its run there, and back.
#include "common/error.hpp"
#include "common/workflow/member.hpp"
#include "common/workflow/verdict.hpp"

namespace nnladder {
namespace {

using Outcome = Cohort::Outcome;

// One member, with the epochs that it has on the card but does not show yet.
class Enrolled {
 public:
  explicit Enrolled(Member& member)
      : member_(member),
        samples_(member.split != nullptr ? static_cast<int>(member.split->kept.size())
                                         : member.job.data->count),
        batch_(std::min(member.job.recipe.batch, samples_)),
        steps_(ceil_div(samples_, batch_)),
        epochs_(member.epochs) {}

  Member& member() const { return member_; }

  Cohort::Run run(const MemberControl& control) const {
    Cohort::Run run{member_.job, member_.split, [this] { return start_of(member_, 1); }};
    run.position.epoch = static_cast<int>(epochs_.size());
    if (!epochs_.empty() && epochs_.back().steps < steps_)
      run.position = {run.position.epoch - 1, epochs_.back().steps, epochs_.back().total};
    if (const std::optional<BestEpoch>& best = member_.best) {
      run.position.best_epoch = best->epoch;
      run.position.best_loss = best->loss;
      run.best = best->parameters;
    }
    if (member_.is_closed) run.position.outcome = Outcome::kFinished;
    run.keeps_best = member_.keeps_best;
    run.patience = control.patience.value_or(0);
    return run;
  }

  // After each launch, of which this member's share was that many seconds.
  void follow(const Cohort::Position& now, std::span<const Cohort::EndedEpoch> ended, double seconds) {
    const std::size_t first = now.epoch - ended.size();
    epochs_.resize(now.epoch + static_cast<int>(now.step > 0));
    double steps_run = 1.0 * std::ssize(ended) * steps_ + now.step;
    if (first < epochs_.size()) steps_run -= epochs_[first].steps;
    for (std::size_t e = first; e < epochs_.size() && steps_run > 0; ++e) {
      EpochResult& epoch = epochs_[e];
      const bool is_whole = e - first < ended.size();
      const int steps = is_whole ? steps_ : now.step;
      epoch = {is_whole ? ended[e - first].total : now.total, std::min(samples_, steps * batch_),
               epoch.seconds + seconds * (steps - epoch.steps) / steps_run, steps};
      if (is_whole && (member_.keeps_best || std::cmp_equal(e + 1, member_.job.recipe.epochs)))
        epoch.validation = ended[e - first].held_out;
    }
    member_.done = (now.epoch + 1.0 * now.step / steps_) / member_.job.recipe.epochs;
  }

  void show(Cohort& cohort, int run, bool with_state, bool with_weights) {
    const Cohort::Position& now = cohort.position(run);
    member_.epochs = epochs_;
    member_.device = cohort.device();
    member_.state = with_state ? cohort.state(run) : State();
    if (now.best_epoch >= 0 && !(member_.best && member_.best->epoch == now.best_epoch))
      member_.best = {now.best_epoch, now.best_loss,
                      with_weights ? cohort.best_parameters(run) : std::vector<double>()};
  }

  void diverge(const Cohort::Position& at) {
    const Job& job = member_.job;
    member_ = {.job = job,
               .stage = member_.stage,
               .split = member_.split,
               .keeps_best = member_.keeps_best,
               .done = 1,
               .divergence =
                   divergence_at(job.precision, at.epoch,
                                 at.outcome == Outcome::kDiverged ? std::optional(at.step) : std::nullopt)};
  }

 private:
  Member& member_;
  int samples_;
  int batch_;
  int steps_;  // of an epoch
  History epochs_;
};

class CohortDriver {
 public:
  CohortDriver(const Plan& plan, std::span<Member* const> members, const MemberControl& control,
               std::vector<Member*>& left)
      : plan_(plan), control_(control), left_(left) {
    enrolled_.reserve(members.size());
    std::vector<Cohort::Run> runs;
    runs.reserve(members.size());
    for (Member* member : members) runs.push_back(enrolled_.emplace_back(*member).run(control));
    cohort_ = members.front()->stage->make_cohort(runs);
    for (int run = 0; run < cohort_->size(); ++run) running_.push_back(run);
  }

  int size() const { return cohort_->size(); }

  int train() {
    int at_once = 1;
    for (bool is_stopped = false; !running_.empty() && !is_stopped;) {
      const Stopwatch stopwatch;
      const int runs = std::max(1, cohort_->train(control_.most_at_once));
      at_once = std::max(at_once, runs);
      const double seconds = stopwatch.seconds() / runs;
      for (const int run : running_)
        enrolled_[run].follow(cohort_->position(run), cohort_->ended_epochs(run), seconds);
      is_stopped = control_.stop();
      take_leave(is_stopped);
      if (control_.shows_states && !is_stopped && pacer_.is_due()) {
        pacer_.write([this] {
          for (const int run : running_) enrolled_[run].show(*cohort_, run, true, true);
        });
      }
      control_.changed();
    }
    return at_once;
  }

 private:
  // Of those that have ended, or of all.
  void take_leave(bool of_all) {
    std::vector<int> scored;
    std::erase_if(running_, [&](int run) {
      const Cohort::Position& now = cohort_->position(run);
      if (now.outcome == Outcome::kRunning && !of_all) return false;
      Enrolled& one = enrolled_[run];
      Member& member = one.member();
      if (now.outcome >= Outcome::kDiverged) {
        member.job.precision == Precision::kFp16 ? left_.push_back(&member) : one.diverge(now);
        return true;
      }
      const bool is_finished = now.outcome == Outcome::kFinished;
      one.show(*cohort_, run, (control_.keeps_states && !member.is_closed) || !is_finished,
               control_.keeps_weights);
      if (control_.keeps_logits && member.best) scored.push_back(run);
      if (!is_finished) return true;
      member.done = 1;
      member.is_finished = !member.keeps_best || !may_be_worse(member.job, now.best_loss, plan_.is_warm);
      member.is_closed = member.is_closed || (!member.is_finished && member.state.parameters.empty());
      if (!member.is_finished) left_.push_back(&member);
      return true;
    });
    std::vector<std::vector<double>> logits = cohort_->held_logits(scored);
    for (std::size_t i = 0; i < scored.size(); ++i)
      enrolled_[scored[i]].member().held_logits = std::move(logits[i]);
  }

  const Plan& plan_;
  const MemberControl& control_;
  std::vector<Member*>& left_;
  std::vector<Enrolled> enrolled_;
  std::unique_ptr<Cohort> cohort_;
  std::vector<int> running_;
  WritePacer pacer_;
};

}  // namespace

int train_in_cohorts(const Plan& plan, std::vector<Member*>& members, const MemberControl& control) {
  std::vector<Member*> taken;
  std::erase_if(members, [&](Member* member) {
    const bool fits = member->stage->make_cohort && member->job.recipe.epochs > 0 &&
                      (taken.empty() || member->job.precision == taken.front()->job.precision);
    if (fits) taken.push_back(member);
    return fits;
  });
  int at_once = 0;
  for (std::span<Member* const> next = taken; !next.empty() && (at_once == 0 || !control.stop());) {
    CohortDriver driver(plan, next, control, members);
    at_once = std::max(at_once, driver.train());
    next = next.subspan(driver.size());
  }
  return at_once;
}

}  // namespace nnladder
