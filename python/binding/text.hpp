// Text between the library and Python.
#pragma once

#include <nanobind/nanobind.h>

#include <nnladder/nnladder.hpp>
#include <string>

// Paths, labels and cells need not be UTF-8, so they cross as Python's own file names do. This replaces
// nanobind/stl/string.h.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    const object encoded = steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) {
      PyErr_Clear();
      return false;
    }
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy, cleanup_list*) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  }
};

namespace nnladder::python {

// A message or a note, with settings under the names of the estimators' parameters.
inline std::string in_pythons_terms(std::string text) {
  using Renaming = std::pair<std::string_view, std::string_view>;
  for (const auto& [ours, theirs] : {Renaming{"`learning_rate`", "`lr`"},
                                     {"`seed`", "`random_state`"},
                                     {"`validation_data`", "`X_val`"},
                                     {"`group`", "`groups`"},
                                     {"`splits`", "`cv`"},
                                     {"`metric`", "`scoring`"},
                                     {"give its layers to Network::load_weights",
                                      "give it to an estimator as `weights`, with its layers as `model`"}}) {
    for (std::size_t at = 0; (at = text.find(ours, at)) != std::string::npos; at += theirs.size())
      text.replace(at, ours.size(), theirs);
  }
  return for_display(text);
}

}  // namespace nnladder::python
