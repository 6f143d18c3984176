#pragma once

#include <atomic>
#include <csignal>
#include <stdexcept>

namespace nnladder {

// Ends the program with the status of a process that Ctrl-C stopped.
class Interrupted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// From its creation, Ctrl-C, SIGTERM, a hang-up or a closed pipe only sets a flag. A second Ctrl-C or SIGTERM
// ends the program at once; the other two come again by themselves. Under nohup, a hang-up stays ignored.
class InterruptFlag {
 public:
  InterruptFlag() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
      struct sigaction action{};
      sigaction(number, nullptr, &action);
      if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;
      action.sa_handler = [](int) { raised_ = true; };
      action.sa_flags = SA_RESTART | (number == SIGINT || number == SIGTERM ? SA_RESETHAND : 0);
      sigaction(number, &action, nullptr);
    }
  }

  bool raised() const { return raised_; }

 private:
  static inline std::atomic<bool> raised_ = false;
};

}  // namespace nnladder
