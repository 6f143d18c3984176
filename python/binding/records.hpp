#pragma once

#include <nanobind/nanobind.h>

namespace nnladder::python {

// The header's plain structs. Settings take the names of the estimators' parameters.
void bind_records(nanobind::module_& module);

}  // namespace nnladder::python
