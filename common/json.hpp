// nlohmann's JSON, with integers read exactly. By itself it would cast 1.5, -1 or 1e56 to any type that is
// asked for. Include this in its place, so that every file sees the same rule.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

namespace nnladder {

struct NotSuchAnInteger : nlohmann::json::exception {
  NotSuchAnInteger() : exception(0, "expected a whole number within its type's range") {}
};

}  // namespace nnladder

// Inside the namespace, since g++ 11 ignores the constraint on a qualified name.
namespace nlohmann {

template <class Integer>
  requires(std::is_integral_v<Integer> && !std::is_same_v<Integer, bool> && !std::is_same_v<Integer, char>)
struct adl_serializer<Integer> {
  template <class Json>
  static void to_json(Json& stored, Integer value) {
    nlohmann::to_json(stored, value);
  }

  template <class Json>
  static void from_json(const Json& stored, Integer& value) {
    const auto take = [&](auto number) {
      if (!std::in_range<Integer>(number)) throw nnladder::NotSuchAnInteger();
      value = static_cast<Integer>(number);
    };
    if (stored.is_number_unsigned()) return take(stored.template get_ref<const std::uint64_t&>());
    take(stored.template get_ref<const std::int64_t&>());  // throws unless it is an integer
  }
};

}  // namespace nlohmann
