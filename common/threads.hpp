// Threads that are good neighbours. They spin only briefly, and nobody waits for one that has no core.
#pragma once

#include <cstdint>

namespace nnladder {

// A borrowed callable. It must not throw.
struct Shares {
  const void* work;
  void (*call)(const void* work, int share);
};

void run_shares(int count, const Shares& shares);

// Calls work(0) to work(count - 1) side by side, and returns when all are done. As a rule, a share goes to
// the same thread each time, and so finds its data in that core's cache. A result may depend on the share's
// number, but not on its thread.
template <class Work>
void in_parallel(int count, const Work& work) {
  run_shares(count, {&work, [](const void* own, int share) { (*static_cast<const Work*>(own))(share); }});
}

struct Range {
  int first;
  int end;

  int size() const { return end - first; }
};

inline Range share_of(std::int64_t count, int share, int shares) {
  return {static_cast<int>(count * share / shares), static_cast<int>(count * (share + 1) / shares)};
}

}  // namespace nnladder
