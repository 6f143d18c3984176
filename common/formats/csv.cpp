#include "common/formats/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/data/cell.hpp"
#include "common/error.hpp"
#include "common/formats/encoding.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

constexpr std::string_view kSeparators = "\t;|,";  // the comma last, because it may be a decimal mark

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t;|,\"") == std::string_view::npos; }

// The index after the closing quote of the cell whose opening quote is at `open`, or npos.
std::size_t after_quoted(std::string_view text, std::size_t open) {
  for (std::size_t at = text.find('"', open + 1); at != std::string_view::npos; at = text.find('"', at + 2)) {
    if (at + 1 == text.size() || text[at + 1] != '"') return at + 1;
  }
  return std::string_view::npos;
}

std::string_view unquoted(std::string_view cell) {
  const bool is_quoted = cell.size() >= 2 && cell.front() == '"' && cell.back() == '"';
  return is_quoted ? trim(cell.substr(1, cell.size() - 2)) : cell;
}

void split_aligned(std::string_view text, Csv::Cells& cells) {
  while (!(text = trim(text)).empty()) {
    const std::size_t from = text.front() == '"' ? after_quoted(text, 0) : 0;
    const std::size_t end = std::min(text.find_first_of(" \t", from), text.size());
    cells.push_back(unquoted(text.substr(0, end)));
    text.remove_prefix(end);
  }
}

void split_cells(std::string_view text, char separator, Csv::Cells& cells) {
  cells.clear();
  if (separator == ' ') return split_aligned(text, cells);
  const bool is_plain = text.find('"') == std::string_view::npos && text.find(' ') == std::string_view::npos;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    std::size_t first = at;
    if (!is_plain) {
      while (first < text.size() && text[first] == ' ') ++first;
      at = first < text.size() && text[first] == '"' ? std::min(after_quoted(text, first), text.size())
                                                     : first;
    }
    while (at < text.size() && text[at] != separator) ++at;
    const std::string_view cell(text.data() + first, at - first);
    cells.push_back(is_plain ? cell : unquoted(trim(cell)));
  }
}

bool is_several_numbers(std::string_view cell) {
  Csv::Cells parts;
  split_aligned(cell, parts);
  return parts.size() > 1 && is_word(cell) && std::ranges::none_of(parts, is_word);
}

// Under any separator.
std::int64_t most_cells(std::string_view text) {
  std::int64_t most = 0;
  for (std::size_t at = 1; at < text.size(); ++at)
    most += static_cast<int>(text[at] == ' ' && text[at - 1] != ' ');
  for (const char separator : kSeparators)
    most = std::max<std::int64_t>(most, std::ranges::count(text, separator));
  return most;
}

}  // namespace

Csv::Csv(Bytes bytes, std::string name, const Overrides& overrides, const CsvExpectations& expected,
         Notes& notes)
    : name_(std::move(name)), bytes_(to_utf8(std::move(bytes), overrides.encoding, name_)) {
  const std::string separators =
      overrides.separator ? std::string(1, *overrides.separator) : std::string(kSeparators) + ' ';
  const std::vector<Record> blanks = split_records(overrides.separator ? separators : kSeparators);
  separator_ = overrides.separator.value_or(',');
  // The cells of a lone column may hold any of the separators.
  const bool is_one_column = expected.model_names.size() == 1 && !records_.empty() &&
                             holds_all({unquoted(trim(records_.front().text))}, expected.model_names);
  const auto has_bare_comma = [](const Record& record) {
    return !record.text.starts_with('"') && record.text.find(',') != std::string_view::npos;
  };
  if (is_one_column && !overrides.separator && std::ranges::any_of(records_, has_bare_comma))
    separator_ = ';';
  if (!is_one_column) choose_separator(separators);
  count_used_columns();
  skip_titles(expected);
  if (skipped_lines_ > 0)
    notes.emplace_back(fmt::format("{}: skipping {} lines above the table", name_, skipped_lines_));
  const std::size_t top_line = records_.empty() ? 0 : line_of(0);
  if (!records_.empty()) take_header(overrides.header, expected, notes);
  if (expected.has_rows_of_gaps)
    restore_rows_of_gaps(blanks, header_.empty() && skipped_lines_ == 0 ? 0 : top_line, notes);
  if (records_.empty()) throw InputError(fmt::format("{}: has no rows of data", name_));
}

