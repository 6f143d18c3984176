// Checks, before any training, that a run's files can be written and destroy nothing.
#pragma once

#include "common/formats/load.hpp"
#include "common/workflow/config.hpp"

namespace nnladder {

// `path` is the value of `setting_name`; empty is fine. Throws InputError if it cannot be written, or holds
// some of the run's data, PyTorch's weights that the run starts from, or a checkpoint other than the one
// resumed.
void require_harmless(const std::string& path, const char* setting_name, const Config& config,
                      const DataRequest& data);

}  // namespace nnladder
