#include "common/train/profiler.hpp"

#include <algorithm>
#include <string_view>

namespace nnladder {
namespace {

bool alike(const Activity& a, const Activity& b) {
  return std::string_view(a.work.name) == b.work.name && a.work.weights == b.work.weights &&
         a.work.bytes == b.work.bytes && a.work.flops == b.work.flops && a.shape == b.shape;
}

}  // namespace

std::string KernelRow::label() const {
  const auto [outputs, inputs] = typical.work.weights;
  const std::string name = typical.work.name;
  return outputs == 0 ? name : name + " " + std::to_string(outputs) + "x" + std::to_string(inputs);
}

double KernelRow::share_of_roof(const Peaks& peaks) const {
  return std::max(typical.work.flops / peaks.flops, typical.work.bytes / peaks.bytes) / typical.seconds;
}

std::string KernelRow::bound(const Peaks& peaks) const {
  constexpr double kNearTheRoof = 0.5;
  constexpr double kFewLaunches = 4;
  if (typical.is_copy) return "transfer";
  if (share_of_roof(peaks) >= kNearTheRoof) {
    return typical.work.flops / peaks.flops > typical.work.bytes / peaks.bytes ? "arithmetic" : "memory";
  }
  if (typical.seconds < kFewLaunches * peaks.launch_seconds) return "latency";
  const auto [x, y, z] = typical.shape.grid;
  return x > 0 && 2.0 * x * y * z < peaks.sm_count ? "few blocks" : "on-chip traffic";
}

std::vector<KernelRow> rows_of(std::span<const Activity> activities) {
  std::vector<std::vector<Activity>> groups;
  for (const Activity& activity : activities) {
    const auto found =
        std::ranges::find_if(groups, [&](const auto& group) { return alike(group[0], activity); });
    (found != groups.end() ? *found : groups.emplace_back()).push_back(activity);
  }
  std::vector<KernelRow> rows;
  for (std::vector<Activity>& group : groups) {
    std::ranges::sort(group, {}, &Activity::seconds);
    rows.push_back({group[group.size() / 2], static_cast<int>(group.size())});
  }
  return rows;
}

}  // namespace nnladder
