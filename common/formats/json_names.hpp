// A choice is stored by name. nlohmann's own macro for enums would read an unknown name as the first one.
#pragma once

#include "common/data/schema.hpp"
#include "common/error.hpp"
#include "common/json.hpp"
#include "common/train/names.hpp"

// Inside the namespace, since g++ 11 ignores the constraint on a qualified name.
namespace nlohmann {

template <class Enum>
  requires requires(Enum value) { nnladder::names_of(value); }
struct adl_serializer<Enum> {
  static void to_json(nlohmann::json& stored, Enum value) { stored = nnladder::name_of(value); }
  static void from_json(const nlohmann::json& stored, Enum& value) {
    const std::optional<Enum> known = nnladder::parse_name<Enum>(stored.get<std::string>());
    if (!known) throw nnladder::InputError("the unknown value " + stored.dump());
    value = *known;
  }
};

}  // namespace nlohmann
