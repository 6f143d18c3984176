// A dense layer's or a convolution's three GEMMs for a whole batch, in FP64 and in PyTorch's layouts. The
// loops of v1.sequential would take minutes on the largest cases.
#pragma once

#include <vector>

#include "common/model/model.hpp"

namespace nnladder::test {

using Values = std::vector<double>;

class ReferenceGemms {
 public:
  ReferenceGemms(const Layer& layer, int rows);

  Values forward(const double* weights, const Values& x) const;  // without the biases
  Values input_gradient(const double* weights, const Values& dy) const;
  Values weight_gradient(const Values& x, const Values& dy) const;

 private:
  template <class Visit>
  void for_each_piece(const Visit& visit) const;

  const Layer& layer_;
  int rows_;
  int pixels_;
  std::vector<int> sources_;  // the input under each tap at each pixel, or -1
};

}  // namespace nnladder::test
