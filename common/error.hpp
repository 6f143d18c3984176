#pragma once

#include <stdexcept>

namespace nnladder {

// A bad flag, model or file: exit status 2. Any other exception is a failure while running: status 1.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The loss stopped being a finite number.
class Divergence : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace nnladder
