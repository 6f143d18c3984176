// The typed table that a file, a frame and the library's columns all become: exact numbers, dates, text and
// gaps. table_encoder.hpp turns it into floats.
#pragma once

#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "common/data/cell.hpp"

namespace nnladder {

constexpr std::size_t kFewClasses = 20;  // so many values may always be classes or categories

// How a column's text wrote its numbers or dates. A model reads later text in the same way.
struct Notation {
  std::optional<DateOrder> date_order{};
  std::string unit{};  // behind every number, as in "39.1 mm"
};

struct Column {
  std::string name;  // empty without a header
  int position = 0;  // in the file, from 0

  // One of these two has a value for each row.
  std::vector<double> numbers{};      // NaN: missing
  std::vector<std::int32_t> codes{};  // indices into `words`; -1: missing
  std::vector<std::string> words{};

  bool is_date = false;      // the numbers are seconds since 1970 in UTC
  bool is_declared = false;  // the user has said that it holds categories, or numbers
  Notation notation{};

  bool is_text() const { return !codes.empty(); }
  std::size_t rows() const { return numbers.size() + codes.size(); }
  std::size_t missing() const;
  std::size_t distinct() const;                  // among those that are not missing
  std::vector<std::size_t> word_counts() const;  // of rows
};

// The column's name, or else its number from 1. Either is how the user names it.
std::string title_of(const std::string& name, int position);

struct Table {
  std::vector<Column> columns{};
  std::vector<double> targets{};  // real-valued ones, before they are rounded to floats
  int file_width = 0;             // with the label and the columns left out
  std::vector<int> label_positions{};

  // For text that is to become numbers or dates.
  NumberStyle number_style{};
  std::optional<DateOrder> date_order{};  // if the user has given it
};

template <class Container, class T = std::ranges::range_value_t<Container>>
std::vector<T> select_rows(const Container& values, std::size_t width, std::span<const int> rows) {
  std::vector<T> result;
  if (values.empty()) return result;
  result.reserve(rows.size() * width);
  for (const int row : rows) {
    const T* first = values.data() + row * width;
    result.insert(result.end(), first, first + width);
  }
  return result;
}

Column select(const Column& column, std::span<const int> rows);
Table select(const Table& table, int target_width, std::span<const int> rows);

}  // namespace nnladder
