#pragma once

#include <csignal>
#include <stdexcept>

namespace nnladder {

// Ends the program with the status of a process that Ctrl-C stopped.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// From its creation, the first Ctrl-C or SIGTERM only sets a flag. A second ends the program at once.
class InterruptFlag {
 public:
  InterruptFlag() {
    struct sigaction action{};
    action.sa_handler = [](int) { raised_ = 1; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
  }

  bool raised() const { return raised_ != 0; }

 private:
  static inline volatile std::sig_atomic_t raised_ = 0;
};

}  // namespace nnladder
