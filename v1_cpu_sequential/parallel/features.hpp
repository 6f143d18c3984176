// One sample's inputs, as Samples::feature gives them, but with SIMD.
#pragma once

#include "common/data/dataset.hpp"
#include "common/threads.hpp"
#include "v1_cpu_sequential/parallel/kernels/lanes.hpp"

namespace nnladder::v1 {

// to[i] = value(i) for i below `count`, and zero from there to the next multiple of 16.
template <class S, class Value>
void fill_lanes(S* to, int count, const Value& value) {
  constexpr int kRun = 16 * kLanes;
  for (int first = 0; first < count; first += kRun) {
    alignas(64) Real<S> run[kRun + kLanes];
    const int size = std::min(kRun, count - first);
    each_lane([&](int i) { run[size / kLanes * kLanes + i] = 0; });
#pragma omp simd
    for (int i = 0; i < size; ++i) run[i] = value(first + i);
    for (int i = 0; i < size; i += kLanes) store(to + first + i, load(run + i));
  }
}

// A run of inputs comes from no more stored values than it has inputs, and those are scaled once.
template <class S>
void expand(const Samples& samples, int sample, Range features, S* to) {
  constexpr int kRun = 16 * kLanes;
  const std::size_t offset = samples.offset_of(sample);
  for (int first = features.first; first < features.end; first += kRun, to += kRun) {
    const int count = std::min(kRun, features.end - first);
    const InputRule* rules = samples.rules + first;
    const int least = rules[0].source;
    float stored[kRun];
    for (int i = least; i <= rules[count - 1].source; ++i) stored[i - least] = samples.float_at(offset, i);
    fill_lanes(to, count, [&](int i) { return rules[i](stored[rules[i].source - least]); });
  }
}

// The choices stand outside the loops, which then vectorize.
template <class S>
void read_features(Simd simd, const Samples& samples, int sample, Range features, S* to) {
  using T = Real<S>;
  vectorized<S>(simd, [=, &samples](auto) {
    const std::size_t first = samples.offset_of(sample) + features.first;
    if (samples.rules != nullptr) {
      expand(samples, sample, features, to);
    } else if (samples.bytes != nullptr) {
      fill_lanes(to, features.size(),
                 [bytes = samples.bytes + first, scale = static_cast<T>(samples.byte_scale.scale),
                  offset = static_cast<T>(samples.byte_scale.offset)](int i) {
                   return static_cast<T>(bytes[i]) * scale + offset;
                 });
    } else if (samples.means != nullptr) {
      fill_lanes(to, features.size(),
                 [floats = samples.floats + first, means = samples.means + features.first,
                  deviations = samples.deviations + features.first](int i) {
                   return standardized(floats[i], means[i], deviations[i]);
                 });
    } else {
      fill_lanes(to, features.size(), [floats = samples.floats + first](int i) { return floats[i]; });
    }
  });
}

}  // namespace nnladder::v1
