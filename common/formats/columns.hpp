// A CSV file's cells as typed columns: numbers where every cell is one, and otherwise text.
#pragma once

#include <functional>
#include <memory>

#include "common/data/column_names.hpp"
#include "common/formats/csv.hpp"

namespace nnladder {

struct ColumnFacts : CellCounts {
  bool all_small = true;  // 0 to 255, as pixels are
};

class Columns {
 public:
  Columns(const Csv& csv, std::optional<DecimalMark> decimal);

  const Csv& csv() const { return csv_; }
  std::size_t rows() const { return csv_.rows(); }
  std::size_t size() const { return csv_.columns(); }
  const ColumnFacts& facts(std::size_t c) const { return facts_[c]; }
  const NumberStyle& number_style() const { return style_; }
  const ColumnNames& names() const { return *names_; }
  const std::string& name(std::size_t c) const { return names_->all()[c]; }
  std::string title(std::size_t c) const { return title_of(name(c), static_cast<int>(c)); }

  bool is_empty(std::size_t c) const { return facts_[c].gaps == rows(); }
  bool holds_numbers(std::size_t c) const {
    return facts_[c].words == 0 && !facts_[c].are_codes() && !is_empty(c);
  }

  // In one pass over the file. In text, only an empty cell is a gap. Throws InputError, naming the cell, if
  // one that is to be a number is not.
  std::vector<Column> read(const Positions& positions,
                           const std::function<bool(std::size_t c)>& as_text) const;
  std::vector<Column> read_numbers(const Positions& positions) const;
  std::vector<std::string> cells(std::size_t c) const;  // as written

  // [row][position], of columns that are all small and in rising order. Only `cells` works afterwards.
  Bytes take_bytes(const Positions& positions);

 private:
  const Csv& csv_;
  std::vector<ColumnFacts> facts_;
  Bytes small_;  // [row][column], so that a table of pixels takes one pass and a byte for each cell
  NumberStyle style_;
  std::unique_ptr<ColumnNames> names_;
};

}  // namespace nnladder
