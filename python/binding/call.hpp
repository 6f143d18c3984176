// Each call into the library runs on a thread of its own, while Python's thread waits without the GIL.
//
// That leaves the caller's thread free to notice Ctrl-C, and leaves its current CUDA device alone, which
// PyTorch reads.
#pragma once

#include <cxxabi.h>
#include <omp.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "python/binding/text.hpp"

namespace nnladder::python {

namespace nb = nanobind;

class Call {
 public:
  explicit Call(nb::handle listener = {}) : listener_(listener) {}

  // From any thread: has Python's thread call the listener's method.
  template <class... Arguments>
  void tell(const char* method, const Arguments&... arguments) {
    const std::scoped_lock lock(mutex_);
    news_.emplace_back([=, this] { listener_.attr(method)(nb::cast(arguments, nb::rv_policy::copy)...); });
  }
  std::function<void(const std::string&)> note() {
    return [this](const std::string& text) { tell("note", in_pythons_terms(text)); };
  }
  std::function<bool()> stop() {
    return [this] { return is_abandoned_.load(); };
  }

  // An exception from a signal handler or from the listener is raised once the work has stopped.
  template <class Work>
  auto run(Work work) {
    // threadpoolctl sets its limit for the calling thread alone.
    auto result = std::async(std::launch::async, [limit = omp_get_max_threads(), &work] {
      omp_set_num_threads(limit);
      return work();
    });
    for (bool is_ready = false; !is_ready;) {
      without_gil([&] { is_ready = result.wait_for(kBetweenChecks) == std::future_status::ready; });
      try {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        for (const std::function<void()>& deliver : take_news()) deliver();
      } catch (const std::exception&) {
        is_abandoned_ = true;
        without_gil([&] { result.wait(); });
        throw;
      }
    }
    return result.get();
  }

 private:
  static constexpr std::chrono::milliseconds kBetweenChecks{50};

  // At exit, Python ends a daemon thread that asks for the GIL by unwinding it, which would abort the process
  // in nanobind's handlers. Such a thread sleeps here instead.
  template <class Wait>
  static void without_gil(const Wait& wait) {
    PyThreadState* const state = PyEval_SaveThread();
    wait();
    try {
      PyEval_RestoreThread(state);
    } catch (const abi::__forced_unwind&) {
      while (true) pause();
    }
  }

  std::vector<std::function<void()>> take_news() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(news_, {});
  }

  nb::handle listener_;
  std::mutex mutex_;
  std::vector<std::function<void()>> news_;
  std::atomic<bool> is_abandoned_ = false;
};

}  // namespace nnladder::python
