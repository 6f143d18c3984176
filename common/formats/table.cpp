#include "common/formats/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "common/data/classes.hpp"
#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

using Columns = std::vector<std::size_t>;

// A grey or a planar colour square of at least 8x8.
std::optional<Shape> image_of(std::size_t values) {
  for (const int channels : {1, 3}) {
    const auto side = static_cast<int>(std::lround(std::sqrt(static_cast<double>(values) / channels)));
    if (side >= 8 && static_cast<std::size_t>(channels) * side * side == values)
      return Shape{channels, side, side};
  }
  return std::nullopt;
}

std::optional<std::size_t> named(const Csv& csv, std::string_view name) {
  const std::vector<std::string>& header = csv.header();
  auto found = std::ranges::find(header, name);
  if (found == header.end()) found = std::ranges::find(header, lowercase(name), lowercase);
  return found != header.end() ? std::optional<std::size_t>(found - header.begin()) : std::nullopt;
}

// What a sample of the rows says about a column.
struct Profile {
  std::map<std::string_view, std::size_t> counts;
  std::size_t rows = 0;
  std::size_t words = 0;
  bool whole = true;

  bool is_text() const { return 2 * words > rows; }
  // A corner pixel is nearly always the same, or else takes too many values.
  bool is_like_classes() const {
    const bool dominated =
        std::ranges::any_of(counts, [&](const auto& entry) { return 20 * entry.second > 19 * rows; });
    return whole && !dominated && counts.size() <= std::clamp<std::size_t>(rows / 2, 10, 100);
  }
};

std::optional<double> value_of(const Csv& csv, std::string_view cell) {
  if (const std::optional<double> value = csv.number(cell)) return value;
  const std::string word = lowercase(cell);
  return word == "true" || word == "false" ? std::optional<double>(word == "true") : std::nullopt;
}

std::vector<Profile> profiles_of(const Csv& csv, const Columns& columns) {
  std::vector<Profile> profiles(csv.columns());
  Csv::Cells cells;
  for (const std::size_t row : csv.sample_rows()) {
    csv.read(row, cells);
    for (std::size_t c = 0; c < cells.size(); ++c) {
      const std::optional<double> value = value_of(csv, cells[c]);
      ++profiles[c].rows;
      if (c == columns.front() || c == columns.back())
        ++profiles[c].counts[cells[c]];  // where a label may be
      profiles[c].words += static_cast<std::size_t>(!value && !cells[c].empty());
      profiles[c].whole = profiles[c].whole && value && *value == std::floor(*value);
    }
  }
  return profiles;
}

std::size_t column_asked_for(const Csv& csv, const std::string& name) {
  if (const auto column = named(csv, name)) return *column;
  if (name == "first" || name == "last") return name == "first" ? 0 : csv.columns() - 1;
  const auto number = parse_number<std::size_t>(name);
  if (number && *number >= 1 && *number <= csv.columns()) return *number - 1;
  throw InputError(fmt::format("{}: has no column '{}'; ", csv.name(), name) + setting("label") +
                   fmt::format(" takes a name, first, last, or a number from 1 to {}", csv.columns()));
}

std::optional<std::size_t> find_label(const Csv& csv, const Columns& columns, const ReadOptions& options,
                                      Notes& notes) {
  if (!options.label.empty()) return column_asked_for(csv, options.label);
  if (const auto column = named(csv, options.like.target); column && !options.like.target.empty())
    return column;
  if (columns.size() == options.like.features) return std::nullopt;
  for (const char* name : {"label", "labels", "target", "class", "digit", "category", "y"}) {
    // Beside an x, a y is as likely to be a coordinate.
    const bool is_coordinate = name == std::string_view("y") && named(csv, "x") && columns.size() > 2;
    if (const auto column = named(csv, name); column && !is_coordinate) return column;
  }
  const std::vector<Profile> profiles = profiles_of(csv, columns);
  if (const auto text = std::ranges::find_if(columns, [&](std::size_t c) { return profiles[c].is_text(); });
      text != columns.end()) {
    return profiles[columns.back()].is_text() ? columns.back() : *text;
  }
  const bool all_whole = std::ranges::all_of(columns, [&](std::size_t c) { return profiles[c].whole; });
  if (all_whole && image_of(columns.size())) return std::nullopt;
  const bool has_pixels = all_whole && image_of(columns.size() - 1);
  const bool first = profiles[columns.front()].is_like_classes();
  const bool last = profiles[columns.back()].is_like_classes();
  const bool measured_last =
      !has_pixels && (options.regression || (!first && !profiles[columns.back()].whole));
  if (first == last && !measured_last) {
    throw InputError(csv.name() + ": cannot tell which column holds the labels; give " + setting("label") +
                     " first, last, a name or a number");
  }
  const bool takes_last = last || measured_last;
  if (!has_pixels && options.like.features == 0) {
    notes.emplace_back(
        fmt::format("{}: taking the {} column as the target (", csv.name(), takes_last ? "last" : "first") +
        setting("label") + ")");
  }
  return takes_last ? columns.back() : columns.front();
}

