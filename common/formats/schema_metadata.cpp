#include "common/formats/schema_metadata.hpp"

#include <algorithm>
#include <cmath>

#include "common/json.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {

// These member names are the file format's keys: renaming one needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, means, deviations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputColumn, name, position, is_text, categories, flags_gaps)

namespace {

using nlohmann::json;

// The first release wrote no such entry, and passes over it.
constexpr const char* kPreprocessorKey = "preprocessor";

std::string dump(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

bool is_sound(const Scaling& scaling) {
  return scaling.means.size() == scaling.deviations.size() &&
         std::ranges::all_of(scaling.deviations, [](double deviation) { return deviation > 0; });
}

bool is_sound(const Schema& schema) {
  const auto [channels, height, width] = schema.shape;
  if (std::min({channels, height, width}) < 1 || 1.0 * channels * height * width > limits::kValuesPerSample)
    return false;
  std::int64_t inputs = 0;
  for (const InputColumn& column : schema.columns) inputs += column.inputs();
  const auto is_in_file = [&](int c) { return c >= 0 && (c < schema.file_width || schema.first_release); };
  return is_sound(schema.features) && is_sound(schema.targets) && schema.file_width >= 0 &&
         (schema.columns.empty() || inputs == schema.shape.size()) &&
         (schema.file_width == 0 ||
          std::ranges::all_of(schema.columns, is_in_file, &InputColumn::position)) &&
         std::ranges::all_of(schema.label_positions, is_in_file);
}

void parse_preprocessor(const json& stored, Schema& schema) {
  stored.at("columns").get_to(schema.columns);
  stored.at("file_width").get_to(schema.file_width);
  stored.at("label_positions").get_to(schema.label_positions);
  if (stored.contains("pixel_range"))
    schema.range = {stored["pixel_range"].at(0), stored["pixel_range"].at(1)};
  if (!stored.contains("class_bytes")) return;
  for (std::size_t c = 0; c < schema.classes.size(); ++c) {
    const auto bytes = stored["class_bytes"].at(c).get<std::vector<std::uint8_t>>();
    schema.classes[c].assign(bytes.begin(), bytes.end());
  }
}

json preprocessor_of(const Schema& schema) {
  // A table of pixels gives the same file as those pictures in any other format.
  const bool has_layout = !schema.columns.empty();
  json stored = {{"columns", schema.columns},
                 {"file_width", has_layout ? schema.file_width : 0},
                 {"label_positions", has_layout ? schema.label_positions : std::vector<int>()}};
  if (schema.range) stored["pixel_range"] = {schema.range->low, schema.range->high};
  if (std::ranges::all_of(schema.classes, is_utf8)) return stored;
  for (const std::string& name : schema.classes)
    stored["class_bytes"].push_back(std::vector<std::uint8_t>(name.begin(), name.end()));
  return stored;
}

}  // namespace

int format_for(const Schema& schema) {
  return schema.is_plain() && byte_scale_of(schema).is_plain() && !schema.range ? 1 : 2;
}

Metadata metadata_of(const Schema& schema) {
  std::vector<std::string> names;
  names.reserve(schema.columns.size());
  for (const InputColumn& column : schema.columns) names.push_back(column.name);
  if (std::ranges::all_of(names, &std::string::empty)) names.clear();
  Metadata metadata{{"input_shape", dump({schema.shape.channels, schema.shape.height, schema.shape.width})},
                    {"classes", dump(schema.classes)},
                    {"columns", dump({{"features", names}, {"target", schema.target_name}})},
                    {"normalization", dump({{"bytes", schema.bytes},
                                            {"digits", schema.digits},
                                            {"features", schema.features},
                                            {"targets", schema.targets}})}};
  if (!schema.first_release) metadata[kPreprocessorKey] = dump(preprocessor_of(schema));
  return metadata;
}

Schema parse_schema(const Metadata& metadata) {
  const auto sides = json::parse(metadata.at("input_shape")).get<std::array<int, 3>>();
  const json normalization = json::parse(metadata.at("normalization"));
  const json columns = json::parse(metadata.at("columns"));
  Schema schema;
  schema.shape = {sides[0], sides[1], sides[2]};
  normalization.at("bytes").get_to(schema.bytes);
  normalization.at("digits").get_to(schema.digits);
  normalization.at("features").get_to(schema.features);
  normalization.at("targets").get_to(schema.targets);
  json::parse(metadata.at("classes")).get_to(schema.classes);
  columns.at("target").get_to(schema.target_name);
  schema.first_release = !metadata.contains(kPreprocessorKey);
  if (schema.first_release) {
    for (const json& name : columns.at("features"))
      schema.columns.push_back({name, static_cast<int>(schema.columns.size())});
  } else {
    parse_preprocessor(json::parse(metadata.at(kPreprocessorKey)), schema);
  }
  if (!is_sound(schema)) throw std::out_of_range("schema");
  return schema;
}

}  // namespace nnladder
