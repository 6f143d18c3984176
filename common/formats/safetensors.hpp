// The safetensors container: an 8-byte length, a JSON header, then the tensors' little-endian values.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/file.hpp"

namespace nnladder {

struct StoredTensor {
  std::vector<std::int64_t> shape;
  std::vector<double> values;
};

struct Safetensors {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Reads F64, F32, F16 and BF16. `name` is for messages.
Safetensors parse_safetensors(std::span<const std::uint8_t> bytes, const std::string& name);

Bytes serialize(const Safetensors& file, bool as_f64);

}  // namespace nnladder
