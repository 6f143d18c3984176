#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <utility>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "common/workflow/scorer.hpp"

namespace nnladder {
namespace {

// A spreadsheet runs a cell that starts like a formula, quoted or not. An apostrophe makes it text.
std::string csv_cell(std::string text) {
  if (prints_to_a_terminal()) text = printable(text);
  const std::string_view start = trim(text).substr(0, 1);
  const bool like_formula =
      start.find_first_of("=+-@") == 0 || text.starts_with('\t') || text.starts_with('\r');
  if (like_formula && text.find_first_not_of("-.0123456789") != std::string::npos) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

// With --id, the columns are those of a submission: the identifier and the target, under their own names.
std::string csv_header(const TrainedNetwork& network, const Options& options) {
  const Schema& schema = network.schema;
  const std::string& id = options.inputs.id;
  const bool names_target = !id.empty() && !schema.target_name.empty() && schema.label_positions.size() <= 1;
  std::string header = id.empty() ? "input" : csv_cell(id);
  if (network.has_classes()) {
    header +=
        "," + (names_target ? csv_cell(schema.target_name) : "label") + (id.empty() ? ",probability" : "");
    for (std::size_t c = 0; options.probabilities && c < schema.classes.size(); ++c)
      header += "," + csv_cell(schema.classes[c]);
    return header;
  }
  const int values = network.model().outputs();
  if (values == 1) return header + "," + (names_target ? csv_cell(schema.target_name) : "value");
  const std::vector<std::string> names = split(schema.target_name, ',');
  for (int i = 0; i < values; ++i)
    header += "," + (!id.empty() && std::ssize(names) == values ? csv_cell(names[i])
                                                                : fmt::format("value{}", i + 1));
  return header;
}

// With seven digits of the targets' spread, however far that lies from zero.
std::string csv_values(const std::vector<double>& values, const Scaling& targets) {
  std::string cells;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double offset = targets.means.empty() ? 0 : std::abs(targets.means[i]) / targets.deviations[i];
    const auto digits = static_cast<int>(std::min(17.0, 7 + std::log10(1 + offset)));
    cells += fmt::format("{}{:.{}g}", i > 0 ? "," : "", values[i], digits);
  }
  return cells;
}

// An answer that is not finite gives empty cells.
std::string csv_row(const std::string& name, const Answer& answer, const double* logits,
                    const TrainedNetwork& network, const Options& options) {
  std::string cells =
      network.has_classes() ? csv_cell(answer.label) : csv_values(answer.values, network.schema.targets);
  if (network.has_classes() && options.inputs.id.empty()) cells += fmt::format(",{:.4f}", answer.probability);
  if (options.probabilities) cells += fmt::format(",{:.6g}", fmt::join(network.probabilities(logits), ","));
  if (!answer.is_finite()) std::erase_if(cells, [](char c) { return c != ','; });
  return csv_cell(name) + "," + cells;
}

Json json_row(const std::string& name, const Answer& answer, const double* logits,
              const TrainedNetwork& network, const Options& options) {
  if (!network.has_classes()) return {{"input", name}, {"values", answer.values}};
  Json row = {{"input", name},
              {"label", answer.is_finite() ? Json(answer.label) : Json()},
              {"probability", answer.probability},
              {"logits", answer.values}};
  if (options.probabilities) row["probabilities"] = network.probabilities(logits);
  return row;
}

// Each row is printed as its batch arrives, so that no more than a batch of answers is held.
void print_answers(const Scorer& scorer, const std::vector<InputGroup>& groups, const Options& options) {
  const TrainedNetwork& network = scorer.network();
  if (options.json) {
    fmt::print(R"({{"stage":{},"precision":{},"classes":{},"predictions":[)", dump(scorer.stage()),
               dump(name_of(scorer.precision())), dump(network.schema.classes));
  } else {
    fmt::print("{}\n", csv_header(network, options));
  }
  const char* separator = "";
  std::vector<std::string> overflowed;
  for (const InputGroup& group : groups) {
    scorer.predict(group.data, row_by_row(network.model(), [&](int sample, const double* logits) {
                     const std::string name = group.name_of(sample);
                     const Answer answer = network.answer(logits);
                     if (!answer.is_finite()) overflowed.push_back(name);
                     if (!options.json)
                       return fmt::print("{}\n", csv_row(name, answer, logits, network, options));
                     fmt::print("{}{}", std::exchange(separator, ","),
                                dump(json_row(name, answer, logits, network, options)));
                   }));
  }
  if (options.json) fmt::print("]}}\n");
  if (!overflowed.empty())
    throw InputError("no answer for " + describe_list(overflowed) +
                     ": the values are too large for the model");
}

}  // namespace

void predict_command(const Options& options, const Stages& stages) {
  const Config& config = options.config;
  if (config.weights.empty() || options.inputs.paths.empty())
    throw InputError("predict needs --weights FILE and at least one input");
  const WeightsFile file(config.weights);
  InputRequest request = options.inputs;
  request.label = options.data.reading.label;
  request.overrides = options.data.reading.overrides;
  Notes notes;
  std::vector<InputGroup> groups = read_inputs(request, file.schema(), notes);
  const auto network = std::make_shared<TrainedNetwork>(
      TrainedNetwork::from(file, config.model, groups.front().data, config.normalize));
  if (options.probabilities && !network->has_classes())
    throw InputError("--probabilities needs classes, and the model predicts real numbers");
  conform(groups, network->schema, notes);
  print_notes(notes);
  print_answers(Scorer(network, config.placement, stages, config.test_views), groups, options);
}

}  // namespace nnladder
