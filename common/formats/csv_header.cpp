// What stands above a table's first row of data.
#include <algorithm>
#include <cmath>

#include "common/data/cell.hpp"
#include "common/data/spelling.hpp"
#include "common/formats/csv.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

// pandas names columns 0, 1, 2, ... unless it is given names.
bool counts_from_zero(const Csv::Cells& first, const Csv::Cells& second) {
  std::size_t next = 0;
  bool above_fractions = true;
  for (std::size_t c = 0; c < first.size(); ++c) {
    if (!read_number(first[c])) continue;
    if (first[c] != std::to_string(next++)) return false;
    above_fractions = above_fractions && second[c].find('.') != std::string_view::npos;
  }
  return next >= 4 || (next >= 2 && (first.front().empty() || above_fractions));
}

// Among names, numbers are few, or rise as years do. Otherwise the row is data with a mistake in it.
bool may_be_names(const Csv::Cells& cells) {
  std::vector<double> numbers;
  for (const std::string_view cell : cells) {
    if (const NumberReadings number = read_number(cell)) numbers.push_back(number.either());
  }
  return std::ranges::count_if(cells, is_word) > std::ssize(numbers) ||
         (numbers.size() > 2 && std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end());
}

// The differences between neighbouring cells; nothing unless all are numbers, and they only rise or only
// fall.
std::vector<double> steps_along(const Csv::Cells& cells) {
  std::vector<double> steps;
  for (std::size_t c = 1; c < cells.size(); ++c) {
    const NumberReadings before = read_number(cells[c - 1]);
    const NumberReadings number = read_number(cells[c]);
    steps.push_back(number.either() - before.either());
    if (!before || !number || !(steps.back() * steps.front() > 0)) return {};
  }
  return steps;
}

}  // namespace

bool Csv::holds_all(const Cells& cells, const std::vector<std::string>& names) {
  if (names.empty() || cells.size() < names.size()) return false;
  std::vector<std::string> texts(cells.size());
  std::ranges::transform(cells, texts.begin(), text_of);
  const Spellings spellings(texts);
  return std::ranges::all_of(names,
                             [&](const std::string& name) { return spellings.find(name).has_value(); });
}

// Columns may be named by wavelengths or years, which run one way. Either each is far from the values below
// it, or they run evenly or for long, and the rows below do not.
bool Csv::starts_with_scale() const {
  constexpr std::size_t kRowsCompared = 20;
  Cells first;
  read(0, first);
  const std::vector<double> steps = steps_along(first);
  if (rows() <= kRowsCompared || steps.empty()) return false;
  bool others_run = false;
  std::vector<std::pair<double, double>> ranges(columns_, {INFINITY, -INFINITY});
  Cells cells;
  for (std::size_t row = 1; row <= kRowsCompared; ++row) {
    read(row, cells);
    others_run = others_run || !steps_along(cells).empty();
    for (std::size_t c = 0; c < columns_; ++c) {
      const double value = read_number(cells[c]).either();
      ranges[c] = {std::min(ranges[c].first, value), std::max(ranges[c].second, value)};
    }
  }
  bool are_far = true;
  for (std::size_t c = 0; c < columns_; ++c) {
    const auto [low, high] = ranges[c];
    are_far = are_far && low < high &&
              std::abs(read_number(first[c]).either() - (low + high) / 2) > 3 * (high - low);
  }
  const bool is_even =
      std::ranges::all_of(steps, [&](double step) { return std::abs(step / steps.front() - 1) < 1e-6; });
  return are_far || (!others_run && steps.size() >= (is_even ? 4 : 9));
}

// R writes no name for the column of row names.
bool Csv::names_all_but_the_rows(std::size_t row) const {
  Cells names;
  Cells next;
  if (row + 1 >= rows()) return false;
  split(row, names);
  split(row + 1, next);
  return names.size() + 1 == columns_ && next.size() == columns_ && std::ranges::all_of(names, is_word) &&
         !std::ranges::all_of(next, is_word) &&
         records_[row + 1].text.starts_with('"') == records_[row].text.starts_with('"') &&
         (next.front() == "1" || records_[row].text.starts_with('"')) && names.size() > 1;
}

