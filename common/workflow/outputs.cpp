#include "common/workflow/outputs.hpp"

#include <algorithm>

#include "common/error.hpp"
#include "common/workflow/checkpoint.hpp"

namespace nnladder {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const Path& a, const Path& b) {
  std::error_code ignored;
  return !b.empty() && (fs::equivalent(a, b, ignored) ||
                        fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b)));
}

// A folder's files may all be data, and an IDX file has companions beside it.
bool may_be_data(const Path& file, const std::string& data_name) {
  if (data_name.empty() || (data_name != DataRequest().path && !fs::exists(data_name))) return false;
  const Path data = fs::weakly_canonical(resolve_data_path(data_name));
  const Path real = fs::weakly_canonical(fs::absolute(file));
  const auto is_idx = [](const Path& path) {
    return path.filename().string().find("idx") != std::string::npos;
  };
  return is_same_file(real, data) ||
         std::mismatch(data.begin(), data.end(), real.begin(), real.end()).first == data.end() ||
         (is_idx(data) && is_idx(real) && data.parent_path() == real.parent_path());
}

std::optional<Safetensors> safetensors_at(const Path& path) {
  try {
    return parse_safetensors(read_file(path), "");
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace

void require_harmless(const std::string& path, const char* setting_name, const Config& config,
                      const DataRequest& data) {
  if (path.empty()) return;
  const auto refuse = [&](const Message& what) {
    throw InputError(setting(setting_name) + " " + path + " would overwrite " + what);
  };
  const bool is_the_checkpoint = std::string_view(setting_name) == "checkpoint";
  if (!is_the_checkpoint && (is_same_file(path, config.checkpoint) || is_same_file(path, config.resume)))
    refuse("the checkpoint, and the run could not be resumed; give another name");
  require_writable(path);
  if (!fs::is_regular_file(path) || fs::is_empty(path) || is_same_file(path, config.resume)) return;

  const std::optional<Safetensors> file = safetensors_at(path);
  if (file && holds_a_run(*file))
    refuse("another run's checkpoint; go on with " + setting("resume") + ", give another name, or delete it");
  if (file && !file->metadata.contains("layers") && is_same_file(path, config.weights))
    refuse("the " + setting("weights") + " that the run starts from; give another name");
  const bool is_an_earlier_output =
      file || (Path(path).extension() == ".json" && !is_same_file(path, data.path));
  if (!is_an_earlier_output && (may_be_data(path, data.path) || may_be_data(path, data.test_path)))
    refuse("the data; give another name");
}

}  // namespace nnladder
