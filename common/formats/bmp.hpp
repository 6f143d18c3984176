#pragma once

#include "common/formats/picture.hpp"

namespace nnladder {

bool is_bmp(std::span<const std::uint8_t> bytes);

// With 1 to 32 bits for each pixel, a palette or bit fields, and either run-length encoding.
Picture decode_bmp(std::span<const std::uint8_t> bytes, const std::string& name);

}  // namespace nnladder
