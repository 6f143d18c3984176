#include "common/formats/load.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/data/classes.hpp"
#include "common/data/fit_schema.hpp"
#include "common/data/hold_out.hpp"
#include "common/data/pixels.hpp"
#include "common/error.hpp"
#include "common/formats/cifar.hpp"
#include "common/formats/encoding.hpp"
#include "common/formats/idx.hpp"
#include "common/formats/npz.hpp"
#include "common/formats/other_formats.hpp"
#include "common/formats/picture.hpp"
#include "common/formats/picture_folders.hpp"
#include "common/formats/table.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

namespace fs = std::filesystem;

// Beside the program if that was moved with it, else where it was installed or built from.
Path bundled_mnist() {
  std::error_code ignored;
  const Path program_folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const Path& folder : {program_folder / "../share/nnladder/mnist", program_folder / "../data/mnist",
                             Path(NNL_DATA_DIR) / "mnist", Path(NNL_SOURCE_DIR) / "data/mnist"}) {
    if (fs::is_directory(folder)) return folder.lexically_normal();
  }
  throw InputError("cannot find the bundled MNIST files; give " + setting("data") + " a path");
}

// Where the other files of an IDX set may lie.
std::vector<Path> files_near(const Path& file) {
  const Path folder = file.parent_path();
  const bool in_own_folder = folder.filename().string().find("idx") != std::string::npos;
  return in_own_folder && folder.has_parent_path() ? files_under(folder.parent_path(), 1)
                                                   : files_under(folder, 0);
}

// By its bytes, whatever its name.
Splits read_single_file(const Path& file, const ReadOptions& options) {
  Bytes bytes = read_file(file);
  const std::string name = file.string();
  const std::string_view start = as_text(bytes).substr(0, 8);
  const bool is_binary = as_text(bytes).find('\0') != std::string_view::npos && !starts_as_utf16(start) &&
                         options.overrides.encoding.empty();
  if (!options.overrides.separator) refuse_other_formats(as_text(bytes), name);
  if (start.starts_with("PK") && is_binary) return read_npz(bytes, name, options);
  if (is_picture(bytes))
    throw InputError(name + ": is one picture; give a folder that holds a folder of pictures a class");
  if (start.starts_with("\x93NUMPY"))
    return {features_of(parse_npy(std::move(bytes), name)), std::nullopt, {}};
  if (start.starts_with('\x80') && is_binary)
    throw InputError(name + ": is a Python pickle; for CIFAR, use the binary version");
  if (file.extension() == ".bin" || file.stem().extension() == ".bin" ||
      (is_binary && has_cifar_size(bytes.size()))) {
    return {read_cifar_files({&file, 1}), std::nullopt, {}};
  }
  if (start.starts_with(std::string_view("\0\0", 2)))
    return {features_of(parse_idx(std::move(bytes), name)), std::nullopt, {}};
  Splits splits;
  splits.train = read_table(std::move(bytes), name, options, splits.notes);
  return splits;
}

ReadOptions like(const Dataset& train, ReadOptions options) {
  options.group.clear();  // only training samples are split, and weighted
  options.sample_weight.clear();
  return options.like ? std::move(options) : options.matching(schema_of(train));
}

// One table or archive, or one with "train" in its name and perhaps one with "test".
std::optional<Splits> read_loose_files(std::vector<Path> files, const ReadOptions& options) {
  std::erase_if(files, [](const Path& file) {
    const std::string extension =
        lowercase((file.extension() == ".gz" ? file.stem() : file).extension().string());
    return extension != ".csv" && extension != ".tsv" && extension != ".npz";
  });
  if (files.empty()) return std::nullopt;
  const auto with = [&](const char* word) {
    std::vector<Path> found = files;
    std::erase_if(found, [&](const Path& file) {
      return lowercase(file.filename().string()).find(word) == std::string::npos;
    });
    return found;
  };
  if (files.size() == 1) return read_single_file(files[0], options);
  if (with("train").size() != 1) {
    throw InputError(fmt::format("found {} tables; which one? Give ", files.size()) + setting("data") +
                     fmt::format(" a file such as {} or {}", files[0].string(), files[1].string()));
  }
  Splits splits = read_single_file(with("train")[0], options);
  if (const std::vector<Path> test = with("test"); test.size() == 1 && !splits.test) {
    ReadOptions matching = like(splits.train, options);
    if (!splits.train.target_name.empty()) matching.label.clear();  // Kaggle's test.csv lacks that column
    splits.test = read_single_file(test[0], matching).train;
    if (splits.test->outputs() == 0 && options.needs_targets) {
      splits.test.reset();
      splits.notes.emplace_back(test[0].string() +
                                ": not used, since it has no labels; `predict` takes such a file");
    }
  }
  return splits;
}

Splits read_folder(const Path& folder, const ReadOptions& options) {
  // The nearest set wins, so that a stray copy further down does not make the choice ambiguous.
  constexpr int kDeepest = 3;
  for (int depth = 0; depth <= kDeepest; ++depth) {
    const std::vector<Path> files = files_under(folder, depth);
    if (auto splits = read_idx_set(files, options)) return std::move(*splits);
    if (auto splits = read_cifar_set(files)) return std::move(*splits);
  }
  if (auto splits = read_picture_folders(folder, options)) return std::move(*splits);
  const std::vector<Path> files = files_under(folder, 0);
  if (auto splits = read_loose_files(files, options)) return std::move(*splits);
  throw InputError(fmt::format(
      "{}: found no data; expected IDX, CIFAR, CSV or npz files, or a folder of pictures a class{}",
      folder.string(),
      files.empty() ? "" : fmt::format(". If {} is the data, give its path", files.front().string())));
}

