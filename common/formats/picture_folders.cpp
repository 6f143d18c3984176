#include "common/formats/picture_folders.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr int kLargestKeptSide = 128;
constexpr int kReducedSide = 64;

// Drops two of three channels that are all equal.
void make_grey_if_colourless(Dataset& data) {
  const std::size_t plane = data.shape.size() / 3;
  for (auto image = data.bytes.begin(); image != data.bytes.end(); image += 3 * plane) {
    if (!std::equal(image, image + 2 * plane, image + plane)) return;
  }
  for (std::size_t i = 1; i < static_cast<std::size_t>(data.count); ++i) {
    std::copy_n(&data.bytes[3 * i * plane], plane, &data.bytes[i * plane]);
  }
  data.bytes.resize(data.count * plane);
  data.bytes.shrink_to_fit();
  data.shape.channels = 1;
}

// Without a shape, the first picture sets it.
Dataset read_classes(const Path& folder, std::optional<Shape> shape, Notes& notes) {
  constexpr int kDeepest = 4;
  std::vector<Path> files = files_under(folder, kDeepest);
  std::erase_if(files, [&](const Path& file) {
    const Path inside = file.lexically_relative(folder);
    return !has_picture_name(file) || !inside.has_parent_path();
  });
  Dataset data;
  int resized = 0;
  for (const Path& file : files) {
    const std::string name = file.lexically_relative(folder).begin()->string();
    if (data.classes.empty() || data.classes.back() != name) data.classes.push_back(name);
    data.labels.push_back(static_cast<std::int32_t>(data.classes.size()) - 1);
    const Picture picture = decode_picture(read_file(file), file.string());
    if (data.count++ == 0) {
      const bool keeps = std::max(picture.height, picture.width) <= kLargestKeptSide;
      data.shape = shape.value_or(
          Shape{3, keeps ? picture.height : kReducedSide, keeps ? picture.width : kReducedSide});
      data.bytes.reserve(files.size() * data.shape.size());
    }
    resized += static_cast<int>(picture.height != data.shape.height || picture.width != data.shape.width);
    const Bytes sample = fit_picture(picture, data.shape);
    data.bytes.insert(data.bytes.end(), sample.begin(), sample.end());
  }
  if (!shape && data.count > 0) make_grey_if_colourless(data);
  if (resized > 0) {
    notes.emplace_back(fmt::format("{}: resized {} of {} pictures to {}x{}", folder.string(), resized,
                                   data.count, data.shape.width, data.shape.height));
  }
  return data;
}

std::optional<Path> subfolder(const Path& folder, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.is_directory() && lowercase(entry.path().filename().string()) == name) return entry.path();
    }
  }
  return std::nullopt;
}

}  // namespace

bool has_picture_name(const Path& file) {
  const std::string extension = lowercase(file.extension().string());
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

std::optional<Splits> read_picture_folders(const Path& folder, const ReadOptions& options) {
  Splits splits;
  // A class may be called "train" too, but it holds no folders of pictures.
  if (const auto train = subfolder(folder, {"train", "training"})) {
    splits.train = read_classes(*train, options.like.shape, splits.notes);
    const auto test = subfolder(folder, {"test", "testing", "val", "valid", "validation"});
    if (test && splits.train.count > 0) {
      splits.test = read_classes(*test, splits.train.shape, splits.notes);
      if (splits.test->count == 0) splits.test.reset();
    }
  }
  if (splits.train.count == 0) splits.train = read_classes(folder, options.like.shape, splits.notes);
  if (splits.train.count == 0) return std::nullopt;
  return splits;
}

}  // namespace nnladder
