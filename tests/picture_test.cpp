#include "common/formats/picture.hpp"

#include <gtest/gtest.h>

#include <cstdio>
// jpeglib.h needs <cstdio> before it.
#include <jpeglib.h>

#include "common/data/schema.hpp"
#include "common/error.hpp"
#include "common/formats/fit_picture.hpp"
#include "tests/cases.hpp"

namespace nnladder::test {
namespace {

// 32 wide and 16 high, black but for a white top-left corner.
Bytes jpeg_with(std::uint8_t orientation, bool as_cmyk = false) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  Bytes file(4096);
  unsigned char* buffer = file.data();
  unsigned long size = file.size();
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg.image_width = 32;
  jpeg.image_height = 16;
  jpeg.input_components = as_cmyk ? 4 : 1;
  jpeg.in_color_space = as_cmyk ? JCS_CMYK : JCS_GRAYSCALE;
  jpeg_set_defaults(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  const Bytes exif{'E', 'x', 'i',  'f', 0, 0, 'I', 'I', 42, 0, 8,           0, 0, 0,
                   1,   0,   0x12, 1,   3, 0, 1,   0,   0,  0, orientation, 0, 0, 0};
  jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif.data(), exif.size());
  for (int y = 0; y < 16; ++y) {
    Bytes line(std::size_t{32} * jpeg.input_components);
    std::fill_n(line.begin(), y < 8 ? 8 * jpeg.input_components : 0, 255);
    JSAMPROW row = line.data();
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  file.resize(size);
  return file;
}

TEST(Picture, FollowsItsExifOrientation) {
  const std::vector white_corner{0, 1, 3, 2, 0, 1, 3, 2};  // in reading order
  for (std::uint8_t orientation = 1; orientation <= 8; ++orientation) {
    const Picture picture = decode_picture(jpeg_with(orientation), "p");
    EXPECT_EQ(picture.width, orientation <= 4 ? 32 : 16);
    const Bytes corners = fit_picture(picture, {1, 2, 2});
    EXPECT_EQ(std::ranges::max_element(corners) - corners.begin(), white_corner[orientation - 1])
        << int{orientation};
  }
}

TEST(Picture, InCmykLooksAsItDoesInGrey) {
  EXPECT_EQ(decode_picture(jpeg_with(1, true), "p").rgba, decode_picture(jpeg_with(1), "p").rgba);
}

TEST(Picture, IsRefusedIfCutOff) {
  Bytes file = jpeg_with(1);
  file.resize(file.size() - 12);
  EXPECT_REFUSAL(decode_picture(file, "p"), InputError, "p: cannot read the JPEG");
}

TEST(Picture, OfBlankPaperHasNoDigit) {
  EXPECT_REFUSAL(fit_digit({3, 3, Bytes(36, 255)}, "p"), InputError, "no ink");
}

}  // namespace
}  // namespace nnladder::test
