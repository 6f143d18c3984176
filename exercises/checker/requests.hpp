// Puts the accesses of a block's threads together as its warps' requests, and counts what each costs.
// The emulator runs lanes one after another, so a request is the nth time that each lane reaches a site.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <vector>

#include "exercises/checker/counts.hpp"

namespace checker {

inline constexpr int kWarp = 32;

class Requests {
 public:
  void add(std::uintptr_t site, int thread, std::uintptr_t address) {
    lanes_[{site, thread / kWarp}][thread % kWarp].push_back(address);
  }

  void move_into(Counts& counts) {
    for (const auto& [key, lanes] : lanes_) {
      Site& site = counts.sites[key.first];
      for (std::size_t nth = 0;; ++nth) {
        std::vector<std::uintptr_t> words;
        for (const auto& addresses : lanes) {
          for (int byte = 0; nth < addresses.size() && byte < site.bytes; byte += 4)
            words.push_back((addresses[nth] + byte) / 4);
        }
        if (words.empty()) break;
        count(site, words);
      }
    }
    lanes_.clear();
  }

 private:
  static constexpr int kBanks = 32;
  static constexpr int kSectorWords = 8;

  static void keep_distinct(std::vector<std::uintptr_t>& values) {
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
  }

  static void count(Site& site, std::vector<std::uintptr_t>& words) {
    const int words_per_pass = site.is_global() ? kSectorWords : kBanks;
    site.requests += 1;
    site.values += words.size();
    site.fewest_passes += std::ceil(static_cast<double>(words.size()) / words_per_pass);
    if (!site.is_global()) {
      keep_distinct(words);  // lanes that want the same word get it together
      std::array<int, kBanks> in_bank{};
      for (const std::uintptr_t word : words) ++in_bank[word % kBanks];
      site.passes += std::ranges::max(in_bank);
    } else {
      for (std::uintptr_t& word : words) word /= kSectorWords;
      keep_distinct(words);
      site.passes += words.size();
    }
  }

  // By site and warp: the addresses that each lane has used there.
  std::map<std::pair<std::uintptr_t, int>, std::array<std::vector<std::uintptr_t>, kWarp>> lanes_;
};

}  // namespace checker
