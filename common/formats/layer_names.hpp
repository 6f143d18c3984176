// Which of a PyTorch state dict's layers is which of a model's, whatever they are called.
#pragma once

#include "common/formats/safetensors.hpp"
#include "common/model/model.hpp"

namespace nnladder {

// The names before ".weight", in natural order: fc2 before fc10.
std::vector<std::string> layer_names(const Safetensors& file);

// The file's name for each of the model's tensors. Layers are matched by shape, and those of one shape by
// their numbers. Throws InputError, which starts with `where`, if that leaves any doubt.
std::vector<std::string> match_tensors(const Safetensors& file, const Model& model, const std::string& where);

}  // namespace nnladder