// All but those that are empty or only number the rows.
Columns data_columns(const Csv& csv, Notes& notes) {
  Columns columns(csv.columns());
  std::iota(columns.begin(), columns.end(), 0);
  std::vector<bool> filled(columns.size());
  Csv::Cells cells;
  for (const std::size_t row : csv.sample_rows()) {
    csv.read(row, cells);
    for (const std::size_t c : columns) filled[c] = filled[c] || !cells[c].empty();
  }
  std::erase_if(columns, [&](std::size_t c) { return !filled[c]; });
  if (columns.empty()) throw InputError(fmt::format("{}: has no rows of data", csv.name()));
  if (columns.size() < filled.size())
    notes.emplace_back(
        fmt::format("{}: leaving out {} empty columns", csv.name(), filled.size() - columns.size()));
  if (csv.header().empty() || columns.size() < 2) return columns;
  const std::string& title = csv.header()[columns.front()];
  const std::string name = lowercase(title);
  if (name.empty() || name == "id" || name == "index" || name == "unnamed: 0" || name.ends_with("_id") ||
      title.ends_with("Id")) {
    columns.erase(columns.begin());
    notes.emplace_back(
        fmt::format("{}: leaving out the first column, '{}', which names the rows", csv.name(), title));
  }
  return columns;
}

// A model's own columns by name, in its order, if the table has a header of names.
void match_columns(const Csv& csv, const std::vector<std::string>& names, Columns& columns) {
  if (csv.header().empty() || names.empty()) return;
  if (columns.size() == names.size() &&
      std::ranges::equal(columns, names, {}, [&](std::size_t c) { return csv.header()[c]; }))
    return;
  columns.clear();
  for (const std::string& name : names) {
    const auto column = named(csv, name);
    if (!column)
      throw InputError(fmt::format("{}: lacks the column '{}', which the model reads", csv.name(), name));
    columns.push_back(*column);
  }
}

float feature_of(const Csv& csv, std::size_t row, std::size_t column, std::string_view cell) {
  const std::optional<double> value = value_of(csv, cell);
  if (value && std::isfinite(static_cast<float>(*value))) return static_cast<float>(*value);
  csv.refuse(row, column,
             cell.empty()
                 ? "the cell is empty"
                 : fmt::format("'{}' is not a plain finite number, and only the ", cell.substr(0, 40)) +
                       setting("label") + " column may hold text");
}

// -1 unless the cell is the digits of 0 to 255.
int small_number(std::string_view cell) {
  if (cell.empty() || cell.size() > 3) return -1;
  int value = 0;
  for (const char digit : cell) {
    if (digit < '0' || digit > '9') return -1;
    value = 10 * value + (digit - '0');
  }
  return value <= 255 ? value : -1;
}

