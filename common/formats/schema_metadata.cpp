#include "common/formats/schema_metadata.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/formats/json_names.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {

// These member names are the file format's keys: renaming one needs a new format version.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scaling, means, deviations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InputColumn, name, position, is_text, categories, flags_gaps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Conventions, hold_out, keeps_doubles, turns_emnist_tables,
                                   keeps_light_strokes, checksums_one_hot)

namespace {

using nlohmann::json;

constexpr const char* kPreprocessorKey = "preprocessor";

std::string dump(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

bool is_sound(const Scaling& scaling) {
  return scaling.means.size() == scaling.deviations.size() &&
         std::ranges::all_of(scaling.deviations, [](double deviation) { return deviation > 0; });
}

// Each column and label has a place of its own in the file, if that is known.
bool has_sound_layout(const Schema& schema) {
  if (schema.file_width <= 0) return schema.file_width == 0 && schema.label_positions.empty();
  std::vector<int> places = schema.label_positions;
  for (const InputColumn& column : schema.columns) places.push_back(column.position);
  std::ranges::sort(places);
  return places.empty() || (places.front() >= 0 && places.back() < schema.file_width &&
                            std::ranges::adjacent_find(places) == places.end());
}

bool is_sound(const Schema& schema) {
  const auto [channels, height, width] = schema.shape;
  if (std::min({channels, height, width}) < 1 || 1.0 * channels * height * width > limits::kValuesPerSample)
    return false;
  std::int64_t inputs = 0;
  for (const InputColumn& column : schema.columns) inputs += column.inputs();
  const bool is_scaled = !schema.bytes && std::cmp_equal(schema.features.means.size(), schema.shape.size());
  return is_sound(schema.features) && is_sound(schema.targets) && has_sound_layout(schema) &&
         (schema.columns.empty() || inputs == schema.shape.size()) && (schema.is_plain() || !schema.bytes) &&
         (schema.summaries.empty() ||
          (is_scaled && std::cmp_equal(schema.summaries.size(), schema.raw_shape().size())));
}

// What few columns have is written only for those, since a table may have very many.
json stored_form(const InputColumn& column) {
  json stored = column;
  if (column.is_date) stored["calendar"] = column.calendar;
  if (column.notation.date_order) stored["date_order"] = *column.notation.date_order;
  if (!column.notation.unit.empty()) stored["unit"] = column.notation.unit;
  if (!column.matches_spellings) stored["matches_spellings"] = false;
  return stored;
}

InputColumn parse_column(const json& stored) {
  auto column = stored.get<InputColumn>();
  column.is_date = stored.contains("calendar") && !column.is_text;
  if (column.is_date) stored["calendar"].get_to(column.calendar);
  if (stored.contains("date_order")) column.notation.date_order = stored["date_order"].get<DateOrder>();
  column.notation.unit = stored.value("unit", "");
  column.matches_spellings = stored.value("matches_spellings", true);
  return column;
}

void parse_preprocessor(const json& stored, Schema& schema) {
  for (const json& column : stored.at("columns")) schema.columns.push_back(parse_column(column));
  for (const json& one : stored.at("summaries"))
    schema.summaries.push_back({one.at(0), one.at(1), one.at(2), one.at(3)});
  stored.at("file_width").get_to(schema.file_width);
  stored.at("label_positions").get_to(schema.label_positions);
  stored.at("conventions").get_to(schema.conventions);
  schema.sixteen_bits = stored.value("sixteen_bits", false);
  schema.test_flip = stored.value("test_flip", false);
  schema.test_shift = std::max(0, stored.value("test_shift", 0));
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
  json stored = {{"columns", json::array()},
                 {"summaries", json::array()},
                 {"conventions", schema.conventions},
                 {"file_width", has_layout ? schema.file_width : 0},
                 {"label_positions", has_layout ? schema.label_positions : std::vector<int>()}};
  for (const InputColumn& column : schema.columns) stored["columns"].push_back(stored_form(column));
  for (const auto& [low, high, typical, gap_share] : schema.summaries)
    stored["summaries"].push_back({low, high, typical, gap_share});
  if (schema.sixteen_bits) stored["sixteen_bits"] = true;
  if (schema.test_flip) stored["test_flip"] = true;
  if (schema.test_shift > 0) stored["test_shift"] = schema.test_shift;
  if (schema.range) stored["pixel_range"] = {schema.range->low, schema.range->high};
  if (std::ranges::all_of(schema.classes, is_utf8)) return stored;
  for (const std::string& name : schema.classes)
    stored["class_bytes"].push_back(std::vector<std::uint8_t>(name.begin(), name.end()));
  return stored;
}

}  // namespace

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
  metadata[kPreprocessorKey] = dump(preprocessor_of(schema));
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
  parse_preprocessor(json::parse(metadata.at(kPreprocessorKey)), schema);
  if (!is_sound(schema)) throw std::out_of_range("schema");
  return schema;
}

}  // namespace nnladder
