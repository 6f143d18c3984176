#include "common/cuda/played_card.hpp"

#include <array>
#include <cstdlib>
#include <string>

#include "common/error.hpp"

namespace nnladder::cuda {

std::optional<PlayedCard> played_card() {
  constexpr std::array kCards{
      PlayedCard{"t4", 75, 40, 64 * 1024, 1024}, PlayedCard{"a100", 80, 108, 163 * 1024, 2048},
      PlayedCard{"rtx3060", 86, 28, 99 * 1024, 1536}, PlayedCard{"rtx5070", 120, 48, 99 * 1024, 1536}};
  const char* wanted = std::getenv("NNLADDER_AS_CARD");
  if (wanted == nullptr || *wanted == '\0') return std::nullopt;
  std::string names;
  for (const PlayedCard& card : kCards) {
    if (card.name == wanted) return card;
    names += (names.empty() ? "" : ", ") + std::string(card.name);
  }
  throw InputError("NNLADDER_AS_CARD is '" + std::string(wanted) + "'; it takes " + names);
}

}  // namespace nnladder::cuda
