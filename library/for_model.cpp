// A Data is read before it meets any model, so its columns and its hold-out follow from its own values. A
// model that was trained before may read others, or may have held out other samples.
#include "library/contents.hpp"

namespace nnladder {
namespace {

bool is_read_as(const Dataset& data, const Schema& model) {
  return std::ranges::equal(data.table.columns, model.columns,
                            [](const Column& column, const InputColumn& input) {
                              return column.name == input.name && column.is_text() == input.is_text &&
                                     column.is_date == input.is_date;
                            });
}

bool can_be_read_again(const std::string& path) {
  return path == DataRequest().path || std::filesystem::is_regular_file(path) ||
         std::filesystem::is_directory(path);
}

}  // namespace

SharedDataset Data::Contents::train_as_given() const {
  if (originals.empty() || train->table.columns.empty()) return train;
  Dataset data = *train;
  std::vector<Column>& columns = data.table.columns;
  std::erase_if(columns, [&](const Column& column) {
    return std::ranges::count(originals, column.position, &Column::position) > 0;
  });
  columns.insert(columns.end(), originals.begin(), originals.end());
  std::ranges::sort(columns, {}, &Column::position);
  return share(std::move(data));
}

SplitData Data::Contents::for_model(const Schema& model, bool resumes) const {
  SplitData splits = *this;
  if (is_read_as(*train, model) && (!resumes || model.conventions == Conventions())) return splits;
  const auto is_gone = [](const std::string& path) { return !path.empty() && !can_be_read_again(path); };
  if (!can_be_read_again(files.path) || is_gone(files.test_path) || is_gone(files.validation_path)) {
    splits.train = train_as_given();
    if (splits.train != train) splits.notes.clear();
    return splits;
  }
  splits =
      SplitData::load({files.path, files.test_path, files.reading.matching(model), files.validation_path});
  if (files.validation_path.empty()) splits.validation = validation;
  if (has_other_test) splits.test = test;
  return splits;
}

SplitData Data::Contents::for_run(const Config& config) const {
  const std::string& path = config.resume.empty() ? config.weights : config.resume;
  const std::optional<Schema> model = path.empty() ? std::nullopt : WeightsFile(path).schema();
  return model ? for_model(*model, !config.resume.empty()) : SplitData(*this);
}

}  // namespace nnladder
