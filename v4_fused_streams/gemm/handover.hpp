// Which kernel a GEMM gets depends on its shape and on the card, and some kernels do part of the next op's
// work. While a step is enqueued, their launchers say so here.
#pragma once

#include <algorithm>

namespace nnladder::v4 {

// A weight gradient is bound by arithmetic, and the pointwise kernel that runs next by memory. On different
// streams they would still run one after the other, since each fills every SM. But a few SMs draw
// more than their share of the bandwidth. So the weight gradient leaves some free, and the other takes just
// those.
struct Beside {
  double bytes = 0;  // that the other kernel will move
  int sms = 0;       // that are left for it; 0 if it has to wait for the whole card

  // For a weight gradient that takes `cycles` on one SM and moves `own_bytes`, and of which `most` splits of
  // `owners` blocks fill the card. Returns the number of splits with which both kernels end soonest.
  int share_out(double cycles, double own_bytes, int owners, int most, int sm_count) {
    // Bytes a cycle, on an H100: of each of a few SMs beside a weight gradient, and of each when all draw on
    // the memory.
    constexpr double kAlone = 20;
    constexpr double kTogether = 11.5;
    const double for_memory = (bytes + own_bytes) / (kTogether * sm_count);
    double least = cycles / (most * owners) + bytes / (kTogether * sm_count);
    int best = most;
    for (int splits = 1; splits <= most && splits * owners < sm_count && bytes > 0; ++splits) {
      const int left = sm_count - splits * owners;
      const double both = std::max({cycles / (splits * owners), bytes / (kAlone * left), for_memory});
      if (both >= least) continue;
      least = both;
      best = splits;
      sms = left;
    }
    return best;
  }
};

struct Handover {
  bool is_wanted;
  bool has_winners = false;  // see Winners
  int sum_parts = 0;         // see NormSums
  Beside beside{};
};

}  // namespace nnladder::v4
