#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/plan.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

struct Profile {
  Peaks peaks;
  std::vector<KernelRow> rows;
  double kernel_seconds = 0;  // of all rows
  double step_seconds = 0;    // with nobody watching
};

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

void print_table(const Profile& profile, int steps) {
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
             describe_seconds(profile.kernel_seconds / steps), describe_seconds(profile.step_seconds));
  fmt::print("This card: {:.1f} TFLOP/s, {:.0f} GB/s, {} for an empty kernel.\n", profile.peaks.flops / 1e12,
             profile.peaks.bytes / 1e9, describe_seconds(profile.peaks.launch_seconds));
}

}  // namespace

void profile_command(const Options& options, const Stages& stages) {
  if (!options.trace.empty()) require_writable(options.trace);
  Plan plan = make_plan(options, stages);
  const Job& job = plan.job;
  if (job.recipe.epochs == 0) throw InputError("profile needs at least one epoch");
  const Stage& stage = choose_for(plan.job, options, stages);
  const std::unique_ptr<Engine> engine = stage.make(job);
  const std::unique_ptr<Profiler> profiler = engine->profiler();
  if (!profiler) {
    throw InputError(
        fmt::format("profile times GPU kernels, and {} runs on the CPU; `compare` times it", stage.name));
  }

  // Full batches only, so that a kernel has one row. A stage that launches for each sample needs few.
  const int usual_steps = stage.by_sample ? 2 : 64;
  const Span span{0, 0, std::min(options.steps.value_or(usual_steps), job.data->count / job.batch_rows())};
  std::vector<Score> scores(span.steps);
  const auto train = [&] { engine->train(span, scores); };
  engine->load(plan.start);
  train();  // warms up
  const Stopwatch stopwatch;
  train();
  Profile profile;
  profile.step_seconds = stopwatch.seconds() / span.steps;
  profile.rows = rows_of(profiler->record(Timing::kAlone, train));
  for (const KernelRow& row : profile.rows) profile.kernel_seconds += row.seconds();
  if (!options.trace.empty())
    write_trace(options.trace, stage.name, profiler->record(Timing::kTimeline, train));
  profile.peaks = profiler->peaks();

  if (!options.json) {
    fmt::print("{} ({}) on {}\n{}, batch {}, {} steps\n\n", stage.name, name_of(job.precision),
               engine->device(), job.model.text(), job.batch_rows(), span.steps);
    return print_table(profile, span.steps);
  }
  Json kernels = Json::array();
  for (const KernelRow& row : profile.rows) kernels.push_back(to_json(row, profile));
  print_json({{"stage", stage.name},
              {"precision", name_of(job.precision)},
              {"device", engine->device()},
              {"model", job.model.text()},
              {"steps", span.steps},
              {"step_seconds", profile.step_seconds},
              {"ceilings",
               {{"flops_per_second", profile.peaks.flops},
                {"bytes_per_second", profile.peaks.bytes},
                {"launch_seconds", profile.peaks.launch_seconds}}},
              {"kernels", kernels}});
}

}  // namespace nnladder
