// Delimited text as people and spreadsheets save it: any of four separators, decimal commas, byte-order
// marks, UTF-16, any line ending, quotes, blank and title rows. table.hpp gives the cells their meaning.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/file.hpp"
#include "common/message.hpp"

namespace nnladder {

class Csv {
 public:
  using Cells = std::vector<std::string_view>;

  Csv(Bytes bytes, std::string name);
  Csv(const Csv&) = delete;
  Csv& operator=(const Csv&) = delete;

  const std::string& name() const { return name_; }
  const std::vector<std::string>& header() const { return header_; }  // empty if there is none
  std::size_t rows() const { return records_.size(); }
  std::size_t columns() const { return columns_; }

  // Trimmed and without their quotes; a quote inside is still doubled (see `text_of`).
  void read(std::size_t row, Cells& cells) const;
  std::vector<std::size_t> sample_rows() const;  // a few hundred, from all over the file

  std::optional<double> number(std::string_view cell) const;
  static std::string text_of(std::string_view cell);

  // Throws InputError, naming the line and the column.
  [[noreturn]] void refuse(std::size_t row, std::size_t column, const Message& problem) const;

 private:
  struct Record {
    std::string_view text;
    std::size_t line;
  };

  void split_records();
  void choose_separator();
  void drop_titles();
  void choose_decimal_mark();
  void take_header();

  std::string name_;
  Bytes bytes_;
  std::vector<Record> records_;
  std::vector<std::string> header_;
  char separator_ = ',';
  std::size_t columns_ = 0;
  bool decimal_comma_ = false;
};

}  // namespace nnladder
