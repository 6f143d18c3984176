#include "common/formats/picture_folders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/data/fit_schema.hpp"
#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"
#include "common/formats/picture_survey.hpp"

namespace nnladder {
namespace {

constexpr int kDeepest = 4;
constexpr std::size_t kMostNamed = 20;

// Drops two of three channels that are all equal.
template <class T>
void make_grey_if_colourless(Values<T>& values, Dataset& data) {
  const std::size_t plane = data.shape.size() / 3;
  for (const T* image = values.begin(); image != values.end(); image += 3 * plane) {
    if (!std::equal(image, image + 2 * plane, image + plane)) return;
  }
  for (std::size_t i = 1; i < static_cast<std::size_t>(data.count); ++i)
    std::copy_n(&values[3 * i * plane], plane, &values.edit()[i * plane]);
  values.edit().resize(data.count * plane);
  values.edit().shrink_to_fit();
  data.shape.channels = 1;
}

// For a model whose pixels were on another scale than a picture file's, 0 to 255 becomes that scale. A
// picture that is on it already stays as it is.
void append_on_scale(const Bytes& sample, const Schema& model, bool is_prepared, Dataset& data) {
  const auto [low, high] = model.range.value_or(PixelRange());
  const auto [darkest, lightest] = std::ranges::minmax(sample);
  const double slack = (high - low) / 10;
  const bool stays = !is_prepared && darkest >= low - slack && lightest <= high + slack;
  for (const std::uint8_t pixel : sample) {
    const double value = stays ? pixel : low + (high - low) * pixel / 255;
    model.bytes
        ? data.bytes.edit().push_back(static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0, 255.0))))
        : data.floats.edit().push_back(static_cast<float>(value));
  }
}

// What pictures become where there is no model yet to say it.
Schema schema_for_new_pictures(std::vector<Path> files, const Overrides& overrides) {
  std::erase_if(files, [](const Path& file) { return !has_picture_name(file); });
  const PictureSurvey survey = survey_pictures(files);
  constexpr PictureSize kAnySize{64, 64};  // for the few that can be read among many that cannot
  const PictureSize size =
      overrides.size.value_or(survey.usual_size.height > 0 ? survey.usual_size : kAnySize);
  Schema schema;
  schema.shape = {3, size.height, size.width};
  schema.sixteen_bits = survey.need_sixteen_bits;
  schema.bytes = !schema.sixteen_bits;
  return schema;
}

// Returns whether it had to be resized.
bool add_decoded(const Picture& picture, const Path& file, const Schema& model, bool prepares,
                 Dataset& data) {
  data.shape = model.shape;
  data.from_picture_files = true;
  const bool is_deep = picture.has_sixteen_bits && !model.bytes &&
                       (model.sixteen_bits || model.range.value_or(PixelRange()).high > 255);
  const bool as_digit = !is_deep && prepares && model.digits && data.shape == kDigitShape;
  if (is_deep) {
    std::ranges::copy(fit_deep_picture(picture, data.shape), std::back_inserter(data.floats.edit()));
  } else {
    const Bytes sample =
        as_digit ? fit_digit(picture, file.string()) : fit_picture(picture, data.shape, model.conventions);
    if (model.range || model.sixteen_bits) {
      append_on_scale(sample, model, as_digit, data);
    } else {
      data.bytes.edit().insert(data.bytes.edit().end(), sample.begin(), sample.end());
    }
  }
  ++data.count;
  data.sample_names.push_back(file.string());
  return !as_digit && (picture.height != data.shape.height || picture.width != data.shape.width);
}

// Says what was left out or resized. Throws InputError if there are pictures and none can be read.
Dataset read_pictures(const Path& folder, const std::vector<Path>& files, const ReadOptions& options,
                      Notes& notes) {
  Dataset data;
  if (std::ranges::none_of(files, has_picture_name)) return data;
  const Schema model = options.like ? *options.like : schema_for_new_pictures(files, options.overrides);
  require_picture_shape(model.shape);
  Notes damaged;
  std::map<std::string, std::vector<Path>> others;  // by extension
  int resized = 0;
  for (const Path& file : files) {
    if (!has_picture_name(file)) {
      others[lowercase(file.extension().string())].push_back(file);
      continue;
    }
    try {
      resized += static_cast<int>(add_decoded(decode_picture(read_file(file), file.string()), file, model,
                                              options.prepares_pictures, data));
    } catch (const InputError& error) {
      damaged.push_back(error.message());
    }
  }
  if (data.count == 0) throw InputError(damaged.front());
  if (!options.like)
    model.bytes ? make_grey_if_colourless(data.bytes, data) : make_grey_if_colourless(data.floats, data);

  const std::string where = folder.string() + ": ";
  if (!damaged.empty())
    notes.emplace_back(fmt::format("{}leaving out {} pictures that cannot be read", where, damaged.size()));
  notes.insert(notes.end(), damaged.begin(), damaged.begin() + std::min(damaged.size(), kMostNamed));
  for (const auto& [extension, paths] : others) {
    notes.emplace_back(fmt::format("{}leaving out {} '{}' files, such as {}; pictures are PNG, JPEG or BMP",
                                   where, paths.size(), extension, paths.front().string()));
  }
  if (resized > 0)
    notes.push_back(fmt::format("{}resized {} of {} pictures to {}x{}", where, resized, data.count,
                                data.shape.height, data.shape.width) +
                    (options.like ? "" : " (" + setting("size") + ")"));
  if (!options.like && model.sixteen_bits)
    notes.emplace_back(where + "the pictures are faint, so all their 16 bits are kept");
  return data;
}

