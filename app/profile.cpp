#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "common/workflow/outputs.hpp"
#include "common/workflow/profile.hpp"

namespace nnladder {
namespace {

// Trace Event JSON, in microseconds, with a track for each stream.
void write_trace(const Path& path, const std::string& stage, std::span<const Activity> activities) {
  Json events = {{{"ph", "M"}, {"pid", 1}, {"name", "process_name"}, {"args", {{"name", stage}}}}};
  int streams = 0;
  for (const Activity& activity : activities) {
    if (activity.stream == streams) {
      events.push_back({{"ph", "M"},
                        {"pid", 1},
                        {"tid", streams + 1},
                        {"name", "thread_name"},
                        {"args", {{"name", fmt::format("stream {}", streams)}}}});
      ++streams;
    }
    events.push_back({{"ph", "X"},
                      {"pid", 1},
                      {"tid", activity.stream + 1},
                      {"name", KernelRow{activity}.label()},
                      {"cat", activity.is_copy ? "copy" : "kernel"},
                      {"ts", 1e6 * activity.start},
                      {"dur", 1e6 * activity.seconds},
                      {"args", {{"bytes", activity.work.bytes}, {"flops", activity.work.flops}}}});
  }
  const std::string text = Json{{"traceEvents", events}}.dump();
  write_file_atomically(path, Bytes(text.begin(), text.end()));
}

Json to_json(const KernelRow& row, const Profile& profile) {
  const Activity& one = row.typical;
  const auto if_ours = [&](const Json& value) { return one.shape.grid[0] > 0 ? value : Json(); };
  return {{"name", row.label()},
          {"calls", row.calls},
          {"seconds", one.seconds},
          {"share", row.seconds() / profile.kernel_seconds},
          {"grid", if_ours(one.shape.grid)},
          {"block", if_ours(one.shape.block)},
          {"registers", if_ours(one.shape.registers)},
          {"shared_bytes", if_ours(one.shape.shared_bytes)},
          {"occupancy", if_ours(one.shape.occupancy)},
          {"flops_per_second", one.work.flops / one.seconds},
          {"bytes_per_second", one.work.bytes / one.seconds},
          {"bound", row.bound(profile.peaks)}};
}

std::string describe_sides(const std::array<unsigned, 3>& sides) {
  const auto [x, y, z] = sides;
  return z > 1 ? fmt::format("{}x{}x{}", x, y, z)
               : (y > 1 ? fmt::format("{}x{}", x, y) : fmt::format("{}", x));
}

void print_table(const Profile& profile) {
  fmt::print("{:<26}{:>6}{:>10}{:>7}{:>11}{:>7}{:>6}{:>8}{:>7}{:>10}{:>8}  {}\n", "kernel", "calls", "a call",
             "share", "grid", "block", "regs", "shared", "occup.", "GFLOP/s", "GB/s", "bound by");
  for (const KernelRow& row : profile.rows) {
    const Activity& one = row.typical;
    const KernelShape& shape = one.shape;
    const std::string launch = shape.grid[0] == 0
                                   ? ""
                                   : fmt::format("{:>11}{:>7}{:>6}{:>8}{:>6.0f}%", describe_sides(shape.grid),
                                                 describe_sides(shape.block), shape.registers,
                                                 shape.shared_bytes, 100 * shape.occupancy);
    fmt::print("{:<26}{:>6}{:>10}{:>6.1f}%{:>39}{:>10}{:>8.1f}  {}\n", row.label(), row.calls,
               describe_seconds(one.seconds), 100 * row.seconds() / profile.kernel_seconds, launch,
               one.work.flops > 0 ? fmt::format("{:.0f}", one.work.flops / one.seconds / 1e9) : "",
               one.work.bytes / one.seconds / 1e9, row.bound(profile.peaks));
  }
  fmt::print("\nA step: {} of kernels and copies, each timed alone; {} when run without the profiler.\n",
             describe_seconds(profile.kernel_seconds / profile.steps),
             describe_seconds(profile.step_seconds));
  fmt::print("This card: {:.1f} TFLOP/s, {:.0f} GB/s, {} for an empty kernel.\n", profile.peaks.flops / 1e12,
             profile.peaks.bytes / 1e9, describe_seconds(profile.peaks.launch_seconds));
}

}  // namespace

void profile_command(const Options& options, const Stages& stages) {
  require_harmless(options.trace, "trace", options.config);
  const Plan plan = load_plan(options.config, options.data, stages, print_note);
  const Job& job = plan.job;
  const Stage& stage = *plan.stage;
  const Profile profile = profile_of(plan, options.steps, !options.trace.empty());
  if (!options.trace.empty()) write_trace(options.trace, stage.name, profile.timeline);

  if (!options.json) {
    fmt::print("{} ({}) on {}\n{}, batch {}, {} steps\n\n", stage.name, name_of(job.precision),
               profile.device, job.model.text(), job.batch_rows(), profile.steps);
    return print_table(profile);
  }
  Json kernels = Json::array();
  for (const KernelRow& row : profile.rows) kernels.push_back(to_json(row, profile));
  print_json({{"stage", stage.name},
              {"precision", name_of(job.precision)},
              {"device", profile.device},
              {"model", job.model.text()},
              {"steps", profile.steps},
              {"step_seconds", profile.step_seconds},
              {"ceilings",
               {{"flops_per_second", profile.peaks.flops},
                {"bytes_per_second", profile.peaks.bytes},
                {"launch_seconds", profile.peaks.launch_seconds}}},
              {"kernels", kernels}});
}

}  // namespace nnladder
