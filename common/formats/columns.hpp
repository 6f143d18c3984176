// A CSV file's columns, each with the type that all of its cells prove.
#pragma once

#include <optional>
#include <span>

#include "common/data/table.hpp"
#include "common/formats/csv.hpp"
#include "common/text.hpp"

namespace nnladder {

// Of every cell of a column.
struct ColumnFacts {
  bool all_small = true;  // 0 to 255, as pixels are
  std::size_t gaps = 0;
  std::size_t words = 0;
  std::size_t lists = 0;       // words that are several numbers
  std::size_t point_only = 0;  // numbers that prove a decimal mark
  std::size_t comma_only = 0;
};

using Positions = std::vector<std::size_t>;

class Columns {
 public:
  explicit Columns(const Csv& csv);

  const Csv& csv() const { return csv_; }
  std::size_t rows() const { return csv_.rows(); }
  std::size_t size() const { return csv_.columns(); }
  const ColumnFacts& facts(std::size_t c) const { return facts_[c]; }
  std::string name(std::size_t c) const { return csv_.header().empty() ? "" : csv_.header()[c]; }
  std::string title(std::size_t c) const { return title_of(name(c), static_cast<int>(c)); }
  std::optional<std::size_t> named(const std::string& name) const { return names_.find(name); }

  bool is_empty(std::size_t c) const { return facts_[c].gaps == rows(); }
  // A few words among numbers are taken for mistakes, which `read` then names.
  bool is_text(std::size_t c) const;

  // In one pass over the file. Throws InputError, naming the cell, if a column of numbers holds anything
  // else.
  std::vector<Column> read(const Positions& positions, const std::vector<bool>& as_text) const;
  std::vector<Column> read(const Positions& positions) const;  // each as the type that it has
  Column read(std::size_t c) const { return std::move(read(Positions{c}).front()); }
  std::vector<std::string> cells(std::size_t c) const;  // as written

  // [row][position], of columns that are all small and in rising order. Only `cells` works afterwards.
  Bytes take_bytes(const Positions& positions);

 private:
  double number_at(std::size_t row, std::size_t c, std::string_view cell) const;

  const Csv& csv_;
  NameIndex names_;
  std::vector<ColumnFacts> facts_;
  Bytes small_;  // [row][column], so that a table of pixels takes one pass and a byte for each cell
  std::size_t point_only_ = 0;  // in all columns of numbers
  std::size_t comma_only_ = 0;
};

}  // namespace nnladder
