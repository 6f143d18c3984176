#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

namespace nnladder {

// What cannot run, grouped so that each reason is printed once.
class Reasons {
 public:
  void add(const std::string& reason, const std::string& what) {
    auto group = std::ranges::find(groups_, reason, &Group::reason);
    if (group == groups_.end()) group = groups_.insert(group, {reason, {}});
    if (std::ranges::count(group->members, what) == 0) group->members.push_back(what);
  }

  void print(const char* title) const {
    for (const Group& group : groups_)
      fmt::print("\n{}: {}\n  {}\n", title, fmt::join(group.members, ", "), group.reason);
  }

 private:
  struct Group {
    std::string reason;
    std::vector<std::string> members;
  };
  std::vector<Group> groups_;
};

}  // namespace nnladder
