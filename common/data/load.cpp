#include "common/data/load.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/data/cifar.hpp"
#include "common/data/classes.hpp"
#include "common/data/idx.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

namespace fs = std::filesystem;

// Beside the program if it was installed or built in the source tree, else where the sources were.
Path bundled_mnist() {
  std::error_code ignored;
  const Path program_folder = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  for (const Path& folder : {program_folder / "../share/nnladder/mnist", program_folder / "../data/mnist",
                             Path(NNL_SOURCE_DIR) / "data/mnist"}) {
    if (fs::is_directory(folder)) return folder.lexically_normal();
  }
  throw InputError("cannot find the bundled MNIST files; give --data PATH");
}

Path resolve(const std::string& name) {
  if (name == "mnist") return bundled_mnist();
  if (!fs::exists(name)) throw InputError(fmt::format("{}: no such file or folder", name));
  const Path path(name);
  return path.has_parent_path() || fs::is_directory(path) ? path : "." / path;
}

// Sorted, down to `depth` folders below.
std::vector<Path> files_under(const Path& folder, int depth) {
  std::vector<Path> files;
  constexpr auto kOptions =
      fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(folder, kOptions), end; entry != end; ++entry) {
    std::error_code broken_link;
    const bool hidden = entry->path().filename().string().starts_with('.');
    if (hidden || entry.depth() >= depth) entry.disable_recursion_pending();
    if (!hidden && entry->is_regular_file(broken_link)) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

// Where the other files of an IDX set may lie.
std::vector<Path> files_near(const Path& file) {
  const Path folder = file.parent_path();
  const bool in_own_folder = folder.filename().string().find("idx") != std::string::npos;
  return in_own_folder && folder.has_parent_path() ? files_under(folder.parent_path(), 1)
                                                   : files_under(folder, 0);
}

Splits read_folder(const Path& folder) {
  // The nearest set wins, so that a stray copy further down does not make the choice ambiguous.
  constexpr int kDeepest = 3;
  for (int depth = 0; depth <= kDeepest; ++depth) {
    const std::vector<Path> files = files_under(folder, depth);
    if (auto splits = read_idx_set(files)) return std::move(*splits);
    if (auto splits = read_cifar_set(files)) return std::move(*splits);
  }
  throw InputError(fmt::format(
      "{}: found no data; expected IDX files such as train-images-idx3-ubyte, or CIFAR .bin files",
      folder.string()));
}

Splits read_path(const Path& path) {
  if (fs::is_directory(path)) return read_folder(path);
  if (auto splits = read_idx_set(files_near(path), path)) return std::move(*splits);
  if (path.extension() == ".bin" || path.stem().extension() == ".bin") {
    return {read_cifar_files({&path, 1}), std::nullopt, {}};
  }
  read_file(path);  // names a failed download
  throw InputError(fmt::format(
      "{}: is not a data set; expected an IDX file named like train-images-idx3-ubyte, or a CIFAR .bin file",
      path.string()));
}

Dataset read_test_split(const Path& path) {
  if (!fs::is_directory(path)) {
    if (auto data = read_idx_split(files_near(path), path)) return std::move(*data);
  }
  Splits splits = read_path(path);
  return splits.test ? std::move(*splits.test) : std::move(splits.train);
}

void make_compatible(Dataset& train, Dataset& test) {
  if (train.shape != test.shape) {
    throw InputError(fmt::format("the training samples are {} but the test samples are {}",
                                 describe(train.shape), describe(test.shape)));
  }
  if (train.bytes.empty() != test.bytes.empty()) {
    throw InputError("one of the training and test data holds bytes and the other real numbers");
  }
  if (train.has_classes() != test.has_classes() || train.target_width != test.target_width) {
    throw InputError("the training and test data have different kinds of target");
  }
  if (train.classes != test.classes) {
    std::vector<std::string> classes = train.classes;
    classes.insert(classes.end(), test.classes.begin(), test.classes.end());
    classes = order_classes(classes);
    if (classes.size() == train.classes.size()) classes = train.classes;
    relabel(train, classes);
    relabel(test, classes);
  }
}

}  // namespace

TrainingData load_training_data(const DataRequest& request) {
  Splits splits = read_path(resolve(request.path));
  if (!request.test_path.empty()) splits.test = read_test_split(resolve(request.test_path));
  if (!splits.test) {
    constexpr int kOneIn = 5;
    const int count = splits.train.count;
    if (count < 2) throw InputError(fmt::format("{}: one sample is too few to train and test", request.path));
    splits.test = hold_out(splits.train, std::max(1, count / kOneIn));
    splits.notes.push_back(
        fmt::format("no test split: holding out {} of {} samples, the same ones in every run",
                    splits.test->count, count));
  }
  make_compatible(splits.train, *splits.test);
  return {std::move(splits.train), std::move(*splits.test), std::move(splits.notes)};
}

}  // namespace nnladder
