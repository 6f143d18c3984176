// An OpenMP team waits at each barrier for all its threads, and spins meanwhile. If another process has taken
// one's core, that is a whole time slice for each barrier. Here a share waits in its helper's mailbox, and
// whoever has finished their own takes those that nobody has begun.
#include "common/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "common/cores.hpp"
#include "common/stopwatch.hpp"

namespace nnladder {
namespace {

constexpr double kSpinSeconds = 100e-6;  // about what it costs to sleep and be woken

void spin_briefly() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

// Returns false if that has not come about within kSpinSeconds.
template <class Condition>
bool spin_until(const Condition& holds, bool yields) {
  constexpr int kTries = 128;  // a few microseconds
  if (holds()) return true;
  for (const Stopwatch stopwatch; stopwatch.seconds() < kSpinSeconds;) {
    for (int i = 0; i < kTries; ++i, spin_briefly()) {
      if (holds()) return true;
    }
    if (yields) std::this_thread::yield();
  }
  return false;
}

class alignas(64) Mailbox {
 public:
  void post(const Shares* shares, int share) {
    shares_ = shares;
    share_ = share;
    progress_.store(kPending, std::memory_order_relaxed);
    if (mail_.exchange(kPosted) == kAsleep) mail_.notify_one();
  }

  bool has_mail() const { return mail_ >= kPosted; }

  // Does the share, unless there is none or another thread has taken it.
  void try_work() {
    int posted = kPosted;
    if (mail_ != kPosted || !mail_.compare_exchange_strong(posted, kEmpty)) return;
    shares_->call(shares_->work, share_);
    if (progress_.exchange(kDone) == kAwaited) progress_.notify_one();
  }

  // The helper yields, since the thread that would post may be waiting for this very core. Returns false when
  // the box is closed.
  bool await_mail() {
    int empty = kEmpty;
    if (!spin_until([&] { return has_mail(); }, true) && mail_.compare_exchange_strong(empty, kAsleep))
      mail_.wait(kAsleep);
    return mail_ != kClosed;
  }

  // The caller does not yield, which beside a busy process would cost it a time slice.
  void await_result() {
    int pending = kPending;
    if (!spin_until([&] { return progress_ == kDone; }, false) &&
        progress_.compare_exchange_strong(pending, kAwaited))
      progress_.wait(kAwaited);
  }

  void close() {
    mail_ = kClosed;
    mail_.notify_one();
  }

 private:
  static constexpr int kAsleep = 0, kEmpty = 1, kPosted = 2, kClosed = 3;
  static constexpr int kPending = 0, kAwaited = 1, kDone = 2;

  std::atomic<int> mail_ = kEmpty;
  std::atomic<int> progress_ = kDone;
  const Shares* shares_ = nullptr;
  int share_ = 0;
};

class Team {
 public:
  explicit Team(int helpers) : boxes_(helpers) {
    try {
      for (int own = 0; own < helpers; ++own) threads_.emplace_back([this, own] { help(own); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others do those threads' shares
    }
  }
  ~Team() {
    for (Mailbox& box : boxes_) box.close();
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  int helpers() const { return static_cast<int>(boxes_.size()); }

  void run(int count, const Shares& shares) {
    for (int i = 0; i + 1 < count; ++i) boxes_[i].post(&shares, i + 1);
    shares.call(shares.work, 0);
    for (int i = 0; i + 1 < count; ++i) boxes_[i].try_work();
    for (int i = 0; i + 1 < count; ++i) boxes_[i].await_result();
  }

 private:
  // Looking into other boxes slows their owners, so it pays only after a long share.
  void help(int own) {
    use_all_places();
    while (boxes_[own].await_mail()) {
      const Stopwatch stopwatch;
      boxes_[own].try_work();
      if (stopwatch.seconds() < kSpinSeconds) continue;
      for (int i = own + 1; i < helpers() && !boxes_[own].has_mail(); ++i) boxes_[i].try_work();
    }
  }

  std::vector<Mailbox> boxes_;
  std::vector<std::jthread> threads_;
};

// Each calling thread has its own, which ends with it.
std::unique_ptr<Team>& own_team() {
  thread_local std::unique_ptr<Team> team;
  return team;
}

// A forked child has the team but not its threads, which it can neither use nor join.
void forget_team() { [[maybe_unused]] const Team* forgotten = own_team().release(); }

}  // namespace

void run_shares(int count, const Shares& shares) {
  if (count <= 1) return shares.call(shares.work, 0);
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, forget_team);
  std::unique_ptr<Team>& team = own_team();
  if (!team || team->helpers() + 1 < count) team = std::make_unique<Team>(count - 1);
  team->run(count, shares);
}

}  // namespace nnladder
