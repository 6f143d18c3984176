#include "common/formats/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "common/data/cell.hpp"

namespace nnladder {
namespace {

bool is_list_of_numbers(std::string_view cell) {
  return cell.find_first_not_of("0123456789.,;+-eE []\t\r\n") == std::string_view::npos &&
         std::ranges::count_if(cell, [](char c) { return c == ' ' || c == ',' || c == ';' || c == '\t'; }) >=
             4;
}

void note_cell(std::string_view cell, ColumnFacts& facts) {
  facts.all_small = false;
  if (const NumberReadings number = read_number(cell)) {
    facts.point_only += static_cast<std::size_t>(!number.with_comma);
    facts.comma_only += static_cast<std::size_t>(!number.with_point);
  } else if (is_gap(cell)) {
    ++facts.gaps;
  } else {
    ++facts.words;
    facts.lists += static_cast<std::size_t>(is_list_of_numbers(cell));
  }
}

}  // namespace

Columns::Columns(const Csv& csv) : csv_(csv), names_(csv.header()), facts_(csv.columns()) {
  Csv::Cells cells;
  small_.reserve(std::min(rows() * size(), csv.bytes()));
  for (std::size_t row = 0; row < rows(); ++row) {
    csv.read(row, cells);
    small_.resize(small_.size() + size());
    std::uint8_t* values = &small_[row * size()];
    for (std::size_t c = 0; c < size(); ++c) {
      const int small = small_number(cells[c]);
      values[c] = static_cast<std::uint8_t>(small);
      if (small < 0) note_cell(cells[c], facts_[c]);
    }
  }
  for (std::size_t c = 0; c < size(); ++c) {
    if (is_text(c)) continue;
    point_only_ += facts_[c].point_only;
    comma_only_ += facts_[c].comma_only;
  }
}

bool Columns::is_text(std::size_t c) const {
  const ColumnFacts& facts = facts_[c];
  const std::size_t numbers = rows() - facts.gaps - facts.words;
  if (facts.words == 0 || facts.words > numbers) return facts.words > 0;
  const bool has_fractions = 2 * (facts.point_only + facts.comma_only) > numbers;
  return facts.words > 1 && 9 * facts.words > numbers && !has_fractions;
}

// Where a cell has two readings, the rest of its column decides, or else the rest of the file.
double Columns::number_at(std::size_t row, std::size_t c, std::string_view cell) const {
  const auto refuse = [&](const Message& problem) {
    csv_.refuse(row, c, fmt::format("'{}' ", cell.substr(0, 40)) + problem);
  };
  const NumberReadings readings = read_number(cell);
  if (!readings && is_gap(cell)) return NAN;
  if (!readings)
    refuse("is not a number, in a column of numbers; correct it, empty it, or " + setting("drop") +
           " the column");
  double value = readings.with_point.value_or(readings.with_comma.value_or(0));
  if (readings.with_point && readings.with_comma && readings.with_point != readings.with_comma) {
    const bool column_knows = facts_[c].point_only + facts_[c].comma_only > 0;
    const bool point = (column_knows ? facts_[c].point_only : point_only_) > 0;
    const bool comma = (column_knows ? facts_[c].comma_only : comma_only_) > 0;
    // Failing that, a mark is decimal if it is the one that goes with the separator.
    const bool is_usual = (cell.find(',') != std::string_view::npos) == (csv_.separator() == ';');
    if (point == comma && !is_usual)
      refuse("may have a decimal mark or a thousands mark; save the numbers without thousands marks");
    if (point == comma ? csv_.separator() == ';' : comma) value = readings.with_comma.value_or(0);
  }
  if (!std::isfinite(static_cast<float>(value))) refuse("is not a finite 32-bit number");
  return value;
}

std::vector<Column> Columns::read(const Positions& positions, const std::vector<bool>& as_text) const {
  std::vector<Column> columns;
  Positions from_file;
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::size_t c = positions[i];
    Column& column = columns.emplace_back(Column{name(c), static_cast<int>(c)});
    as_text[i] ? column.codes.reserve(rows()) : column.numbers.reserve(rows());
    if (as_text[i] || !facts_[c].all_small) {
      from_file.push_back(i);
      continue;
    }
    for (std::size_t row = 0; row < rows(); ++row) column.numbers.push_back(small_[row * size() + c]);
  }

  std::unordered_map<std::size_t, std::unordered_map<std::string_view, std::int32_t>> dictionaries;
  Csv::Cells cells;
  for (std::size_t row = 0; row < rows() && !from_file.empty(); ++row) {
    csv_.read(row, cells);
    for (const std::size_t i : from_file) {
      Column& column = columns[i];
      const std::string_view cell = cells[positions[i]];
      if (!as_text[i]) {
        column.numbers.push_back(number_at(row, positions[i], cell));
      } else if (is_gap(cell)) {
        column.codes.push_back(-1);
      } else {
        const auto [entry, is_new] =
            dictionaries[i].try_emplace(cell, static_cast<std::int32_t>(column.words.size()));
        if (is_new) column.words.push_back(Csv::text_of(cell));
        column.codes.push_back(entry->second);
      }
    }
  }
  return columns;
}

std::vector<Column> Columns::read(const Positions& positions) const {
  std::vector<bool> as_text;
  for (const std::size_t c : positions) as_text.push_back(is_text(c));
  return read(positions, as_text);
}

std::vector<std::string> Columns::cells(std::size_t c) const {
  std::vector<std::string> texts(rows());
  Csv::Cells cells;
  for (std::size_t row = 0; row < rows(); ++row) {
    if (facts_[c].all_small && !small_.empty()) {
      texts[row] = std::to_string(small_[row * size() + c]);
    } else {
      csv_.read(row, cells);
      texts[row] = Csv::text_of(cells[c]);
    }
  }
  return texts;
}

Bytes Columns::take_bytes(const Positions& positions) {
  Bytes bytes = std::exchange(small_, {});
  std::size_t next = 0;
  for (std::size_t row = 0; row < rows(); ++row) {
    for (const std::size_t c : positions) bytes[next++] = bytes[row * size() + c];
  }
  bytes.resize(next);
  return bytes;
}

}  // namespace nnladder