bool Csv::is_title(std::size_t row) const {
  if (records_[row].text.starts_with('#') && row + 1 < rows() && records_[row + 1].text.starts_with("# "))
    return true;
  Cells cells;
  split(row, cells);
  // scikit-learn's own files start with their numbers of rows and features.
  const std::size_t below = rows() - row - 1;
  if (cells.size() >= 2 && cells[1] == std::to_string(columns_ - 1) && below > 2 &&
      (cells[0] == std::to_string(below) || cells[0] == std::to_string(below - 1)) &&
      std::none_of(cells.begin() + 2, cells.end(), [](auto cell) { return !!read_number(cell); }) &&
      columns_ > 3) {
    return true;
  }
  if (cells.empty() || !is_word(cells.front()) || names_all_but_the_rows(row)) return false;
  const auto filled =
      static_cast<std::size_t>(std::ranges::count_if(cells, [](auto cell) { return !cell.empty(); }));
  return cells.size() < used_columns_ || (cells.size() > columns_ && filled > columns_) ||
         (filled == 1 && used_columns_ > 1) || 2 * filled < used_columns_;
}

void Csv::skip_titles(const CsvExpectations& expected) {
  for (Cells cells; skipped_lines_ < rows(); ++skipped_lines_) {
    split(skipped_lines_, cells);
    if (cells.size() == columns_ && holds_all(cells, expected.model_names)) break;
    // numpy writes the header as a comment.
    std::string_view& text = records_[skipped_lines_].text;
    const bool is_last_comment =
        skipped_lines_ + 1 < rows() && !records_[skipped_lines_ + 1].text.starts_with('#');
    if (text.starts_with("# ") && is_last_comment) {
      text.remove_prefix(2);
      split(skipped_lines_, cells);
      Cells next;
      split(skipped_lines_ + 1, next);
      if (cells.size() == columns_ && std::ranges::all_of(cells, is_word) &&
          !std::ranges::all_of(next, is_word))
        break;
    } else if (!is_title(skipped_lines_)) {
      break;
    }
  }
  records_.erase(records_.begin(), records_.begin() + static_cast<std::ptrdiff_t>(skipped_lines_));
}

// Whether some column has a word in the first row, and below it numbers and no words.
bool Csv::has_word_above_numbers(const Cells& first) const {
  std::vector<std::size_t> open;
  for (std::size_t c = 0; c < columns_; ++c) {
    if (is_word(first[c])) open.push_back(c);
  }
  std::vector<bool> has_number(columns_);
  Cells cells;
  for (std::size_t row = 1; row < rows() && !open.empty(); ++row) {
    read(row, cells);
    std::erase_if(open, [&](std::size_t c) {
      if (!read_number(cells[c])) return !is_gap(cells[c]);
      has_number[c] = true;
      return false;
    });
  }
  return std::ranges::any_of(open, [&](std::size_t c) { return has_number[c]; });
}

// In a table of words alone, a first row of data shares most of its words with some row below.
bool Csv::recurs_below(const Cells& first) const {
  std::vector<bool> recurs(columns_);
  Cells cells;
  for (std::size_t row = 1; row < rows(); ++row) {
    read(row, cells);
    for (std::size_t c = 0; c < columns_; ++c) {
      if (cells[c] == first[c] && !cells[c].empty()) recurs[c] = true;
    }
  }
  return 2 * static_cast<std::size_t>(std::ranges::count(recurs, true)) >= columns_;
}

bool Csv::starts_with_header(const CsvExpectations& expected, Notes& notes) const {
  Cells first;
  Cells second;
  read(0, first);
  read(std::min<std::size_t>(1, rows() - 1), second);
  const auto names_the_label = [&](std::string_view cell) {
    return is_word(cell) && std::ranges::count(expected.label_names, folded(text_of(cell)), folded) > 0;
  };
  if (holds_all(first, expected.model_names) || std::ranges::any_of(first, names_the_label)) return true;
  if (starts_with_scale() && !counts_from_zero(first, second)) {
    notes.push_back(name_ + ": taking the numbers in the first row for the columns' names (" +
                    setting("header") + ")");
    return true;
  }
  const auto has_number = [](const Cells& cells) {
    return std::ranges::any_of(cells, [](auto cell) { return !!read_number(cell); });
  };
  if (has_number(first))
    return (rows() > 1 && counts_from_zero(first, second)) ||
           (may_be_names(first) && has_word_above_numbers(first));
  return std::ranges::any_of(first, is_word) && (has_number(second) || !recurs_below(first));
}

void Csv::take_header(std::optional<bool> is_there, const CsvExpectations& expected, Notes& notes) {
  Cells cells;
  if (is_there == false) return;
  if (names_all_but_the_rows(0)) {
    split(0, cells);
    cells.emplace(cells.begin());
  } else if (is_there || starts_with_header(expected, notes)) {
    read(0, cells);
  } else {
    return;
  }
  for (const std::string_view cell : cells) header_.push_back(text_of(cell));
  records_.erase(records_.begin());
}

}  // namespace nnladder
