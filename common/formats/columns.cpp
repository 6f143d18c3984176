#include "common/formats/columns.hpp"

#include <utility>

#include "common/data/column_kinds.hpp"
#include "common/data/numbering.hpp"
#include "common/error.hpp"

namespace nnladder {
namespace {

// Of the column with that index.
struct Dictionary {
  std::size_t column;
  Numbering numbering{};
  std::vector<std::string_view> cells{};

  std::int32_t code_of(std::string_view cell) {
    if (cell.empty()) return -1;
    const std::int32_t code = numbering.of(std::hash<std::string_view>()(cell),
                                           [&](std::int32_t other) { return cells[other] == cell; });
    if (numbering.size() > cells.size()) cells.push_back(cell);
    return code;
  }
};

}  // namespace

Columns::Columns(const Csv& csv, std::optional<DecimalMark> decimal)
    : csv_(csv),
      facts_(csv.columns()),
      style_{.asked = decimal, .usual = csv.separator() == ';' ? DecimalMark::kComma : DecimalMark::kPoint} {
  Csv::Cells cells;
  small_.reserve(std::min(rows() * size(), csv.bytes()));
  for (std::size_t row = 0; row < rows(); ++row) {
    csv.read(row, cells);
    small_.resize(small_.size() + size());
    std::uint8_t* values = &small_[row * size()];
    for (std::size_t c = 0; c < size(); ++c) {
      const int small = small_number(cells[c]);
      values[c] = static_cast<std::uint8_t>(small);
      if (small >= 0) continue;
      facts_[c].all_small = false;
      facts_[c].add(cells[c]);
    }
  }
  for (const ColumnFacts& facts : facts_) {
    if (are_categories(facts, rows())) continue;
    style_.proof.point_only += facts.point_only;
    style_.proof.comma_only += facts.comma_only;
  }
  std::vector<std::string> names = csv.header();
  names.resize(size());
  std::size_t last = size() - 1;
  while (last > 0 && is_empty(last) && names[last].empty()) --last;
  names_ = std::make_unique<ColumnNames>(std::move(names), csv.name() + ": ", last);
}

std::vector<Column> Columns::read(const Positions& positions,
                                  const std::function<bool(std::size_t)>& as_text) const {
  std::vector<Column> columns;
  Positions numbers;  // indices into `columns`, of those that need the file
  std::vector<Dictionary> texts;
  for (const std::size_t c : positions) {
    Column& column = columns.emplace_back(Column{name(c), static_cast<int>(c)});
    if (as_text(c)) {
      column.codes.reserve(rows());
      texts.push_back({columns.size() - 1});
      continue;
    }
    column.numbers.reserve(rows());
    if (!facts_[c].all_small) numbers.push_back(columns.size() - 1);
    for (std::size_t row = 0; row < rows() && facts_[c].all_small; ++row)
      column.numbers.push_back(small_[row * size() + c]);
  }

  Csv::Cells cells;
  for (std::size_t row = 0; row < rows() && !(numbers.empty() && texts.empty()); ++row) {
    csv_.read(row, cells);
    for (const std::size_t i : numbers) {
      try {
        columns[i].numbers.push_back(style_.read(cells[positions[i]], facts_[positions[i]]));
      } catch (const InputError& error) {
        csv_.refuse(row, positions[i], error.message());
      }
    }
    for (Dictionary& text : texts)
      columns[text.column].codes.push_back(text.code_of(cells[positions[text.column]]));
  }
  for (const Dictionary& text : texts) {
    columns[text.column].words.resize(text.cells.size());
    std::ranges::transform(text.cells, columns[text.column].words.begin(), Csv::text_of);
  }
  return columns;
}

std::vector<Column> Columns::read_numbers(const Positions& positions) const {
  return read(positions, [](std::size_t /*c*/) { return false; });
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
