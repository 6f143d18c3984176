// PNG, JPEG and BMP files.
#pragma once

#include <string>
#include <vector>

#include "common/file.hpp"

namespace nnladder {

// Upright, as a viewer shows it.
struct Picture {
  int height = 0;
  int width = 0;
  Bytes rgba;
};

// For the decoders. Throws InputError if it is beyond the limit.
Picture blank_picture(std::int64_t height, std::int64_t width, const std::string& name);

bool is_picture(std::span<const std::uint8_t> bytes);
Picture decode_picture(std::span<const std::uint8_t> bytes, const std::string& name);

// 1 to 8, from EXIF data that starts at its TIFF header; 1 is upright.
int exif_orientation(std::span<const std::uint8_t> exif);

}  // namespace nnladder
