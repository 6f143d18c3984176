#include "common/formats/npz.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/error.hpp"

#ifndef NNL_WITH_ZIP

nnladder::Splits nnladder::read_npz(const Bytes& /*archive*/, const std::string& name,
                                    const ReadOptions& /*options*/) {
  throw InputError(fmt::format("{}: reading .npz needs a build with libzip", name));
}

#else

#include <zip.h>

#include <map>
#include <memory>

#include "common/text.hpp"

namespace nnladder {
namespace {

class Archive {
 public:
  Archive(const Bytes& bytes, std::string name) : name_(std::move(name)), packed_size_(bytes.size()) {
    zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
    zip_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!zip_) {
      zip_source_free(source);
      throw InputError(fmt::format("{}: the zip archive is damaged or cut off", name_));
    }
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      const char* entry = zip_get_name(zip_.get(), i, 0);
      if (entry != nullptr && Path(entry).extension() == ".npy")
        entries_[lowercase(Path(entry).stem().string())] = i;
    }
  }

  bool has(const std::string& key) const { return entries_.contains(key); }

  std::string listing() const {
    std::vector<std::string> keys;
    keys.reserve(entries_.size());
    for (const auto& [key, index] : entries_) keys.push_back(key);
    return keys.empty() ? "no arrays; if it is a zip of other files, unpack it"
                        : fmt::format("{}", fmt::join(keys, ", "));
  }

  Array read(const std::string& key) const {
    const std::string name = fmt::format("{}, array '{}'", name_, key);
    zip_stat_t entry{};
    zip_stat_index(zip_.get(), entries_.at(key), 0, &entry);
    require_plausible_size(entry.size, packed_size_, name);
    Bytes bytes(entry.size + 1);  // reading past the end is what makes libzip verify the checksum
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(zip_.get(), entry.index, 0),
                                                                 zip_fclose);
    if (!file || zip_fread(file.get(), bytes.data(), bytes.size()) != static_cast<zip_int64_t>(entry.size) ||
        zip_fread(file.get(), &bytes.back(), 1) != 0) {
      throw InputError(fmt::format("{}: is damaged", name));
    }
    bytes.pop_back();
    return parse_npy(std::move(bytes), name);
  }

 private:
  std::string name_;
  std::size_t packed_size_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
  std::map<std::string, zip_int64_t> entries_;
};

using Keys = std::vector<std::pair<const char*, const char*> >;

std::optional<Dataset> read_split(const Archive& archive, const Keys& keys, const ReadOptions& options) {
  for (const auto& [x, y] : keys) {
    if (!archive.has(x)) continue;
    Dataset data = features_of(archive.read(x));
    if (archive.has(y)) attach_targets(data, archive.read(y), options.task, ExtraColumns::kRefuse);
    return data;
  }
  return std::nullopt;
}

}  // namespace

Splits read_npz(const Bytes& bytes, const std::string& name, const ReadOptions& options) {
  const Archive archive(bytes, name);
  std::optional<Dataset> train = read_split(
      archive, {{"x_train", "y_train"}, {"train_images", "train_labels"}, {"x", "y"}, {"images", "labels"}},
      options);
  std::optional<Dataset> test = read_split(archive, {{"x_test", "y_test"}, {"test_images", "test_labels"}},
                                           train && !options.like ? options.with_task_of(*train) : options);
  if (train) return {std::move(*train), std::move(test), {}};
  if (test) return {std::move(*test), std::nullopt, {}};
  throw InputError(
      fmt::format("{}: expected x_train and y_train, or train_images and train_labels; it holds {}", name,
                  archive.listing()));
}

}  // namespace nnladder

#endif
