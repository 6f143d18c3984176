#include "app/summary.hpp"

#include <fmt/format.h>

#include "common/text.hpp"

namespace nnladder {
namespace {

std::string label_of(const Plan& plan) {
  if (!plan.schema.target_name.empty()) return plan.schema.target_name;
  std::vector<std::string> numbers;
  numbers.reserve(plan.job.data->table.label_positions.size());
  for (const int position : plan.job.data->table.label_positions) numbers.push_back(title_of("", position));
  return describe_list(numbers);
}

std::vector<std::string> titles_with(const Schema& schema, bool InputColumn::* property) {
  std::vector<std::string> titles;
  for (const InputColumn& column : schema.columns) {
    if (column.*property) titles.push_back(title_of(column.name, column.position));
  }
  return titles;
}

std::string scaling_of(const Schema& schema) {
  const Scaling& scaling = schema.features;
  if (scaling.means.empty()) return schema.bytes ? "divided by 255" : "as they are";
  if (schema.bytes)
    return fmt::format("divided by 255, less {:.4g}, divided by {:.4g}", scaling.means.front(),
                       scaling.deviations.front());
  return schema.shape.is_vector() ? "standardized" : "centred and scaled";
}

}  // namespace

Json summary_as_json(const Plan& plan) {
  const Schema& schema = plan.schema;
  const std::string label = label_of(plan);
  return {{"label", label.empty() ? Json() : Json(label)},
          {"task", schema.classes.empty() ? "regression" : "classification"},
          {"classes", schema.classes},
          {"shape", {schema.shape.channels, schema.shape.height, schema.shape.width}},
          {"scaling", scaling_of(schema)},
          {"dropped", plan.job.data->dropped},
          {"encoded", titles_with(schema, &InputColumn::is_text)},
          {"dates", titles_with(schema, &InputColumn::is_date)},
          {"imputed", titles_with(schema, &InputColumn::flags_gaps)},
          {"samples",
           {{"train", plan.job.data->count},
            {"validation", plan.validation ? plan.validation->count : 0},
            {"test", plan.data.test->count}}}};
}

std::vector<std::string> summary_as_lines(const Plan& plan) {
  constexpr std::size_t kMostNamed = 30;
  const Schema& schema = plan.schema;
  const std::string label = label_of(plan);
  const std::string task = schema.classes.empty() ? "regression"
                                                  : fmt::format("{} classes: {}", schema.classes.size(),
                                                                describe_list(schema.classes, kMostNamed));
  std::vector<std::string> lines{
      (label.empty() ? "" : fmt::format("label column {}; ", label)) + task,
      fmt::format("inputs: {} {}, {}", describe(schema.shape), schema.shape.is_vector() ? "values" : "pixels",
                  scaling_of(schema))};
  for (const auto& [heading, titles] :
       {std::pair{"dropped", plan.job.data->dropped},
        {"one-hot encoded", titles_with(schema, &InputColumn::is_text)},
        {"read as dates", titles_with(schema, &InputColumn::is_date)},
        {"imputed and flagged", titles_with(schema, &InputColumn::flags_gaps)}}) {
    if (!titles.empty()) lines.push_back(fmt::format("{}: {}", heading, describe_list(titles, kMostNamed)));
  }
  return lines;
}

}  // namespace nnladder
