#include <fmt/format.h>
#include <fmt/ranges.h>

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
  const std::string_view start = trim(text).substr(0, 1);
  const bool like_formula =
      start.find_first_of("=+-@") == 0 || text.starts_with('\t') || text.starts_with('\r');
  if (like_formula && text.find_first_not_of("-.0123456789") != std::string::npos) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string csv_header(const TrainedNetwork& network) {
  if (network.has_classes()) return "input,label,probability";
  const int values = network.model.outputs();
  std::string header = "input";
  for (int i = 0; i < values; ++i) header += ",value" + (values > 1 ? std::to_string(i + 1) : "");
  return header;
}

std::string csv_row(const std::string& name, const Answer& answer, bool has_classes) {
  return has_classes ? fmt::format("{},{},{:.4f}", csv_cell(name), csv_cell(answer.label), answer.probability)
                     : fmt::format("{},{:.7g}", csv_cell(name), fmt::join(answer.values, ","));
}

Json json_row(const std::string& name, const Answer& answer, bool has_classes) {
  if (!has_classes) return {{"input", name}, {"values", answer.values}};
  return {{"input", name},
          {"label", answer.label},
          {"probability", answer.probability},
          {"logits", answer.values}};
}

}  // namespace

void predict_command(const Options& options, const Stages& stages) {
  const Config& config = options.config;
  if (config.weights.empty() || options.inputs.paths.empty())
    throw InputError("predict needs --weights FILE and at least one input");
  const WeightsFile file(config.weights);
  InputRequest request = options.inputs;
  request.label = options.data.reading.label;
  std::vector<InputGroup> groups = read_inputs(request, file.schema());
  const auto network =
      std::make_shared<TrainedNetwork>(TrainedNetwork::from(file, config.model, groups.front().data));
  conform(groups, network->schema);
  const Scorer scorer(network, config.placement, stages);

  // Each row is printed as its batch arrives, so that no more than a batch of answers is held.
  if (options.json) {
    fmt::print(R"({{"stage":{},"precision":{},"predictions":[)", dump(scorer.stage()),
               dump(name_of(scorer.precision())));
  } else {
    fmt::print("{}\n", csv_header(*network));
  }
  const char* separator = "";
  for (const InputGroup& group : groups) {
    scorer.predict(group.data, row_by_row(network->model, [&](int sample, const double* logits) {
                     const std::string name = group.name_of(sample);
                     const Answer answer = network->answer(logits);
                     if (!options.json)
                       return fmt::print("{}\n", csv_row(name, answer, network->has_classes()));
                     fmt::print("{}{}", std::exchange(separator, ","),
                                dump(json_row(name, answer, network->has_classes())));
                   }));
  }
  if (options.json) fmt::print("]}}\n");
}

}  // namespace nnladder
