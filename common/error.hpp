#pragma once

#include <stdexcept>
#include <utility>

#include "common/message.hpp"

namespace nnladder {

// A failure while running: exit status 1, like any other exception.
class Error : public std::runtime_error {
 public:
  explicit Error(Message message) : std::runtime_error(message.text()), message_(std::move(message)) {}
  const Message& message() const { return message_; }

 private:
  Message message_;
};

// A bad setting, model or file: exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// The loss stopped being a finite number.
class Divergence : public Error {
 public:
  using Error::Error;
};

}  // namespace nnladder
