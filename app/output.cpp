#include "app/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "common/text.hpp"

namespace nnladder {

std::string dump(const Json& value) {
  return value.dump(-1, ' ', prints_to_a_terminal(), Json::error_handler_t::replace);
}

void print_line(const std::string& line) {
  static_cast<void>(std::puts(line.c_str()));
  static_cast<void>(std::fflush(stdout));
}

void print_json(const Json& value) { print_line(dump(value)); }

std::string with_flags(const Message& message) {
  return message.spelled([](const std::string& name) {
    std::string flag = "--" + (name == "learning_rate" ? "lr" : name);
    std::ranges::replace(flag, '_', '-');
    return flag;
  });
}

void print_note(const Message& message) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(
      std::fputs(fmt::format("nnladder: {}\n", printable(with_flags(message))).c_str(), stderr));
}

void print_notes(const Notes& notes) { std::ranges::for_each(notes, print_note); }

bool prints_to_a_terminal() {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) != 0;
  return kIsTerminal;
}

std::string describe_seconds(double seconds) {
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.3g} µs", seconds * 1e6);
}

Json to_json(const Metrics& metrics, bool has_classes) {
  return {{"loss", metrics.loss}, {"accuracy", has_classes ? Json(metrics.accuracy) : Json()}};
}

std::string describe(const Metrics& metrics, bool has_classes) {
  return fmt::format("loss {:.4f}", metrics.loss) +
         (has_classes ? fmt::format("  accuracy {:.2f}%", 100 * metrics.accuracy) : "");
}

Json to_json(const Assessment& result) {
  Json json = to_json(result.metrics, !result.classes.empty());
  if (result.classes.empty()) json["rmse"] = result.rmse;
  return json;
}

std::string describe(const Assessment& result) {
  return describe(result.metrics, !result.classes.empty()) +
         (result.classes.empty() ? fmt::format("  RMSE {:.6g} in the target's units", result.rmse) : "");
}

ProgressBar::ProgressBar(std::string label, int total)
    : label_(std::move(label)), total_(total), visible_(isatty(STDERR_FILENO) != 0) {
  show(0);
}

void ProgressBar::erase() const {
  if (visible_) static_cast<void>(std::fputs("\r\033[K", stderr));
}

void ProgressBar::show(int done) const {
  if (!visible_) return;
  constexpr std::size_t kWidth = 30;
  const std::size_t filled = kWidth * done / total_;
  const std::string left =
      done > 0 ? fmt::format("  {:.0f} s left", stopwatch_.seconds() * (total_ - done) / done) : "";
  const std::string line = fmt::format("\r{}  [{}{}] {}/{}{}\033[K", label_, std::string(filled, '#'),
                                       std::string(kWidth - filled, '-'), done, total_, left);
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

}  // namespace nnladder