std::vector<Csv::Record> Csv::split_records(std::string_view separators) {
  std::vector<Record> blanks;
  std::string_view text = as_text(bytes_);
  if (constexpr std::string_view kByteOrderMark = "\ufeff"; text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  const char ending = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::size_t first_line = line;
    std::size_t end = std::min(text.find(ending), text.size());
    // A quote at the start of a cell may hide line breaks.
    for (std::size_t at = text.substr(0, end).find('"'); at != std::string_view::npos;
         at = text.substr(0, end).find('"', at)) {
      const std::size_t before = at == 0 ? std::string_view::npos : text.find_last_not_of(' ', at - 1);
      if (before != std::string_view::npos && separators.find(text[before]) == std::string_view::npos) {
        ++at;
        continue;
      }
      at = after_quoted(text, at);
      if (at == std::string_view::npos)
        throw InputError(fmt::format("{}: line {}: a quote is never closed", name_, line));
      if (at > end) {
        line += std::ranges::count(text.substr(end, at - end), ending);
        end = std::min(text.find(ending, at), text.size());
      }
    }
    std::string_view record = text.substr(0, end);
    while (record.ends_with('\r') || record.ends_with('\x1a')) record.remove_suffix(1);
    if (record.size() > limits::kColumns && most_cells(record) >= limits::kColumns)
      throw InputError(
          fmt::format("{}: line {} has more than the limit of {} columns", name_, line, limits::kColumns));
    if (records_.size() == limits::kSamples)
      throw InputError(fmt::format("{}: has more than the limit of {} rows", name_, limits::kSamples));
    const bool is_bare = is_blank(record) || record.find_first_not_of(separators) == std::string_view::npos;
    (is_bare ? blanks : records_).push_back({record, first_line});
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return blanks;
}

// pandas writes a row of gaps as bare separators. A spreadsheet does the same with the unused rows below its
// table, of which there are then several.
void Csv::restore_rows_of_gaps(const std::vector<Record>& blanks, std::size_t first_line, Notes& notes) {
  std::vector<Record> gaps;
  Cells cells;
  std::ranges::copy_if(blanks, std::back_inserter(gaps), [&](const Record& blank) {
    split_cells(blank.text, separator_, cells);
    return blank.line > first_line && cells.size() >= used_columns_ &&
           std::ranges::all_of(cells, &std::string_view::empty);
  });
  const auto below =
      std::ranges::upper_bound(gaps, records_.empty() ? SIZE_MAX : records_.back().line, {}, &Record::line);
  if (gaps.end() - below > 1) {
    notes.emplace_back(fmt::format("{}: passing over {} empty rows below the table, from line {} on", name_,
                                   gaps.end() - below, below->line));
    gaps.erase(below, gaps.end());
  }
  const auto restored = records_.insert(records_.end(), gaps.begin(), gaps.end());
  std::ranges::inplace_merge(records_, restored, {}, &Record::line);
}

void Csv::split(std::size_t row, Cells& cells) const { split_cells(records_[row].text, separator_, cells); }

// The separator that cuts the most rows into the same number of cells. Spaces also come inside cells, so they
// win a tie only where the rival is a decimal comma, or a tab that leaves several numbers in one cell.
void Csv::choose_separator(std::string_view separators) {
  std::size_t best_agreement = 0;
  Cells cells;
  const auto is_aligned_numbers = [&] {
    split_cells(records_.back().text, separator_, cells);
    if (separator_ == '\t') return std::ranges::any_of(cells, is_several_numbers);
    split_cells(records_.back().text, ' ', cells);
    return separator_ == ',' && cells.size() > 2 && std::ranges::count_if(cells, is_word) <= 1 &&
           std::ranges::none_of(cells,
                                [](auto cell) { return cell.ends_with(',') || cell.starts_with(','); });
  };
  for (const char separator : separators) {
    if (as_text(bytes_).find(separator) == std::string_view::npos) continue;
    std::map<std::size_t, std::size_t> rows_by_width;
    for (const Record& record : records_) {
      std::size_t width = std::ranges::count(record.text, separator) + 1;
      if (separator == ' ' || record.text.find('"') != std::string_view::npos) {
        split_cells(record.text, separator, cells);
        width = cells.size();
      }
      if (width > 1) ++rows_by_width[width];
    }
    for (const auto& [width, count] : rows_by_width) {
      // A ragged file is refused by its line, and not read another way.
      const bool beats =
          separator != ' ' || separator_ == ' ' ? count > best_agreement : count > 2 * best_agreement;
      const bool wins_tie = separator == separator_ || (separator == ' ' && is_aligned_numbers());
      if (!beats && !(count >= best_agreement && wins_tie)) continue;
      best_agreement = count;
      separator_ = separator;
      columns_ = width;
    }
  }
}

void Csv::count_used_columns() {
  Cells cells;
  for (std::size_t row = 0; row < rows() && used_columns_ < columns_; ++row) {
    split(row, cells);
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    used_columns_ = std::max(used_columns_, std::min(cells.size(), columns_));
  }
}

void Csv::read(std::size_t row, Cells& cells) const {
  split(row, cells);
  while (cells.size() > columns_ && cells.back().empty()) cells.pop_back();
  if (cells.size() > columns_ || cells.size() < used_columns_) {
    refuse(row, std::min(cells.size(), columns_),
           fmt::format("this row has {} cells, but the table has {} columns", cells.size(), used_columns_));
  }
  cells.resize(columns_);
}

std::string Csv::text_of(std::string_view cell) {
  if (cell.find('"') == std::string_view::npos) return std::string(cell);
  std::string text;
  for (std::size_t i = 0; i < cell.size(); ++i) {
    text += cell[i];
    if (cell.substr(i).starts_with("\"\"")) ++i;
  }
  return text;
}

void Csv::refuse(std::size_t row, std::size_t column, const Message& problem) const {
  const std::string title = column < header_.size() ? fmt::format(" ({})", header_[column]) : "";
  throw InputError(fmt::format("{}: line {}, column {}{}: ", name_, records_[row].line, column + 1, title) +
                   problem);
}

}  // namespace nnladder
