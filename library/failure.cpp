#include "common/error.hpp"
#include "common/text.hpp"
#include "nnladder/nnladder.hpp"

namespace nnladder {

Failure kind_of(const std::exception& failure) {
  if (dynamic_cast<const InputError*>(&failure) != nullptr) return Failure::kBadInput;
  return dynamic_cast<const Divergence*>(&failure) != nullptr ? Failure::kDivergence : Failure::kOther;
}

std::string for_display(const std::string& text) { return printable(text); }

}  // namespace nnladder
