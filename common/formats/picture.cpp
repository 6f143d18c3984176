#include "common/formats/picture.hpp"

#include <fmt/format.h>
#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>
#include <utility>
// jpeglib.h needs <cstdio> before it.
#include <jerror.h>
#include <jpeglib.h>

#include "common/error.hpp"
#include "common/formats/bmp.hpp"
#include "common/formats/other_formats.hpp"
#include "common/limits.hpp"

namespace nnladder {
namespace {

constexpr std::string_view kPngMagic = "\x89PNG";
constexpr std::string_view kJpegMagic = "\xff\xd8\xff";

struct PngReader {
  std::span<const std::uint8_t> unread;
  std::string problem{};
  std::vector<png_bytep> rows{};
  png_structp png = nullptr;
  png_infop info = nullptr;

  explicit PngReader(std::span<const std::uint8_t> bytes) : unread(bytes) {
    const auto fail = [](png_structp self, png_const_charp message) {
      static_cast<PngReader*>(png_get_error_ptr(self))->problem = message;
      png_longjmp(self, 1);
    };
    png = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, [](png_structp self, png_bytep out, std::size_t size) {
      std::span<const std::uint8_t>& rest = static_cast<PngReader*>(png_get_io_ptr(self))->unread;
      if (size > rest.size()) png_error(self, "it is cut off");
      std::copy_n(rest.begin(), size, out);
      rest = rest.subspan(size);
    });
  }
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
};

Picture blank_picture(std::int64_t height, std::int64_t width, const std::string& name, PictureParts parts) {
  require_within_limit(height, width, name);
  return {static_cast<int>(height), static_cast<int>(width),
          Bytes(parts == PictureParts::kAll ? 4 * height * width : 0)};
}

// The stored values, as Pillow gives them: no gamma or colour profile is applied.
void read_png_pixels(PngReader& reader, const std::string& name, PictureParts parts, Picture& picture) {
  png_read_info(reader.png, reader.info);
  picture = blank_picture(png_get_image_height(reader.png, reader.info),
                          png_get_image_width(reader.png, reader.info), name, parts);
  picture.has_sixteen_bits = png_get_bit_depth(reader.png, reader.info) == 16;
  if (parts == PictureParts::kHeader) return;
  png_set_expand(reader.png);
  png_set_gray_to_rgb(reader.png);
  png_set_add_alpha(reader.png, 0xffff, PNG_FILLER_AFTER);
  png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  picture.low_bytes.resize(picture.has_sixteen_bits ? 2 * picture.rgba.size()
                                                    : 0);  // at first with both bytes
  Bytes& stored = picture.has_sixteen_bits ? picture.low_bytes : picture.rgba;
  for (std::size_t y = 0; std::cmp_less(y, picture.height); ++y)
    reader.rows.push_back(&stored[y * (stored.size() / picture.height)]);
  png_read_image(reader.png, reader.rows.data());
  if (!picture.has_sixteen_bits) return;
  for (std::size_t i = 0; i < picture.rgba.size(); ++i) {
    picture.rgba[i] = stored[2 * i];
    picture.low_bytes[i] = stored[2 * i + 1];
  }
  picture.low_bytes.resize(picture.rgba.size());
}

// From the eXIf chunk, which may come before or after the pixels.
int png_orientation(std::span<const std::uint8_t> bytes) {
  for (std::size_t at = 8; at + 8 <= bytes.size(); at += std::size_t{12} + png_get_uint_32(&bytes[at])) {
    if (as_text(bytes).substr(at + 4, 4) == "eXIf") return exif_orientation(bytes.subspan(at + 8));
  }
  return 1;
}

// This and decode_jpeg return the EXIF orientation.
int decode_png(std::span<const std::uint8_t> bytes, const std::string& name, PictureParts parts,
               Picture& picture) {
  const auto reader = std::make_unique<PngReader>(bytes);
  if (setjmp(png_jmpbuf(reader->png)) != 0)
    throw InputError(fmt::format("{}: the PNG is damaged ({})", name, reader->problem));
  read_png_pixels(*reader, name, parts, picture);
  return png_orientation(bytes);
}

// Adobe's programs, and everyone after them, store the inks inverted.
void cmyk_to_rgba(Bytes& pixels) {
  for (std::size_t i = 0; i < pixels.size(); i += 4) {
    for (std::size_t c = 0; c < 3; ++c) pixels[i + c] = (pixels[i + c] * pixels[i + 3] + 127) / 255;
    pixels[i + 3] = 255;
  }
}

struct JpegErrors : jpeg_error_mgr {
  std::jmp_buf escape;
};

int decode_jpeg(std::span<const std::uint8_t> bytes, const std::string& name, PictureParts parts,
                Picture& picture) {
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
  picture = blank_picture(jpeg.image_height, jpeg.image_width, name, parts);
  if (jpeg.out_color_space != JCS_CMYK) jpeg.out_color_space = JCS_EXT_RGBA;
  if (parts == PictureParts::kAll) jpeg_start_decompress(&jpeg);
  while (parts == PictureParts::kAll && jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &picture.rgba[std::size_t{4} * jpeg.output_scanline * jpeg.output_width];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (jpeg.out_color_space == JCS_CMYK) cmyk_to_rgba(picture.rgba);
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
                Bytes(stored.rgba.size()), stored.has_sixteen_bits, Bytes(stored.low_bytes.size())};
  for (std::size_t i = 0; i < shown.rgba.size() / 4; ++i) {
    std::size_t y = swaps ? i % shown.width : i / shown.width;
    std::size_t x = swaps ? i / shown.width : i % shown.width;
    if (mirrors_y) y = stored.height - 1 - y;
    if (mirrors_x) x = stored.width - 1 - x;
    const std::size_t from = 4 * (y * stored.width + x);
    std::copy_n(&stored.rgba[from], 4, &shown.rgba[4 * i]);
    if (stored.has_sixteen_bits) std::copy_n(&stored.low_bytes[from], 4, &shown.low_bytes[4 * i]);
  }
  return shown;
}

}  // namespace

void require_within_limit(std::int64_t height, std::int64_t width, const std::string& name) {
  if (height * width > limits::kPicturePixels) {
    throw InputError(
        fmt::format("{}: has {}x{} pixels; the limit is {}", name, width, height, limits::kPicturePixels));
  }
}

bool is_picture(std::span<const std::uint8_t> bytes) {
  return as_text(bytes).starts_with(kPngMagic) || as_text(bytes).starts_with(kJpegMagic) || is_bmp(bytes);
}

Picture decode_picture(std::span<const std::uint8_t> bytes, const std::string& name, PictureParts parts) {
  if (!is_picture(bytes)) {
    refuse_other_formats(as_text(bytes), name);
    throw InputError(fmt::format("{}: is not a PNG, JPEG or BMP", name));
  }
  if (is_bmp(bytes)) return decode_bmp(bytes, name);
  Picture picture;
  const int orientation =
      (as_text(bytes).starts_with(kPngMagic) ? decode_png : decode_jpeg)(bytes, name, parts, picture);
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
