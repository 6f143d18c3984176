// NumPy archives, as Keras and MedMNIST publish them.
#pragma once

#include "common/formats/array.hpp"
#include "common/formats/splits.hpp"

namespace nnladder {

Array parse_npy(Bytes bytes, const std::string& name);
Splits read_npz(const Bytes& archive, const std::string& name, const ReadOptions& options);

}  // namespace nnladder