// The folders directly inside that have pictures somewhere below them, each with whether those lie in
// folders.
std::map<Path, bool> picture_folders_in(const Path& folder) {
  std::map<Path, bool> found;
  for (const Path& file : files_under(folder, kDeepest + 2)) {
    const Path inside = file.lexically_relative(folder);
    if (!has_picture_name(file) || !inside.has_parent_path()) continue;
    bool& has_folders = found[folder / *inside.begin()];
    has_folders = has_folders || inside.parent_path().has_parent_path();
  }
  return found;
}

// Archives often wrap their contents in one more folder.
Path unwrapped(const Path& folder) {
  const std::map<Path, bool> inside = picture_folders_in(folder);
  return inside.size() == 1 && inside.begin()->second ? unwrapped(inside.begin()->first) : folder;
}

Dataset read_classes(const Path& outer, const ReadOptions& options, Notes& notes) {
  const Path folder = unwrapped(outer);
  std::vector<Path> files = files_under(folder, kDeepest);
  const auto in_no_class = [&](const Path& file) {
    return !file.lexically_relative(folder).has_parent_path();
  };
  const auto loose = std::ranges::count_if(
      files, [&](const Path& file) { return in_no_class(file) && has_picture_name(file); });
  std::erase_if(files, in_no_class);
  Dataset data = read_pictures(folder, files, options, notes);
  if (loose > 0 && data.count > 0)
    notes.emplace_back(
        fmt::format("{}: leaving out {} pictures that are in no class's folder", folder.string(), loose));
  for (const std::string& file : data.sample_names) {
    const std::string name = Path(file).lexically_relative(folder).begin()->string();
    if (data.classes.empty() || data.classes.back() != name) data.classes.push_back(name);
    data.labels.push_back(static_cast<std::int32_t>(data.classes.size()) - 1);
  }
  return data;
}

// A class may be called "train" too, but it holds no folders of pictures.
std::optional<Path> take_split(std::map<Path, bool>& folders, std::initializer_list<const char*> words) {
  for (const char* word : words) {
    std::vector<Path> found;
    for (const auto& [path, has_folders] : folders) {
      const std::string name = lowercase(path.filename().string());
      if (has_folders && name == word) found = {path};
      if (has_folders && name == word) break;
      if (has_folders && name.find(word) != std::string::npos) found.push_back(path);
    }
    if (found.size() > 1) {
      throw InputError(fmt::format("both {} and {} look like the same split; give one of them as ",
                                   found[0].string(), found[1].string()) +
                       setting("data") + " or " + setting("test_data"));
    }
    if (found.empty()) continue;
    folders.erase(found.front());
    return found.front();
  }
  return std::nullopt;
}

}  // namespace

bool has_picture_name(const Path& file) {
  const std::array kExtensions{".png",  ".jpg", ".jpeg", ".jfif", ".jpe",  ".bmp",
                               ".webp", ".tif", ".tiff", ".gif",  ".heic", ".avif"};
  return std::ranges::count(kExtensions, lowercase(file.extension().string())) > 0;
}

void add_picture(const Path& file, const Schema& model, bool prepares, Dataset& data) {
  add_decoded(decode_picture(read_file(file), file.string()), file, model, prepares, data);
}

Dataset read_loose_pictures(const Path& folder, const ReadOptions& options, Notes& notes) {
  return read_pictures(folder, files_under(folder, kDeepest), options, notes);
}

std::optional<Splits> read_picture_folders(const Path& outer, const ReadOptions& options) {
  const Path folder = unwrapped(outer);
  std::map<Path, bool> others = picture_folders_in(folder);
  const std::optional<Path> train = take_split(others, {"train"});
  const std::optional<Path> test = train ? take_split(others, {"test", "val", "dev"}) : std::nullopt;
  Splits splits;
  splits.train = read_classes(train.value_or(folder), options, splits.notes);
  if (splits.train.count == 0) return std::nullopt;
  if (test)
    splits.test =
        read_classes(*test, options.like ? options : options.matching(schema_of(splits.train)), splits.notes);
  for (const auto& [unused, has_folders] : train ? others : std::map<Path, bool>())
    splits.notes.emplace_back(unused.string() +
                              ": not used, since it is neither the training split nor a labelled test split");
  return splits;
}

}  // namespace nnladder
