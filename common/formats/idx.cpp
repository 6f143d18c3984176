#include "common/formats/idx.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <map>
#include <regex>

#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

struct SplitFiles {
  Path images;
  Path labels;
};

struct SetFiles {
  SplitFiles train;
  SplitFiles test;

  bool contains(const Path& file) const {
    return file == train.images || file == train.labels || file == test.images || file == test.labels;
  }
};

// Files are of one set if they share a folder and whatever precedes "train" or "t10k" in their names.
std::map<Path, SetFiles> group_into_sets(std::span<const Path> files) {
  static const std::regex kName(R"((.*?)(train|t10k|test|)[-_.]?(images|labels)[-_.]idx\d[-_.]?\w*(\.gz)*)");
  std::map<Path, SetFiles> sets;
  for (const Path& file : files) {
    const std::string name = lowercase(file.filename().string());
    std::smatch parts;
    if (name.starts_with('.') || !std::regex_match(name, parts, kName)) continue;
    Path folder = file.parent_path();
    // Some archives unpack each file into a folder of its own name.
    if (std::regex_match(lowercase(folder.filename().string()), kName)) folder = folder.parent_path();
    SetFiles& set = sets[folder / parts.str(1)];
    SplitFiles& split = parts[2] == "t10k" || parts[2] == "test" ? set.test : set.train;
    Path& slot = parts[3] == "images" ? split.images : split.labels;
    if (slot.empty()) slot = file;  // a packed and an unpacked copy often lie side by side
  }
  return sets;
}

Dataset read_split(const SplitFiles& files, const ReadOptions& options) {
  if (files.images.empty() || (files.labels.empty() && options.needs_targets)) {
    const bool has_images = !files.images.empty();
    throw InputError(fmt::format("{}: found no {} file to go with it",
                                 (has_images ? files.images : files.labels).string(),
                                 has_images ? "labels" : "images"));
  }

  Dataset data = features_of(parse_idx(read_file(files.images), files.images.string()));
  if (options.needs_targets)
    attach_targets(data, parse_idx(read_file(files.labels), files.labels.string()), options.task,
                   ExtraColumns::kIgnore);  // QMNIST has eight columns
  if (is_emnist(files.images)) transpose_pictures(data);
  return data;
}

bool is_absent(const SplitFiles& files) { return files.images.empty() && files.labels.empty(); }

// With the chosen file first, it wins over a second copy of itself.
std::vector<Path> preferring(std::span<const Path> files, const Path& chosen) {
  std::vector<Path> result{chosen};
  result.insert(result.end(), files.begin(), files.end());
  return result;
}

}  // namespace

Array parse_idx(Bytes bytes, const std::string& name) {
  using Kind = ElementType::Kind;
  static const std::map<int, ElementType> kTypes = {
      {0x08, {Kind::kUnsigned, 1, true}}, {0x09, {Kind::kSigned, 1, true}}, {0x0B, {Kind::kSigned, 2, true}},
      {0x0C, {Kind::kSigned, 4, true}},   {0x0D, {Kind::kFloat, 4, true}},  {0x0E, {Kind::kFloat, 8, true}}};
  if (bytes.size() < 4 || bytes[0] != 0 || bytes[1] != 0 || !kTypes.contains(bytes[2])) {
    throw InputError(fmt::format("{}: is not an IDX file (it lacks the IDX magic number)", name));
  }
  const std::size_t header = 4 + std::size_t{4} * bytes[3];
  if (bytes.size() < header) throw InputError(fmt::format("{}: is cut off inside its header", name));

  Array array{name, kTypes.at(bytes[2]), {}, {}};
  for (std::size_t at = 4; at < header; at += 4) {
    std::int64_t dimension = 0;
    for (std::size_t i = 0; i < 4; ++i) dimension = dimension * 256 + bytes[at + i];
    array.dimensions.push_back(dimension);
  }
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(header));
  array.data = std::move(bytes);
  validate(array);
  return array;
}

std::optional<Splits> read_idx_set(std::span<const Path> files, const ReadOptions& options,
                                   const Path& chosen) {
  std::map<Path, SetFiles> sets = group_into_sets(preferring(files, chosen));
  if (!chosen.empty()) std::erase_if(sets, [&](const auto& set) { return !set.second.contains(chosen); });
  if (sets.empty()) return std::nullopt;
  if (sets.size() > 1) {
    std::vector<std::string> choices;
    choices.reserve(sets.size());
    for (const auto& [key, set] : sets) {
      const SplitFiles& split = is_absent(set.train) ? set.test : set.train;
      choices.push_back((split.images.empty() ? split.labels : split.images).string());
    }
    throw InputError(fmt::format("found {} IDX sets; which one? Give ", sets.size()) + setting("data") +
                     fmt::format(" one of: {}", fmt::join(choices, ", ")));
  }
  const SetFiles& set = sets.begin()->second;
  if (is_absent(set.train) || is_absent(set.test)) {
    return Splits{read_split(is_absent(set.train) ? set.test : set.train, options), std::nullopt, {}};
  }
  std::future<Dataset> test = std::async(std::launch::async, read_split, set.test, options);
  return Splits{read_split(set.train, options), test.get(), {}};
}

std::optional<Dataset> read_idx_split(std::span<const Path> files, const ReadOptions& options,
                                      const Path& file) {
  for (const auto& [key, set] : group_into_sets(preferring(files, file))) {
    for (const SplitFiles& split : {set.train, set.test}) {
      if (split.images == file || split.labels == file) return read_split(split, options);
    }
  }
  return std::nullopt;
}

}  // namespace nnladder
