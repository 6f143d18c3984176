#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/output.hpp"
#include "app/trained.hpp"
#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"
#include "common/formats/picture_folders.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

// Samples that go through the network together, and what to call each.
struct Group {
  Dataset data;
  std::vector<std::string> names;
};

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

std::vector<Group> read_inputs(const Options& options, const std::optional<Schema>& schema) {
  ReadOptions reading = schema ? schema->read_options() : ReadOptions();
  reading.label = options.data.reading.label;
  reading.needs_targets = false;
  const bool as_digit = !options.raw && (!schema || (schema->digits && schema->shape == kDigitShape));
  std::vector<Group> groups(1);
  bool pictures_open = true;  // whether the last group takes more pictures
  const auto add_picture = [&](const Path& file) {
    if (!std::exchange(pictures_open, true)) groups.emplace_back();
    Dataset& data = groups.back().data;
    data.shape = schema ? schema->shape : kDigitShape;
    const Picture picture = decode_picture(read_file(file), file.string());
    const Bytes sample = as_digit ? fit_digit(picture, file.string()) : fit_picture(picture, data.shape);
    data.bytes.insert(data.bytes.end(), sample.begin(), sample.end());
    ++data.count;
    groups.back().names.push_back(file.string());
  };
  for (const std::string& input : options.inputs) {
    std::vector<Path> pictures;
    if (std::filesystem::is_directory(input)) {
      pictures = files_under(input, 4);
      std::erase_if(pictures, [](const Path& file) { return !has_picture_name(file); });
    } else if (has_picture_name(input) ||
               (std::filesystem::is_regular_file(input) && is_picture(read_file(input)))) {
      pictures.emplace_back(input);
    }
    for (const Path& file : pictures) add_picture(file);
    if (!pictures.empty()) continue;
    Group& group = groups.emplace_back(Group{load_test_data(input, reading), {}});
    pictures_open = false;
    group.data.drop_targets();
    for (int row = 1; row <= group.data.count; ++row) group.names.push_back(fmt::format("{}:{}", input, row));
  }
  std::erase_if(groups, [](const Group& group) { return group.names.empty(); });
  return groups;
}

void print_csv(const std::vector<std::string>& names, const std::vector<Answer>& answers, bool classes) {
  const std::size_t values = answers.front().values.size();
  fmt::print("input{}", classes ? ",label,probability" : "");
  for (std::size_t i = 0; i < values && !classes; ++i)
    fmt::print(",value{}", values > 1 ? std::to_string(i + 1) : "");
  for (std::size_t row = 0; row < names.size(); ++row) {
    fmt::print("\n{}", csv_cell(names[row]));
    if (classes) fmt::print(",{},{:.4f}", csv_cell(answers[row].label), answers[row].probability);
    for (std::size_t i = 0; i < values && !classes; ++i) fmt::print(",{:.7g}", answers[row].values[i]);
  }
  fmt::print("\n");
}

}  // namespace

void predict_command(const Options& options, const Stages& stages) {
  if (options.weights.empty() || options.inputs.empty())
    throw InputError("predict needs --weights FILE and at least one input");
  const WeightsFile file(options.weights);
  std::vector<Group> groups = read_inputs(options, file.schema());
  const Trained trained = Trained::from(file, options.model, groups.front().data);
  const bool classes = !trained.schema.classes.empty();

  std::vector<std::string> names;
  std::vector<Answer> answers;
  for (Group& group : groups) {
    try {
      conform(group.data, trained.schema);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", group.names.front(), error.what()));
    }
    std::ranges::move(trained.answers(trained.logits(group.data, options, stages)),
                      std::back_inserter(answers));
    std::ranges::move(group.names, std::back_inserter(names));
  }
  if (!options.json) return print_csv(names, answers, classes);
  Json rows = Json::array();
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Answer& answer = answers[i];
    rows.push_back(classes ? Json{{"input", names[i]},
                                  {"label", answer.label},
                                  {"probability", answer.probability},
                                  {"logits", answer.values}}
                           : Json{{"input", names[i]}, {"values", answer.values}});
  }
  print_json({{"predictions", rows}});
}

}  // namespace nnladder
