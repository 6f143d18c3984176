// Adds flags to one command, under headings. Values are parsed here and not by CLI11, which reads 010 as
// eight and lets NaN through a range.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "app/output.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/train/names.hpp"

namespace nnladder {

// A kind of value: its name in the help, and how it is read. `parse` throws InputError.
template <class T>
struct ValueKind {
  std::string name;
  std::function<T(const std::string&)> parse;
};

inline ValueKind<std::string> text(const char* name) {
  return {name, [](const std::string& given) {
            return given.empty() ? throw InputError("the value is empty") : given;
          }};
}

template <class Number>
ValueKind<Number> whole(Number low, Number high) {
  return {"N", [=](const std::string& given) {
            const auto number = parse_number<Number>(given);
            if (number && *number >= low && *number <= high) return *number;
            throw InputError(fmt::format("'{}' is not a whole number from {} to {}", given, low, high));
          }};
}

inline ValueKind<double> real(double below = INFINITY, double least = 0) {
  return {"X", [=](const std::string& given) {
            const auto number = parse_number<double>(given);
            if (number && *number >= least && *number < below) return *number;
            throw InputError(fmt::format("'{}' is not a number{}{}", given,
                                         std::isfinite(least) ? fmt::format(" of at least {}", least) : "",
                                         std::isfinite(below) ? fmt::format(" and below {}", below) : ""));
          }};
}

inline ValueKind<bool> yes_or_no() {
  return {"yes|no", [](const std::string& given) {
            if (lowercase(given) == "yes" || lowercase(given) == "no") return lowercase(given) == "yes";
            throw InputError(fmt::format("'{}' is not yes or no", given));
          }};
}

// Among the enumerators from `first` on.
template <class Enum>
ValueKind<Enum> choice(Enum first = {}) {
  static constexpr auto kNames = names_of(Enum{});
  const std::span names = std::span(kNames).subspan(static_cast<std::size_t>(first));
  return {fmt::format("{}", fmt::join(names, "|")), [=](const std::string& given) {
            const std::optional<Enum> chosen = parse_name<Enum>(lowercase(given));
            if (chosen && *chosen >= first) return *chosen;
            throw InputError(fmt::format("'{}' is not one of {}", given, fmt::join(names, ", ")));
          }};
}

template <class T>
ValueKind<std::vector<T>> list_of(const ValueKind<T>& kind, const char* name = nullptr) {
  return {name != nullptr ? name : kind.name + ",...", [=](const std::string& given) {
            std::vector<T> values;
            for (const std::string& part : split(given, ',')) values.push_back(kind.parse(part));
            return values;
          }};
}

inline ValueKind<std::array<double, 2>> two_below(double below) {
  return {"A,B", [=](const std::string& given) {
            const std::vector<double> values = list_of(real(below)).parse(given);
            if (values.size() != 2) throw InputError("takes two numbers, such as 0.9,0.999");
            return std::array{values[0], values[1]};
          }};
}

class Flags {
 public:
  explicit Flags(CLI::App* command) : command_(command) {}

  void heading(const char* title) { heading_ = title; }

  // Given again, the last value counts, and a note says so.
  template <class Target, class T>
  void one(const std::string& flag, Target& target, const ValueKind<T>& kind, const char* help) {
    add(flag, kind.name, help, [=, &target](const Given& all) {
      for (const std::string& given : all) {
        target = kind.parse(given);
        if (given != all.back())
          print_note(fmt::format("{} is given more than once: using {}, not {}", flag, all.back(), given));
      }
    });
  }

  // Each time that it is given adds a value.
  template <class T>
  void repeated(const std::string& flag, std::vector<T>& target, const ValueKind<T>& kind, const char* help) {
    add(flag, kind.name, help, [=, &target](const Given& all) {
      for (const std::string& given : all) target.push_back(kind.parse(given));
    });
  }

  // Any number of values, joined by commas or given one by one.
  template <class T>
  void swept(const std::string& flag, std::vector<T>& list, const ValueKind<T>& kind, const char* help) {
    add(flag, list_of(kind).name, help, [=, &list](const Given& all) {
      for (const std::string& given : all)
        std::ranges::copy(list_of(kind).parse(given), std::back_inserter(list));
    });
  }

  void arguments(const char* name, std::vector<std::string>& target, const char* help) {
    command_->add_option(name, target, help);
  }

  void toggle(const std::string& flag, bool& target, const char* help) {
    command_->add_flag(flag, target, help)->group(heading_);
  }

  void turn(const std::string& flag, bool on, std::optional<bool>& target, const char* help) {
    command_->add_flag_callback(flag, [on, &target] { target = on; }, help)->group(heading_);
  }

 private:
  using Given = std::vector<std::string>;

  void add(const std::string& flag, const std::string& kind, const char* help,
           const std::function<void(const Given&)>& take) {
    const auto callback = [=](const Given& all) {
      try {
        take(all);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: ", flag) + error.message());
      }
      return true;
    };
    command_->add_option(flag, CLI::callback_t(callback), help)
        ->type_name(kind)
        ->group(heading_)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  CLI::App* command_;
  std::string heading_ = "Options";
};

}  // namespace nnladder
