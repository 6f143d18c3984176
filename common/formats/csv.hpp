// Delimited text as people, spreadsheets and libraries save it: any of four separators or aligned with
// spaces, byte-order marks, UTF-16, any line ending, quotes, blank and title rows. columns.hpp gives the
// cells a type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/file.hpp"
#include "common/message.hpp"

namespace nnladder {

class Csv {
 public:
  using Cells = std::vector<std::string_view>;

  // A first row that holds one of `known_names` is a header, whatever else it holds.
  Csv(Bytes bytes, std::string name, const std::vector<std::string>& known_names = {});
  Csv(const Csv&) = delete;
  Csv& operator=(const Csv&) = delete;

  const std::string& name() const { return name_; }
  const std::vector<std::string>& header() const { return header_; }  // empty if there is none
  std::size_t rows() const { return records_.size(); }
  std::size_t bytes() const { return bytes_.size(); }
  std::size_t columns() const { return columns_; }
  char separator() const { return separator_; }  // a space stands for any run of spaces and tabs
  std::size_t line_of(std::size_t row) const { return records_[row].line; }
  std::size_t skipped_lines() const { return skipped_lines_; }  // above the table

  // Trimmed and without their quotes; a quote inside is still doubled (see `text_of`).
  void read(std::size_t row, Cells& cells) const;
  static std::string text_of(std::string_view cell);

  // Throws InputError, naming the line and the column.
  [[noreturn]] void refuse(std::size_t row, std::size_t column, const Message& problem) const;

 private:
  struct Record {
    std::string_view text;
    std::size_t line;
  };

  void split_records();
  void split(std::size_t row, Cells& cells) const;  // however many the row has
  void choose_separator();
  void count_used_columns();
  void skip_titles();
  bool is_title(std::size_t row) const;
  bool names_all_but_the_rows(std::size_t row) const;
  bool starts_with_header(const std::vector<std::string>& known_names) const;
  bool has_word_above_numbers(const Cells& first) const;
  bool recurs_below(const Cells& first) const;
  void take_header(const std::vector<std::string>& known_names);

  std::string name_;
  Bytes bytes_;
  std::vector<Record> records_;
  std::vector<std::string> header_;
  char separator_ = ',';
  std::size_t columns_ = 1;
  std::size_t used_columns_ = 1;  // spreadsheets leave empty ones at the right, and not on every row
  std::size_t skipped_lines_ = 0;
};

}  // namespace nnladder
