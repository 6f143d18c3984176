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
  bool has_sixteen_bits = false;
  Bytes low_bytes{};  // of those, laid out as `rgba`, which has the high ones
};

enum class PictureParts : std::uint8_t { kHeader, kAll };  // the first may leave the pixels empty

// For the decoders. Throws InputError if it is beyond the limit.
void require_within_limit(std::int64_t height, std::int64_t width, const std::string& name);

bool is_picture(std::span<const std::uint8_t> bytes);
Picture decode_picture(std::span<const std::uint8_t> bytes, const std::string& name,
                       PictureParts parts = PictureParts::kAll);

// 1 to 8, from EXIF data that starts at its TIFF header; 1 is upright.
int exif_orientation(std::span<const std::uint8_t> exif);

}  // namespace nnladder