Splits read_path(const Path& path, const ReadOptions& options) {
  if (fs::is_directory(path)) return read_folder(path, options);
  if (auto splits = read_idx_set(files_near(path), options, path)) return std::move(*splits);
  return read_single_file(path, options);
}

void require_targets(const Dataset& data, const std::string& name) {
  if (data.outputs() > 0) return;
  throw InputError(
      fmt::format("{}: the labels are missing: it holds only {} values a sample. `predict` takes such a file",
                  name, data.shape.size()));
}

// The readers of tables and of picture files have heeded these already. An array's rows may be pictures too.
void heed_overrides(Dataset& data, const Overrides& overrides) {
  if (overrides.declares_columns() && data.lines.empty())
    throw InputError(setting("categorical") + " and " + setting("numeric") +
                     " are for a table's columns, and this is no table");
  if (!overrides.size) return;
  const std::optional<Shape> shape = pictures_of(*overrides.size, data.shape.size());
  if (!shape || !(data.shape.is_vector() || data.shape == shape) ||
      std::ranges::any_of(data.table.columns, &Column::is_text)) {
    throw InputError(setting("size") +
                     fmt::format(" {}x{} does not fit samples of {}; only picture files are resized",
                                 overrides.size->height, overrides.size->width, describe(data.shape)));
  }
  data.shape = *shape;
}

void make_compatible(Dataset& train, Dataset& test, const char* name) {
  if (train.shape.size() != test.shape.size()) {
    throw InputError(fmt::format("the training samples are {} but the {} samples are {}",
                                 describe(train.shape), name, describe(test.shape)));
  }
  if (train.has_classes() != test.has_classes() || train.target_width != test.target_width) {
    throw InputError(fmt::format("the training and {} data have different kinds of target", name));
  }
  if (train.classes != test.classes) {
    respell_classes(test, train.classes);
    std::vector<std::string> classes = train.classes;
    classes.insert(classes.end(), test.classes.begin(), test.classes.end());
    classes = order_classes(classes);
    if (classes.size() == train.classes.size()) classes = train.classes;
    relabel(train, classes);
    relabel(test, classes);
  }
}

}  // namespace

Path resolve_data_path(const std::string& name) {
  if (name == "mnist") return bundled_mnist();
  if (!fs::exists(name)) throw InputError(fmt::format("{}: no such file or folder", name));
  const Path path(name);
  return path.has_parent_path() || fs::is_directory(path) ? path : "." / path;
}

TestData load_test_data(const std::string& name, const ReadOptions& options, Notes& notes) {
  const Path path = resolve_data_path(name);
  std::optional<Dataset> data =
      fs::is_directory(path) ? std::nullopt : read_idx_split(files_near(path), options, path);
  bool is_test_split = false;
  if (!data) {
    Splits splits = read_path(path, options);
    notes.insert(notes.end(), splits.notes.begin(), splits.notes.end());
    is_test_split = splits.test.has_value();
    data = splits.test ? std::move(*splits.test) : std::move(splits.train);
  }
  if (options.needs_targets) require_targets(*data, name);
  return {std::move(*data), is_test_split};
}

TrainingData load_training_data(const DataRequest& request) {
  Splits splits = read_path(resolve_data_path(request.path), request.reading);
  require_targets(splits.train, request.path);
  if (!request.reading.like) heed_overrides(splits.train, request.reading.overrides);
  if (!request.reading.group.empty() && splits.train.groups.empty())
    throw InputError(setting("group") + " is for a table's column, and this is no table");
  if (!request.reading.sample_weight.empty() && splits.train.weights.empty())
    throw InputError(setting("sample_weight") + " is for a table's column, and this is no table");
  std::optional<Dataset> validation;
  if (!request.validation_path.empty())
    validation =
        load_test_data(request.validation_path, like(splits.train, request.reading), splits.notes).data;
  if (!request.test_path.empty())
    splits.test = load_test_data(request.test_path, like(splits.train, request.reading), splits.notes).data;
  if (splits.test && splits.test->outputs() == 0) splits.test.reset();
  if (!splits.test) {
    constexpr int kOneIn = 5;
    const int count = splits.train.count;
    if (count < 2) throw InputError(fmt::format("{}: one sample is too few to train and test", request.path));
    Parts parts = hold_out(splits.train, std::max(1, count / kOneIn), request.reading.conventions().hold_out,
                           splits.notes);
    splits.train = std::move(parts.kept);
    splits.test = std::move(parts.held);
    splits.test->weights.clear();  // `evaluate` gives the same score
    splits.notes.emplace_back(
        fmt::format("no test split: holding out {} of {} samples, the same ones in every run",
                    splits.test->count, count));
  }
  // The second may bring classes that the first has to get too.
  if (validation) make_compatible(splits.train, *validation, "validation");
  make_compatible(splits.train, *splits.test, "test");
  if (validation) make_compatible(splits.train, *validation, "validation");
  return {std::move(splits.train), std::move(*splits.test), std::move(splits.notes), std::move(validation)};
}

}  // namespace nnladder
