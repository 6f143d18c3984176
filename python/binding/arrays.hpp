// NumPy arrays to and from the library's inputs. _inputs.py has brought them to the few types named here.
#pragma once

#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "python/binding/text.hpp"

namespace nnladder::python {

namespace nb = nanobind;

using AnyArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

template <class T>
std::vector<T> vector_of(nb::handle array) {
  const auto typed = nb::cast<nb::ndarray<const T, nb::c_contig, nb::device::cpu>>(array, false);
  return {typed.data(), typed.data() + typed.size()};
}

template <class T>
nb::object numpy_of(std::vector<T> values, const std::vector<std::size_t>& shape) {
  auto kept = std::make_unique<std::vector<T>>(std::move(values));
  const nb::capsule owner(kept.get(),
                          [](void* vector) noexcept { delete static_cast<std::vector<T>*>(vector); });
  return nb::cast(nb::ndarray<nb::numpy, T>(kept.release()->data(), shape.size(), shape.data(), owner));
}

template <class T>
nb::object numpy_of(std::vector<T> values) {
  const std::size_t size = values.size();
  return numpy_of(std::move(values), {size});
}

// From an array [row][column] in any layout.
template <class T>
void fill_empty_columns(nb::handle array, std::vector<TableColumn>& columns) {
  const auto numbers = nb::cast<nb::ndarray<const T, nb::ndim<2>, nb::device::cpu>>(array, false);
  const auto is_empty = [](const TableColumn& column) {
    return column.numbers.empty() && column.codes.empty();
  };
  if (std::cmp_not_equal(std::ranges::count_if(columns, is_empty), numbers.shape(1)))
    throw nb::value_error("the columns and their names differ in number");
  const auto cells = numbers.view();
  std::size_t next = 0;
  for (TableColumn& column : columns) {
    if (!is_empty(column)) continue;
    column.numbers.resize(cells.shape(0));
    for (std::size_t row = 0; row < cells.shape(0); ++row) column.numbers[row] = cells(row, next);
    ++next;
  }
}

// Of (names, numbers, others): see Table in _frames.py.
inline std::vector<TableColumn> columns_of(nb::handle table) {
  std::vector<TableColumn> columns;
  for (const nb::handle name : table[0]) columns.push_back({nb::cast<std::string>(name)});
  const auto others = nb::cast<nb::dict>(table[2]);
  for (const auto [place, given] : others) {
    TableColumn& column = columns.at(nb::cast<std::size_t>(place));
    const auto kind = nb::cast<std::string>(given[0]);
    column.dates = kind == "dates";
    column.categorical = kind == "categories";
    if (given[2].is_none()) {
      column.numbers = vector_of<double>(given[1]);
    } else {
      column.codes = vector_of<std::int32_t>(given[1]);
      column.words = nb::cast<std::vector<std::string>>(given[2]);
    }
  }
  const nb::object numbers = table[1];
  nb::cast<nb::ndarray<nb::ro>>(numbers, false).dtype() == nb::dtype<float>()
      ? fill_empty_columns<float>(numbers, columns)
      : fill_empty_columns<double>(numbers, columns);
  return columns;
}

// A table, or an array, which has to outlive the result and all that is made from it.
inline Inputs inputs_of(nb::handle samples) {
  if (PyTuple_Check(samples.ptr())) return columns_of(samples);
  const auto array = nb::cast<AnyArray>(samples, false);
  ArrayView view{{}, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, true};
  if (array.dtype() == nb::dtype<std::uint8_t>()) {
    view.values = static_cast<const std::uint8_t*>(array.data());
  } else if (array.dtype() == nb::dtype<float>()) {
    view.values = static_cast<const float*>(array.data());
  } else if (array.dtype() == nb::dtype<double>()) {
    view.values = static_cast<const double*>(array.data());
  } else {
    throw nb::type_error("the array is not of uint8, float32 or float64");
  }
  return view;
}

// The reverse, as a copy. A table is a list of each column's name, kind, values and words.
inline nb::object samples_of(Inputs inputs) {
  if (const auto* array = std::get_if<ArrayView>(&inputs)) {
    const std::vector<std::size_t> shape(array->dimensions.begin(), array->dimensions.end());
    std::size_t size = 1;
    for (const std::size_t side : shape) size *= side;
    return std::visit([&](const auto* first) { return numpy_of(std::vector(first, first + size), shape); },
                      array->values);
  }
  nb::list columns;
  for (TableColumn& column : std::get<std::vector<TableColumn>>(inputs)) {
    const bool is_text = !column.codes.empty();
    columns.append(
        nb::make_tuple(column.name,
                       is_text        ? "categories"
                       : column.dates ? "dates"
                                      : "numbers",
                       is_text ? numpy_of(std::move(column.codes)) : numpy_of(std::move(column.numbers)),
                       is_text ? nb::cast(column.words) : nb::none()));
  }
  return columns;
}

}  // namespace nnladder::python
