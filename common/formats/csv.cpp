#include "common/formats/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/error.hpp"
#include "common/formats/encoding.hpp"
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

void split_cells(std::string_view text, char separator, Csv::Cells& cells) {
  cells.clear();
  const bool is_plain = text.find('"') == std::string_view::npos && text.find(' ') == std::string_view::npos;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    std::size_t first = at;
    if (!is_plain) {
      while (first < text.size() && text[first] == ' ') ++first;
      at = first < text.size() && text[first] == '"' ? std::min(after_quoted(text, first), text.size())
                                                     : first;
    }
    while (at < text.size() && text[at] != separator) ++at;
    std::string_view cell(text.data() + first, at - first);
    if (!is_plain) {
      cell = trim(cell);
      if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
        cell = trim(cell.substr(1, cell.size() - 2));
    }
    cells.push_back(cell);
  }
}

std::optional<double> with_point(std::string_view cell) {
  if (cell.starts_with('+')) cell.remove_prefix(1);
  return parse_number<double>(cell);
}

std::optional<double> with_comma(std::string_view cell) {
  if (cell.find('.') != std::string_view::npos) return std::nullopt;  // a thousands mark, or a stray style
  std::string copy(cell);
  std::ranges::replace(copy, ',', '.');
  return with_point(copy);
}

}  // namespace

Csv::Csv(Bytes bytes, std::string name) : name_(std::move(name)), bytes_(to_utf8(std::move(bytes))) {
  if (as_text(bytes_).find('\0') != std::string_view::npos) {
    throw InputError(fmt::format("{}: is not text, nor IDX, CIFAR or npz data", name_));
  }
  split_records();
  choose_separator();
  drop_titles();
  choose_decimal_mark();
  take_header();
  if (records_.empty()) throw InputError(fmt::format("{}: has no rows of data", name_));
}

void Csv::split_records() {
  std::string_view text = as_text(bytes_);
  const char ending = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  for (std::size_t line = 1; !text.empty(); ++line) {
    const std::size_t first_line = line;
    std::size_t end = std::min(text.find(ending), text.size());
    // A quote at the start of a cell may hide line breaks.
    for (std::size_t at = text.substr(0, end).find('"'); at != std::string_view::npos;
         at = text.substr(0, end).find('"', at)) {
      const std::size_t before = at == 0 ? std::string_view::npos : text.find_last_not_of(' ', at - 1);
      if (before != std::string_view::npos && kSeparators.find(text[before]) == std::string_view::npos) {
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
    if (!is_blank(record)) records_.push_back({record, first_line});
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

// The separator that cuts the most rows into the same number of cells.
void Csv::choose_separator() {
  std::size_t best_agreement = 0;
  Cells cells;
  columns_ = 1;
  for (const char separator : kSeparators) {
    std::map<std::size_t, std::size_t> rows_by_width;
    for (const std::size_t row : sample_rows()) {
      split_cells(records_[row].text, separator, cells);
      if (cells.size() > 1) ++rows_by_width[cells.size()];
    }
    for (const auto& [width, count] : rows_by_width) {
      if (count < best_agreement || (count == best_agreement && separator != separator_)) continue;
      best_agreement = count;
      separator_ = separator;
      columns_ = width;
    }
  }
  // Spreadsheets leave empty columns at the right.
  std::size_t used = 1;
  for (const std::size_t row : sample_rows()) {
    split_cells(records_[row].text, separator_, cells);
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    used = std::max(used, std::min(cells.size(), columns_));
  }
  columns_ = used;
}

// Leading rows that start with words and fill too few cells to be the header.
void Csv::drop_titles() {
  Cells cells;
  const auto is_title = [&](const Record& record) {
    split_cells(record.text, separator_, cells);
    const auto filled =
        static_cast<std::size_t>(std::ranges::count_if(cells, [](auto cell) { return !cell.empty(); }));
    const bool too_few = cells.size() < columns_ || (filled == 1 && columns_ > 1) || 2 * filled < columns_;
    return too_few && !cells[0].empty() && !with_point(cells[0]) && !with_comma(cells[0]);
  };
  records_.erase(records_.begin(), std::ranges::find_if_not(records_, is_title));
}

// Where commas also separate, a quoted "1,234" could be a thousand. It is then left unread, unless another
// cell settles the matter.
void Csv::choose_decimal_mark() {
  Cells cells;
  for (const std::size_t row : sample_rows()) {
    split_cells(records_[row].text, separator_, cells);
    for (const std::string_view cell : cells) {
      const std::size_t comma = cell.find(',');
      if (comma == std::string_view::npos || !with_comma(cell)) continue;
      const bool may_be_thousands =
          cell.size() - comma == 4 && !cell.starts_with("0,") && !cell.starts_with("-0,");
      decimal_comma_ = decimal_comma_ || separator_ == ';' || !may_be_thousands;
    }
  }
}

// The first row is a header if it has a word above a number, or counts 0, 1, 2, ... as pandas writes it.
void Csv::take_header() {
  if (records_.empty()) return;
  Cells first;
  Cells second;
  read(0, first);
  read(std::min<std::size_t>(1, rows() - 1), second);
  bool word_above_number = false;
  bool all_words = true;
  bool counts = columns_ > 3 && rows() > 1;
  for (std::size_t c = 0; c < columns_; ++c) {
    const bool is_word = !first[c].empty() && !number(first[c]);
    word_above_number = word_above_number || (is_word && number(second[c]));
    all_words = all_words && is_word;
    counts =
        counts && first[c] == (first[0].empty() ? (c == 0 ? "" : std::to_string(c - 1)) : std::to_string(c));
  }
  if (!word_above_number && !all_words && !counts) return;
  for (const std::string_view cell : first) header_.push_back(text_of(cell));
  records_.erase(records_.begin());
}

void Csv::read(std::size_t row, Cells& cells) const {
  split_cells(records_[row].text, separator_, cells);
  while (cells.size() > columns_ && cells.back().empty()) cells.pop_back();
  if (cells.size() != columns_) {
    refuse(row, std::min(cells.size(), columns_),
           fmt::format("this row has {} cells, but the table has {} columns", cells.size(), columns_));
  }
}

std::vector<std::size_t> Csv::sample_rows() const {
  constexpr std::size_t kSample = 500;
  std::vector<std::size_t> sample(std::min(kSample, rows()));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = i * rows() / sample.size();
  return sample;
}

std::optional<double> Csv::number(std::string_view cell) const {
  return decimal_comma_ ? with_comma(cell) : with_point(cell);
}

std::string Csv::text_of(std::string_view cell) {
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
