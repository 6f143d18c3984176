// NNLADDER_AS_CARD: a card plays an older or smaller one, so that the other's paths can be tested.
#pragma once

#include <optional>
#include <string_view>

namespace nnladder::cuda {

struct PlayedCard {
  std::string_view name;
  int architecture;
  int sm_count;
  int shared_bytes;  // a block
  int threads_per_sm;
};

// Empty if the variable is not set. Throws InputError if it names no card.
std::optional<PlayedCard> played_card();

}  // namespace nnladder::cuda
