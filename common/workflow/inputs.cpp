#include "common/workflow/inputs.hpp"

#include <fmt/format.h>

#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"
#include "common/formats/load.hpp"
#include "common/formats/picture_folders.hpp"

namespace nnladder {
namespace {

std::vector<Path> pictures_at(const Path& path) {
  if (std::filesystem::is_directory(path)) {
    std::vector<Path> files = files_under(path, 4);
    std::erase_if(files, [](const Path& file) { return !has_picture_name(file); });
    return files;
  }
  const bool one =
      has_picture_name(path) || (std::filesystem::is_regular_file(path) && is_picture(read_file(path)));
  return one ? std::vector{path} : std::vector<Path>();
}

}  // namespace

std::string InputGroup::name_of(int sample) const {
  return pictures ? sources[sample] : fmt::format("{}:{}", sources.front(), sample + 1);
}

std::vector<InputGroup> read_inputs(const InputRequest& request, const std::optional<Schema>& schema) {
  ReadOptions reading = schema ? reading_for(*schema) : ReadOptions();
  reading.label = request.label;
  reading.needs_targets = false;
  const bool as_digit = !request.raw && (!schema || (schema->digits && schema->shape == kDigitShape));
  std::vector<InputGroup> groups;
  for (const std::string& path : request.paths) {
    const std::vector<Path> files = pictures_at(path);
    if (files.empty()) {
      groups.push_back({load_test_data(path, reading), {path}});
      groups.back().data.drop_targets();
    }
    for (const Path& file : files) {
      if (groups.empty() || !groups.back().pictures) groups.emplace_back().pictures = true;
      Dataset& data = groups.back().data;
      data.shape = schema ? schema->shape : kDigitShape;
      const Picture picture = decode_picture(read_file(file), file.string());
      const Bytes sample = as_digit ? fit_digit(picture, file.string()) : fit_picture(picture, data.shape);
      data.bytes.insert(data.bytes.end(), sample.begin(), sample.end());
      ++data.count;
      groups.back().sources.push_back(file.string());
    }
  }
  return groups;
}

Dataset read_labelled(const std::string& path, const std::string& label, const WeightsFile& file) {
  const std::optional<Schema>& schema = file.schema();
  return load_test_data(
      path, schema ? reading_for(*schema, label) : ReadOptions{label, file.outputs() == 1, true, {}});
}

void conform(std::vector<InputGroup>& groups, const Schema& schema) {
  for (InputGroup& group : groups) {
    try {
      conform(group.data, schema);
    } catch (const InputError& error) {
      throw InputError(group.name_of(0) + ": " + error.message());
    }
  }
}

}  // namespace nnladder