// Features stay bytes for as long as they look like pixels. Returns the label cells.
Csv::Cells read_rows(const Csv& csv, const Columns& columns, std::optional<std::size_t> label,
                     Dataset& data) {
  const std::optional<Shape> image = image_of(columns.size());
  bool pixels = image.has_value();
  Csv::Cells cells;
  Csv::Cells labels;
  for (std::size_t row = 0; row < csv.rows(); ++row) {
    csv.read(row, cells);
    if (label) labels.push_back(cells[*label]);
    for (const std::size_t column : columns) {
      const int small = small_number(cells[column]);
      const float value =
          small >= 0 ? static_cast<float>(small) : feature_of(csv, row, column, cells[column]);
      if (pixels && small < 0 && !is_byte(value)) {
        pixels = false;
        data.floats.assign(data.bytes.begin(), data.bytes.end());
        data.bytes = {};
      }
      pixels ? data.bytes.push_back(static_cast<std::uint8_t>(value)) : data.floats.push_back(value);
    }
  }
  data.shape =
      image && (pixels || image->height >= 28) ? *image : Shape{static_cast<int>(columns.size()), 1, 1};
  return labels;
}

void attach_labels(const Csv& csv, std::size_t column, const Csv::Cells& cells, bool regression,
                   Dataset& data) {
  const auto is_numeric = [&](std::string_view cell) { return csv.number(cell).has_value(); };
  const auto is_fraction = [&](std::string_view cell) {
    return std::fmod(csv.number(cell).value_or(0), 1) != 0;
  };
  const auto numbers = static_cast<std::size_t>(std::ranges::count_if(cells, is_numeric));
  const bool mostly_numbers = 10 * numbers > 9 * cells.size();
  if (mostly_numbers && ((regression && data.bytes.empty()) || std::ranges::any_of(cells, is_fraction))) {
    for (std::size_t row = 0; row < cells.size(); ++row)
      data.targets.push_back(feature_of(csv, row, column, cells[row]));
    data.target_width = 1;
    return;
  }
  std::vector<std::string> names;
  names.reserve(cells.size());
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const std::string_view cell = cells[row];
    if (cell.empty()) csv.refuse(row, column, "the label is missing");
    if (row + 1 == cells.size() && (lowercase(cell) == "total" || lowercase(cell) == "sum")) {
      csv.refuse(row, column, "this looks like a row of totals; delete it");
    }
    // 3.0 is the class 3, but 007 keeps its name.
    const bool respelled =
        is_numeric(cell) && !is_fraction(cell) && cell.find_first_of(".,eE") != std::string_view::npos;
    names.push_back(respelled ? fmt::format("{:.0f}", csv.number(cell).value_or(0)) : Csv::text_of(cell));
  }
  set_labels(data, names);
}

// Among common classes, one with a single row is usually a slip of the pen.
void note_lone_labels(const Csv& csv, const Dataset& data, Notes& notes) {
  std::vector<int> rows(data.classes.size());
  for (const std::int32_t label : data.labels) ++rows[label];
  const auto lone = std::ranges::find(rows, 1);
  if (lone == rows.end() || data.labels.size() < 5 * rows.size()) return;
  notes.emplace_back(fmt::format("{}: only one row has the label '{}'; is it misspelled?", csv.name(),
                                 data.classes[lone - rows.begin()]));
}

}  // namespace

Dataset read_table(const Csv& csv, const ReadOptions& options, Notes& notes) {
  if (csv.rows() > limits::kSamples || csv.columns() > limits::kColumns) {
    throw InputError(fmt::format("{}: has {} rows of {} columns; the limits are {} and {}", csv.name(),
                                 csv.rows(), csv.columns(), limits::kSamples, limits::kColumns));
  }
  Columns columns = data_columns(csv, notes);
  const bool by_name = !csv.header().empty() && !options.like.columns.empty();
  std::optional<std::size_t> label;
  if (!by_name || options.needs_targets) label = find_label(csv, columns, options, notes);
  if (label) std::erase(columns, *label);
  match_columns(csv, options.like.columns, columns);
  if (columns.empty())
    throw InputError(fmt::format("{}: has only one column; cells are separated by , ; | or tab", csv.name()));

  Dataset data;
  data.count = static_cast<int>(csv.rows());
  const Csv::Cells labels = read_rows(csv, columns, label, data);
  if (label && options.needs_targets) attach_labels(csv, *label, labels, options.regression, data);
  note_lone_labels(csv, data, notes);
  if (!csv.header().empty() && data.bytes.empty()) {
    for (const std::size_t column : columns) data.column_names.push_back(csv.header()[column]);
  }
  if (label && !csv.header().empty()) data.target_name = csv.header()[*label];
  return data;
}

}  // namespace nnladder
