#include "common/workflow/outputs.hpp"

#include <fstream>

#include "common/error.hpp"
#include "common/formats/schema_metadata.hpp"
#include "common/workflow/checkpoint.hpp"

namespace nnladder {
namespace {

namespace fs = std::filesystem;

// Of the timelines that `profile` writes. Other profilers' have the same format, but not this process.
constexpr std::string_view kTraceOpening =
    R"("traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"v)";

bool is_same_file(const Path& a, const Path& b) {
  std::error_code ignored;
  return !b.empty() && (fs::equivalent(a, b, ignored) ||
                        fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b)));
}

bool is_occupied(const Path& path) { return fs::is_regular_file(path) && !fs::is_empty(path); }

std::string start_of(const Path& path) {
  std::string start(200, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start;
}

// Unless it is something else, which may be large.
std::optional<Safetensors> own_weights_at(const Path& path) {
  try {
    if (start_of(path).at(sizeof(std::uint64_t)) != '{') return std::nullopt;
    Safetensors file = parse_safetensors(read_file(path), "");
    return file.metadata.contains(kVersionKey) ? std::optional(std::move(file)) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

[[noreturn]] void refuse_foreign(const Message& what) {
  throw InputError(
      what + " would overwrite a file that is no such output of nnladder's; give another name, or delete it");
}

}  // namespace

void require_own_weights(const Path& path, const Message& what) {
  if (is_occupied(path) && !own_weights_at(path)) refuse_foreign(what);
}

void require_harmless(const std::string& path, const char* setting_name, const Config& config) {
  if (path.empty()) return;
  const Message what = setting(setting_name) + " " + path;
  const std::string_view kind = setting_name;
  if (kind != "checkpoint" && (is_same_file(path, config.checkpoint) || is_same_file(path, config.resume)))
    throw InputError(what +
                     " would overwrite the checkpoint, and the run could not be resumed; give another name");
  require_writable(path);
  if (!is_occupied(path) || is_same_file(path, config.resume)) return;
  if (kind == "trace") {
    if (start_of(path).find(kTraceOpening) == std::string::npos) refuse_foreign(what);
    return;
  }
  const std::optional<Safetensors> file = own_weights_at(path);
  if (!file) refuse_foreign(what);
  if (holds_a_run(*file)) {
    throw InputError(what + " would overwrite another run's checkpoint; go on with " + setting("resume") +
                     ", give another name, or delete it");
  }
}

std::optional<FileLock> claim_checkpoint(const Config& config) {
  const std::string& path = config.checkpoint_path();
  if (path.empty()) return std::nullopt;
  FileLock lock(path);
  if (lock.is_taken_by_another())
    throw InputError(path + ": is the checkpoint of another run, which is still going; give " +
                     setting("checkpoint") + " another name");
  require_harmless(config.checkpoint, "checkpoint", config);
  return lock;
}

}  // namespace nnladder
