#pragma once

#include <cstdint>

#include "common/portable.hpp"
#include "common/random.hpp"

namespace nnladder {

// A dropout layer's mask, as a function instead of a table: any thread can ask about any value, going forward
// and again going back.
class DropoutMask {
 public:
  DropoutMask() = default;  // keeps everything
  DropoutMask(double share, std::size_t layer)
      : threshold_(static_cast<std::uint32_t>(share * 0x1p32)),
        salt_(static_cast<std::uint32_t>(Random(layer).next())),
        gain_(1 / (1 - share)),
        float_gain_(static_cast<float>(gain_)) {}

  NNL_HOST_DEVICE bool drops_any() const { return threshold_ > 0; }

  // `index` counts the batch's values in PyTorch's order, and `step_key` is Job::dropout_key.
  NNL_HOST_DEVICE bool keeps(std::uint32_t step_key, std::uint32_t index) const {
    return scramble(step_key ^ salt_, index) >= threshold_;
  }

  // What a kept value is multiplied by, so that the mean stays the same.
  template <class T>
  NNL_HOST_DEVICE T gain() const {
    if constexpr (sizeof(T) == sizeof(float)) return float_gain_;
    return static_cast<T>(gain_);
  }
  template <class T>
  NNL_HOST_DEVICE T factor(std::uint32_t step_key, std::uint32_t index) const {
    return keeps(step_key, index) ? gain<T>() : T{0};
  }

 private:
  std::uint32_t threshold_ = 0;
  std::uint32_t salt_ = 0;
  double gain_ = 1;
  float float_gain_ = 1;  // most GPUs are slow even to convert a double
};

}  // namespace nnladder
