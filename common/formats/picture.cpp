#include "common/formats/picture.hpp"

#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>
// jpeglib.h needs <cstdio> before it.
#include <jerror.h>
#include <jpeglib.h>

#include "common/error.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";

void allocate(Picture& picture, std::int64_t height, std::int64_t width, const std::string& name) {
  if (height * width > limits::kPicturePixels) {
    throw InputError(
        fmt::format("{}: has {}x{} pixels; the limit is {}", name, width, height, limits::kPicturePixels));
  }
  picture = {static_cast<int>(height), static_cast<int>(width), Bytes(4 * height * width)};
}

// These two return the EXIF orientation.
int decode_png(std::span<const std::uint8_t> bytes, const std::string& name, Picture& picture) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> cleanup(&image, png_image_free);
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) != 0) {
    allocate(picture, image.height, image.width, name);
    image.format = PNG_FORMAT_RGBA;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // 16 bits are scaled, not taken for linear light
    if (png_image_finish_read(&image, nullptr, picture.rgba.data(), 0, nullptr) != 0) {
      const std::size_t chunk = as_text(bytes).find("eXIf");
      return chunk == std::string_view::npos ? 1 : exif_orientation(bytes.subspan(chunk + 4));
    }
  }
  throw InputError(fmt::format("{}: the PNG is damaged ({})", name, image.message));
}

struct JpegErrors : jpeg_error_mgr {
  std::jmp_buf escape;
};

int decode_jpeg(std::span<const std::uint8_t> bytes, const std::string& name, Picture& picture) {
  jpeg_decompress_struct jpeg{};
  JpegErrors errors{};
  jpeg.err = jpeg_std_error(&errors);
  errors.error_exit = [](j_common_ptr any) { std::longjmp(static_cast<JpegErrors*>(any->err)->escape, 1); };
  errors.emit_message = [](j_common_ptr any, int) {  // libjpeg would fill a cut-off file up with grey
    if (any->err->msg_code == JWRN_JPEG_EOF) any->err->error_exit(any);
  };
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanup(&jpeg,
                                                                                    jpeg_destroy_decompress);
  if (setjmp(errors.escape) != 0) {
    char message[JMSG_LENGTH_MAX];
    errors.format_message(reinterpret_cast<j_common_ptr>(&jpeg), message);
    throw InputError(fmt::format("{}: cannot read the JPEG ({})", name, message));
  }
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, bytes.data(), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  allocate(picture, jpeg.image_height, jpeg.image_width, name);
  jpeg.out_color_space = JCS_EXT_RGBA;
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &picture.rgba[std::size_t{4} * jpeg.output_scanline * jpeg.output_width];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::span<const std::uint8_t> data(marker->data, marker->data_length);
    if (data.size() > 6 && as_text(data).starts_with("Exif")) return exif_orientation(data.subspan(6));
  }
  return 1;
}

Picture upright(const Picture& stored, int orientation) {
  const bool swaps = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture shown{swaps ? stored.width : stored.height, swaps ? stored.height : stored.width,
                Bytes(stored.rgba.size())};
  for (std::size_t i = 0; i < shown.rgba.size() / 4; ++i) {
    std::size_t y = swaps ? i % shown.width : i / shown.width;
    std::size_t x = swaps ? i / shown.width : i % shown.width;
    if (mirrors_y) y = stored.height - 1 - y;
    if (mirrors_x) x = stored.width - 1 - x;
    std::copy_n(&stored.rgba[4 * (y * stored.width + x)], 4, &shown.rgba[4 * i]);
  }
  return shown;
}

}  // namespace

bool is_picture(std::span<const std::uint8_t> bytes) {
  return as_text(bytes).starts_with(kPngMagic) || as_text(bytes).starts_with(kJpegMagic);
}

Picture decode_picture(std::span<const std::uint8_t> bytes, const std::string& name) {
  if (!is_picture(bytes)) throw InputError(fmt::format("{}: is neither a PNG nor a JPEG", name));
  Picture picture;
  const int orientation =
      (as_text(bytes).starts_with(kPngMagic) ? decode_png : decode_jpeg)(bytes, name, picture);
  if (orientation != 1) return upright(picture, orientation);
  return picture;
}

int exif_orientation(std::span<const std::uint8_t> exif) {
  const bool big_endian = as_text(exif).starts_with("MM");
  if (!big_endian && !as_text(exif).starts_with("II")) return 1;
  const auto number = [&](std::size_t at, std::size_t size) {
    std::size_t value = 0;
    for (std::size_t i = 0; i < size && at + size <= exif.size(); ++i)
      value = value * 256 + exif[at + (big_endian ? i : size - 1 - i)];
    return value;
  };
  constexpr std::size_t kOrientationTag = 0x112;
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    const std::size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace nnladder
