#include "common/formats/migrate.hpp"

#include "common/json.hpp"

namespace nnladder {
namespace {

using nlohmann::json;

// The first release had only columns of numbers, which it knew by name. It rounded them to floats before it
// scaled them, and read a table of EMNIST's pictures as it came.
json preprocessor_of_first_release(const Metadata& metadata) {
  json columns = json::array();
  const json names = json::parse(metadata.at("columns"));
  for (const json& name : names.at("features")) {
    columns.push_back({{"name", name},
                       {"position", columns.size()},
                       {"is_text", false},
                       {"categories", json::array()},
                       {"flags_gaps", false}});
  }
  return {
      {"columns", columns},
      {"file_width", 0},
      {"label_positions", json::array()},
      {"conventions", {{"hold_out", "at-random"}, {"keeps_doubles", false}, {"turns_emnist_tables", false}}}};
}

// Before format 4, a file knew only a column's mean and deviation, and whether it had gaps.
json estimated_summaries(const json& columns, const Metadata& metadata) {
  constexpr double kDeviationsWide = 10;
  const json normalization = json::parse(metadata.at("normalization"));
  const json& means = normalization.at("features").at("means");
  const json& deviations = normalization.at("features").at("deviations");
  const json shape = json::parse(metadata.at("input_shape"));
  json summaries = json::array();
  if (normalization.at("bytes") == true || shape != json{means.size(), 1, 1}) return summaries;
  for (std::size_t input = 0; input < means.size();) {
    const json column = columns.empty() ? json::object() : columns.at(summaries.size());
    const bool has_gaps = column.value("flags_gaps", false);
    const double mean = means.at(input);
    const double reach = kDeviationsWide * deviations.at(input).get<double>();
    summaries.push_back({mean - reach, mean + reach, 0, has_gaps ? 0.5 : 0});
    input += (column.value("is_text", false) ? column.at("categories").size() : 1) +
             static_cast<std::size_t>(has_gaps);
  }
  return summaries;
}

}  // namespace

void migrate(Metadata& metadata, int version) {
  if (version >= 4) return;
  json preprocessor = metadata.contains("preprocessor") ? json::parse(metadata.at("preprocessor"))
                                                        : preprocessor_of_first_release(metadata);
  preprocessor.emplace(
      "conventions", json{{"hold_out", "by-class"}, {"keeps_doubles", true}, {"turns_emnist_tables", true}});
  preprocessor["conventions"]["keeps_light_strokes"] = false;
  preprocessor["conventions"]["checksums_one_hot"] = true;
  preprocessor["summaries"] = estimated_summaries(preprocessor.at("columns"), metadata);
  // Only the 256 commonest categories were kept, so another spelling of one was in training an unknown word.
  for (json& column : preprocessor.at("columns"))
    column["matches_spellings"] = column.at("categories").size() < 256;
  metadata["preprocessor"] = preprocessor.dump();
}

}  // namespace nnladder
