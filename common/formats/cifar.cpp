#include "common/formats/cifar.hpp"

#include <fmt/format.h>

#include <set>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr Shape kImage{3, 32, 32};
constexpr std::size_t kPixels = 3072;

struct Variant {
  const char* name;
  std::size_t label_bytes;
  std::size_t classes;
  const char* meta_file;

  std::size_t record() const { return label_bytes + kPixels; }
};
constexpr Variant kCifar10{"CIFAR-10", 1, 10, "batches.meta.txt"};
constexpr Variant kCifar100{"CIFAR-100", 2, 100, "fine_label_names.txt"};

std::string plain_name(const Path& file) {
  return lowercase((file.extension() == ".gz" ? file.stem() : file.filename()).string());
}

// The size decides. Where it fits both or neither, the official file names do.
const Variant& variant_of(const Path& file, std::size_t size) {
  const bool fits_10 = size % kCifar10.record() == 0;
  const bool fits_100 = size % kCifar100.record() == 0;
  if (fits_10 != fits_100) return fits_10 ? kCifar10 : kCifar100;
  return plain_name(file) == "train.bin" || plain_name(file) == "test.bin" ? kCifar100 : kCifar10;
}

void name_classes(const Path& folder, Dataset& data) {
  const Variant& variant = data.classes.size() == kCifar10.classes ? kCifar10 : kCifar100;
  const Path meta = folder / variant.meta_file;
  if (!std::filesystem::exists(meta)) return;
  std::vector<std::string> names = split(as_text(read_file(meta)), '\n');
  std::erase(names, "");
  const std::size_t distinct = std::set(names.begin(), names.end()).size();
  if (names.size() != variant.classes || distinct != names.size()) {
    throw InputError(fmt::format("{}: has {} lines with {} different names, but {} has {} classes",
                                 meta.string(), names.size(), distinct, variant.name, variant.classes));
  }
  data.classes = std::move(names);
}

}  // namespace

bool has_cifar_size(std::size_t bytes) {
  return bytes % kCifar10.record() == 0 || bytes % kCifar100.record() == 0;
}

void parse_cifar(std::span<const std::uint8_t> bytes, const Path& file, Dataset& data) {
  const Variant& variant = !data.has_classes()
                               ? variant_of(file, bytes.size())
                               : (data.classes.size() == kCifar10.classes ? kCifar10 : kCifar100);
  if (bytes.size() % variant.record() != 0) {
    throw InputError(fmt::format("{}: {} bytes is not a whole number of {}-byte {} records; is it cut off?",
                                 file.string(), bytes.size(), variant.record(), variant.name));
  }
  for (std::size_t at = 0; at < bytes.size(); at += variant.record()) {
    const std::uint8_t* pixels = &bytes[at + variant.label_bytes];
    const std::uint8_t label = pixels[-1];
    if (label >= variant.classes) {
      throw InputError(fmt::format("{}: record {} has the label {}, but {} has {} classes", file.string(),
                                   at / variant.record() + 1, label, variant.name, variant.classes));
    }
    data.labels.push_back(label);
    data.bytes.edit().insert(data.bytes.edit().end(), pixels, pixels + kPixels);
  }
  data.shape = kImage;
  data.count = static_cast<int>(data.labels.size());
  while (data.classes.size() < variant.classes) data.classes.push_back(std::to_string(data.classes.size()));
}

Dataset read_cifar_files(std::span<const Path> files) {
  Dataset data;
  for (const Path& file : files) {
    const Bytes bytes = read_file(file);
    data.bytes.edit().reserve(files.size() * bytes.size());
    parse_cifar(bytes, file, data);
  }
  name_classes(files.front().parent_path(), data);
  return data;
}

std::optional<Splits> read_cifar_set(std::span<const Path> files) {
  std::vector<Path> train;
  std::vector<Path> test;
  std::set<Path> folders;
  std::set<Path> seen;
  Path pickled;
  for (const Path& file : files) {
    const std::string name = plain_name(file);
    if (name == "data_batch_1" || (name == "meta" && std::filesystem::exists(file.parent_path() / "train"))) {
      pickled = file.parent_path();
    }
    const bool is_train = name == "train.bin" || (name.starts_with("data_batch_") && name.ends_with(".bin"));
    if (!is_train && name != "test.bin" && name != "test_batch.bin") continue;
    if (!seen.insert(file.parent_path() / name).second) continue;  // a packed copy of the same file
    (is_train ? train : test).push_back(file);
    folders.insert(file.parent_path());
  }
  if (folders.empty() && !pickled.empty()) {
    throw InputError(fmt::format(
        "{}: is CIFAR's pickled Python version; use the binary version (cifar-10-binary.tar.gz or "
        "cifar-100-binary.tar.gz)",
        pickled.string()));
  }
  if (folders.empty()) return std::nullopt;
  if (folders.size() > 1) {
    throw InputError(
        fmt::format("found {} CIFAR sets; which one? Give ", folders.size()) + setting("data") +
        fmt::format(" a folder such as {} or {}", folders.begin()->string(), folders.rbegin()->string()));
  }
  if (train.empty() || test.empty()) {
    return Splits{read_cifar_files(train.empty() ? test : train), std::nullopt, {}};
  }
  return Splits{read_cifar_files(train), read_cifar_files(test), {}};
}

}  // namespace nnladder
