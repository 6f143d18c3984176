#pragma once

#include <cstdint>
#include <vector>

namespace nnladder {

// Numbers distinct things from 0, in the order in which they are first seen. It has open addressing, since a
// std::unordered_map, with its node for each key, would take longer than all the rest of reading a table.
class Numbering {
 public:
  // `is_number(n)` says whether this thing is the one that got n, where their hashes agree.
  template <class IsNumber>
  std::int32_t of(std::uint64_t hash, const IsNumber& is_number) {
    if (2 * size_ == slots_.size()) grow();
    const auto tag = static_cast<std::uint32_t>(hash >> 32U);
    Slot& slot = find(tag, [&](const Slot& taken) { return taken.tag == tag && is_number(taken.number); });
    if (slot.number < 0) slot = {tag, static_cast<std::int32_t>(size_++)};
    return slot.number;
  }

  std::size_t size() const { return size_; }

 private:
  struct Slot {
    std::uint32_t tag = 0;
    std::int32_t number = -1;
  };

  template <class Matches>
  Slot& find(std::uint32_t tag, const Matches& matches) {
    std::size_t at = tag & (slots_.size() - 1);
    while (slots_[at].number >= 0 && !matches(slots_[at])) at = (at + 1) & (slots_.size() - 1);
    return slots_[at];
  }

  void grow() {
    std::vector<Slot> old(2 * slots_.size());
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.number >= 0) find(slot.tag, [](const Slot& /*taken*/) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(8);
  std::size_t size_ = 0;
};

}  // namespace nnladder
