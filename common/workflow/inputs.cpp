#include "common/workflow/inputs.hpp"

#include <fmt/format.h>

#include "common/data/conform.hpp"
#include "common/data/drift.hpp"
#include "common/error.hpp"
#include "common/formats/picture.hpp"
#include "common/formats/picture_folders.hpp"
#include "common/workflow/model_choice.hpp"

namespace nnladder {
namespace {

ReadOptions options_for(const InputRequest& request, const std::optional<Schema>& schema) {
  const ReadOptions options{.label = request.label,
                            .id = request.id,
                            .overrides = request.overrides,
                            .prepares_pictures = !request.raw};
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
    Schema schema;
    schema.shape = shape;
    return !file.parameters(model_for(layers, &file, schema, file.outputs())).empty();
  } catch (const InputError&) {
    return false;
  }
}

bool is_one_picture(const Path& path) {
  return std::filesystem::is_regular_file(path) && (has_picture_name(path) || is_picture(read_file(path)));
}

}  // namespace

std::string InputGroup::name_of(int sample) const {
  return data.sample_names.empty() ? fmt::format("{}:{}", path, sample + 1) : data.sample_names[sample];
}

std::vector<InputGroup> read_inputs(const InputRequest& request, const std::optional<Schema>& schema,
                                    Notes& notes) {
  ReadOptions reading = options_for(request, schema);
  reading.needs_targets = false;
  const Schema of_pictures = schema ? *schema : schema_of_digits();
  const ReadOptions for_pictures = schema ? reading : reading.matching(of_pictures);
  std::vector<InputGroup> groups;
  for (const std::string& path : request.paths) {
    if (is_one_picture(path)) {
      if (groups.empty() || !groups.back().data.from_picture_files) groups.push_back({{}, path});
      add_picture(path, of_pictures, for_pictures.prepares_pictures, groups.back().data);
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
  take_model_columns(data, schema, notes);
  note_drift(data, schema, notes);
  conform(data, schema);
  if (!schema.summaries.empty()) return;  // then any value that is far off has been named
  if (const std::vector<int> far = far_samples(data, schema); !far.empty())
    notes.emplace_back(describe_far_samples(data, far) + ", so the answer means nothing");
}

void conform(std::vector<InputGroup>& groups, const Schema& schema, Notes& notes) {
  for (InputGroup& group : groups) {
    try {
      conform_input(group.data, schema, notes);
    } catch (const InputError& error) {
      if (!group.data.source.empty() && std::string_view(error.what()).starts_with(group.data.source)) throw;
      throw InputError(group.path + ": " + error.message());
    }
  }
}

}  // namespace nnladder
