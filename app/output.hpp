// Results go to standard output; progress and notes to standard error.
#pragma once

#include <string>
#include <string_view>

#include "common/json.hpp"
#include "common/message.hpp"
#include "common/stopwatch.hpp"
#include "common/workflow/assessment.hpp"

namespace nnladder {

using Json = nlohmann::ordered_json;

std::string dump(const Json& value);

// These never throw, so that a closed pipe or terminal cannot come between a run and its files.
void print_line(const std::string& line);
void print_json(const Json& value);

std::string with_flags(const Message& message);  // its settings as --flags

// One line, whatever a user's file or flag put into the message.
void print_note(const Message& message);
void print_notes(const Notes& notes);

bool prints_to_a_terminal();

std::string describe_seconds(double seconds);  // "3.21 ms"

// Real-valued targets have no accuracy.
Json to_json(const Metrics& metrics, bool has_classes);
std::string describe(const Metrics& metrics, bool has_classes);

// With the error in the target's units, for real-valued ones.
Json to_json(const Assessment& result);
std::string describe(const Assessment& result);

// Shown only if standard error is a terminal, and erased at the end.
class ProgressBar {
 public:
  ProgressBar(std::string label, int total);
  ~ProgressBar() { erase(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(int done) const;
  void erase() const;  // until it is shown again

 private:
  std::string label_;
  int total_;
  bool visible_;
  Stopwatch stopwatch_;
};

}  // namespace nnladder
