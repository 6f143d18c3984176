#include "common/workflow/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/formats/picture.hpp"
#include "common/formats/picture_folders.hpp"
#include "common/workflow/trained.hpp"

namespace nnladder {
namespace {

ReadOptions options_for(const InputRequest& request, const std::optional<Schema>& schema) {
  const ReadOptions options{.label = request.label, .id = request.id, .prepares_pictures = !request.raw};
  return schema ? options.matching(*schema) : options;
}

Schema schema_of_digits() {
  Schema schema;
  schema.shape = kDigitShape;
  schema.digits = true;
  return schema;
}

bool takes(const WeightsFile& file, const std::string& layers, const Shape& shape) {
  try {
    return !file.parameters(model_for(layers, &file, shape, file.outputs())).empty();
  } catch (const InputError&) {
    return false;
  }
}

bool is_one_picture(const Path& path) {
  return std::filesystem::is_regular_file(path) && (has_picture_name(path) || is_picture(read_file(path)));
}

// It is easy to divide the training pixels by 255, and to forget that for the next ones.
void note_other_scale(const Dataset& data, const PixelRange& trained, Notes& notes) {
  constexpr double kFarBeyond = 8;  // times the range
  double highest = data.bytes.empty() ? largest_feature(data) : std::ranges::max(data.bytes);
  for (const Column& column : data.table.columns) {
    for (const double value : column.numbers) highest = std::fmax(highest, value);
  }
  if (highest < std::max(-trained.low, trained.high) + kFarBeyond * (trained.high - trained.low)) return;
  notes.emplace_back(fmt::format(
      "these pixels reach {:g}, but the model was trained on pixels from {:g} to {:g}; scale them alike",
      highest, trained.low, trained.high));
}

}  // namespace

std::string InputGroup::name_of(int sample) const {
  return data.sample_names.empty() ? fmt::format("{}:{}", path, sample + 1) : data.sample_names[sample];
}

std::vector<InputGroup> read_inputs(const InputRequest& request, const std::optional<Schema>& schema,
                                    Notes& notes) {
  ReadOptions reading = options_for(request, schema);
  reading.needs_targets = false;
  const ReadOptions for_pictures = schema ? reading : reading.matching(schema_of_digits());
  std::vector<InputGroup> groups;
  for (const std::string& path : request.paths) {
    if (is_one_picture(path)) {
      if (groups.empty() || !groups.back().data.from_picture_files) groups.push_back({{}, path});
      add_picture(path, for_pictures, groups.back().data);
      continue;
    }
    Dataset data =
        std::filesystem::is_directory(path) ? read_loose_pictures(path, for_pictures, notes) : Dataset();
    if (data.count == 0) data = load_test_data(path, reading, notes).data;
    if (!request.id.empty() && data.sample_names.empty())
      throw InputError(path + ": is not a table, so it has no column for " + setting("id"));
    data.drop_targets();
    groups.push_back({std::move(data), path});
  }
  return groups;
}

TestData read_labelled(const InputRequest& request, const std::optional<Schema>& schema, int outputs,
                       Notes& notes) {
  ReadOptions reading = options_for(request, schema);
  if (!schema) reading.task = {outputs == 1 ? Task::kRegression : Task::kClasses, true};
  return load_test_data(request.paths.front(), reading, notes);
}

TestData read_labelled(const InputRequest& request, const WeightsFile& file, const std::string& layers,
                       Notes& notes) {
  TestData test = read_labelled(request, file.schema(), file.outputs(), notes);
  if (file.schema() || !test.data.from_picture_files || takes(file, layers, test.data.shape) ||
      !takes(file, layers, kDigitShape))
    return test;
  notes.clear();
  return read_labelled(request, schema_of_digits(), file.outputs(), notes);
}

void conform_input(Dataset& data, const Schema& schema, Notes& notes) {
  if (schema.range) note_other_scale(data, *schema.range, notes);
  conform(data, schema);
  if (const std::vector<int> far = far_samples(data, schema); !far.empty())
    notes.emplace_back(describe_far_samples(data, far) + ", so the answer means nothing");
}

void conform(std::vector<InputGroup>& groups, const Schema& schema, Notes& notes) {
  for (InputGroup& group : groups) {
    try {
      conform_input(group.data, schema, notes);
    } catch (const InputError& error) {
      throw InputError(group.path + ": " + error.message());
    }
  }
}

}  // namespace nnladder
