// What the preprocessor needs to know of a set of pictures.
#pragma once

#include "common/data/moments.hpp"

namespace nnladder {

struct PixelFacts {
  PixelRange range{INFINITY, -INFINITY};
  double edge_sum = 0;  // of 28x28 pictures
  double mean = 0;      // of bytes, as fractions of 255
  double deviation = 0;
  std::vector<Moments> channels{};  // of real numbers
};

// They do not depend on the number of threads.
PixelFacts pixel_facts(const Dataset& data);

}  // namespace nnladder
