#include "common/formats/bmp.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "common/error.hpp"
#include "common/limits.hpp"

#ifdef NNL_WITH_PIXBUF
#include <gdk-pixbuf/gdk-pixbuf.h>
#endif

namespace nnladder {
namespace {

constexpr std::size_t kFileHeader = 14;
constexpr std::array kHeaderSizes{12U, 40U, 52U, 56U, 64U, 108U, 124U};

}  // namespace

bool is_bmp(std::span<const std::uint8_t> bytes) {
  return bytes.size() >= kFileHeader + 4 && as_text(bytes).starts_with("BM") &&
         std::ranges::count(kHeaderSizes, bytes[kFileHeader]) > 0 &&
         as_text(bytes).substr(kFileHeader + 1, 3) == std::string_view("\0\0\0", 3);
}

#ifndef NNL_WITH_PIXBUF

Picture decode_bmp(std::span<const std::uint8_t> /*bytes*/, const std::string& name) {
  throw InputError(name + ": reading BMP needs a build with gdk-pixbuf");
}

#else

namespace {

// gdk-pixbuf takes whatever follows a file's bit masks for its pixels, though a palette may come first.
Bytes without_unused_palette(std::span<const std::uint8_t> bytes) {
  constexpr std::uint32_t kBitFields = 3;
  constexpr std::size_t kEndOfMasks = 66;
  std::array<std::uint32_t, 6>
      header{};  // the pixels' offset, its own size, width, height, depth, compression
  Bytes file(bytes.begin(), bytes.end());
  if (file.size() < kEndOfMasks) return file;
  std::memcpy(header.data(), &file[kFileHeader - 4], sizeof header);
  const std::size_t end = std::max(kEndOfMasks, kFileHeader + header[1]);
  if (header[5] == kBitFields && end < header[0] && header[0] <= file.size())
    file.erase(file.begin() + end, file.begin() + header[0]);
  return file;
}

}  // namespace

Picture decode_bmp(std::span<const std::uint8_t> bytes, const std::string& name) {
  const std::unique_ptr<GdkPixbufLoader, void (*)(gpointer)> loader(
      gdk_pixbuf_loader_new_with_type("bmp", nullptr), g_object_unref);
  if (!loader) throw InputError(name + ": gdk-pixbuf's module for BMP is not installed");
  // A size of zero makes the loader give up, before it sets memory aside.
  std::array<int, 2> sides{};
  void (*on_size)(GdkPixbufLoader*, int, int, std::array<int, 2>*) = [](auto* self, int width, int height,
                                                                        auto* seen) {
    *seen = {height, width};
    if (std::int64_t{height} * width > limits::kPicturePixels) gdk_pixbuf_loader_set_size(self, 0, 0);
  };
  g_signal_connect(loader.get(), "size-prepared", G_CALLBACK(on_size), &sides);
  // It does not complain of a file that is cut off, so its rows are counted.
  std::int64_t rows = 0;
  void (*on_rows)(GdkPixbufLoader*, int, int, int, int,
                  std::int64_t*) = [](auto*, int, int, int, int height, auto* count) { *count += height; };
  g_signal_connect(loader.get(), "area-updated", G_CALLBACK(on_rows), &rows);
  const Bytes file = without_unused_palette(bytes);
  const bool is_written = gdk_pixbuf_loader_write(loader.get(), file.data(), file.size(), nullptr) != 0;
  const bool is_whole = gdk_pixbuf_loader_close(loader.get(), nullptr) != 0 && is_written && rows >= sides[0];
  require_within_limit(sides[0], sides[1], name);
  const GdkPixbuf* decoded = gdk_pixbuf_loader_get_pixbuf(loader.get());
  if (!is_whole || decoded == nullptr)
    throw InputError(name + ": the BMP is damaged, cut off, or of an unknown kind");

  Picture picture{sides[0], sides[1], Bytes(std::size_t{4} * sides[0] * sides[1], 255)};
  const std::size_t channels = gdk_pixbuf_get_n_channels(decoded);
  const std::size_t line = gdk_pixbuf_get_rowstride(decoded);
  const guint8* pixels = gdk_pixbuf_read_pixels(decoded);
  for (std::size_t i = 0; i < picture.rgba.size() / 4; ++i)
    std::memcpy(&picture.rgba[4 * i], pixels + i / picture.width * line + i % picture.width * channels,
                channels);
  return picture;
}

#endif

}  // namespace nnladder
