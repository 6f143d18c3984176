// Delimited text as people, spreadsheets and libraries save it: any of four separators or aligned with
// spaces, any line ending, quotes, blank and title rows. columns.hpp gives the
// cells a type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/data/overrides.hpp"
#include "common/file.hpp"
#include "common/message.hpp"

namespace nnladder {

struct CsvExpectations {
  std::vector<std::string> label_names{};  // a first row that holds one of these is a header,
  std::vector<std::string> model_names{};  // and so is one that holds all of these, whatever else it holds
  bool has_rows_of_gaps = false;           // otherwise, a row of bare separators is a blank line
};

class Csv {
 public:
  using Cells = std::vector<std::string_view>;

  // Its notes say which lines it has passed over.
  Csv(Bytes bytes, std::string name, const Overrides& overrides, const CsvExpectations& expected,
      Notes& notes);
  Csv(const Csv&) = delete;
  Csv& operator=(const Csv&) = delete;

  const std::string& name() const { return name_; }
  const std::vector<std::string>& header() const { return header_; }  // empty if there is none
  std::size_t rows() const { return records_.size(); }
  std::size_t bytes() const { return bytes_.size(); }
  std::size_t columns() const { return columns_; }
  char separator() const { return separator_; }  // a space stands for any run of spaces and tabs
  std::size_t line_of(std::size_t row) const { return records_[row].line; }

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

  std::vector<Record> split_records(std::string_view separators);  // returns the blank ones
  void split(std::size_t row, Cells& cells) const;                 // however many the row has
  void choose_separator(std::string_view separators);
  void restore_rows_of_gaps(const std::vector<Record>& blanks, std::size_t first_line, Notes& notes);
  void count_used_columns();
  void skip_titles(const CsvExpectations& expected);
  static bool holds_all(const Cells& cells, const std::vector<std::string>& names);
  bool starts_with_scale() const;
  bool is_title(std::size_t row) const;
  bool names_all_but_the_rows(std::size_t row) const;
  bool starts_with_header(const CsvExpectations& expected, Notes& notes) const;
  bool has_word_above_numbers(const Cells& first) const;
  bool recurs_below(const Cells& first) const;
  void take_header(std::optional<bool> is_there, const CsvExpectations& expected, Notes& notes);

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
