#include "common/formats/bmp.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "common/error.hpp"

namespace nnladder {
namespace {

constexpr std::size_t kFileHeader = 14;
constexpr std::array kHeaderSizes{12U, 40U, 52U, 56U, 64U, 108U, 124U};
enum Compression : std::uint8_t { kNone, kRle8, kRle4, kBitFields };

class BmpDecoder {
 public:
  BmpDecoder(std::span<const std::uint8_t> bytes, const std::string& name) : bytes_(bytes), name_(name) {
    const std::size_t header = number(kFileHeader, 4);
    const bool is_os2 = header == 12;
    const std::int64_t width = static_cast<std::int32_t>(is_os2 ? number(18, 2) : number(18, 4));
    const std::int64_t height = static_cast<std::int32_t>(is_os2 ? number(20, 2) : number(22, 4));
    bits_ = number(is_os2 ? 24 : 28, 2);
    compression_ = is_os2 ? 0 : number(30, 4);
    top_down_ = height < 0;
    palette_ = kFileHeader + header;
    palette_entry_ = is_os2 ? 3 : 4;
    const bool is_known =
        compression_ == kNone        ? std::ranges::count(std::array{1U, 4U, 8U, 16U, 24U, 32U}, bits_) > 0
        : compression_ == kBitFields ? bits_ == 16 || bits_ == 24 || bits_ == 32
                                     : compression_ <= kRle4 && bits_ == (compression_ == kRle8 ? 8 : 4);
    if (!is_known || width < 1 || height == 0) refuse("its header is damaged, or of an unknown kind");
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    if (compression_ == kBitFields)
      masks_ = {number(54, 4), number(58, 4), number(62, 4), header >= 56 ? number(66, 4) : 0};
    // Before memory is set aside for pixels that the file does not have. Runs may skip any number of them.
    const bool has_runs = compression_ == kRle8 || compression_ == kRle4;
    if (!has_runs && std::cmp_greater(width * bits_ / 8, bytes.size() / std::abs(height)))
      refuse("it is cut off");
    picture_ = blank_picture(std::abs(height), width, name);
  }

  Picture decode() {
    compression_ == kRle8 || compression_ == kRle4 ? read_runs(number(10, 4)) : read_rows(number(10, 4));
    return std::move(picture_);
  }

 private:
  [[noreturn]] void refuse(const char* reason) const {
    throw InputError(fmt::format("{}: cannot read the BMP ({})", name_, reason));
  }

  std::uint32_t number(std::size_t at, std::size_t size) const {
    if (at + size > bytes_.size()) refuse("it is cut off");
    std::uint32_t value = 0;
    for (std::size_t i = size; i-- > 0;) value = value << 8U | bytes_[at + i];
    return value;
  }

  // Of a row that starts at `first`, with the leftmost pixel in the highest bits.
  std::uint32_t pixel_at(std::size_t first, std::size_t x) const {
    if (bits_ >= 8) return number(first + x * bits_ / 8, bits_ / 8);
    return number(first + x * bits_ / 8, 1) >> (8 - bits_ - x * bits_ % 8) & ((1U << bits_) - 1);
  }

  // `y` counts the rows as they are stored.
  void put(int x, int y, std::uint32_t pixel) {
    if (x >= picture_.width || y >= picture_.height) return;
    if (bits_ <= 8) pixel = number(palette_ + pixel * palette_entry_, 3);
    std::uint8_t* rgba =
        &picture_.rgba[std::size_t{4} * ((top_down_ ? y : picture_.height - 1 - y) * picture_.width + x)];
    for (const std::uint32_t mask : masks_)
      *rgba++ = mask == 0 ? 255 : std::uint64_t{pixel & mask} * 255 / mask;
  }

  void read_rows(std::size_t first) {
    const std::size_t row_bytes = (static_cast<std::size_t>(picture_.width) * bits_ + 31) / 32 * 4;
    for (int y = 0; y < picture_.height; ++y) {
      for (int x = 0; x < picture_.width; ++x) put(x, y, pixel_at(first + y * row_bytes, x));
    }
  }

  void read_runs(std::size_t at) {
    enum Escape : std::uint8_t { kEndOfLine, kEndOfPicture, kSkip };
    for (int i = 0; i < picture_.height * picture_.width; ++i) put(i % picture_.width, i / picture_.width, 0);
    for (int x = 0, y = 0; y < picture_.height; at += 2) {
      if (x >= picture_.width && y + 1 == picture_.height) return;
      const std::uint32_t count = number(at, 1);
      const std::uint32_t value = number(at + 1, 1);
      if (count > 0) {
        for (std::uint32_t i = 0; i < count; ++i) put(x++, y, pixel_at(at + 1, i % (8 / bits_)));
      } else if (value == kEndOfLine) {
        x = 0;
        ++y;
      } else if (value == kEndOfPicture) {
        return;
      } else if (value == kSkip) {
        at += 2;
        x += static_cast<int>(number(at, 1));
        y += static_cast<int>(number(at + 1, 1));
      } else {
        for (std::uint32_t i = 0; i < value; ++i) put(x++, y, pixel_at(at + 2, i));
        at += (value * bits_ + 15) / 16 * 2;
      }
      x = std::min(x, picture_.width);
    }
  }

  std::span<const std::uint8_t> bytes_;
  const std::string& name_;
  std::uint32_t bits_;
  std::uint32_t compression_;
  bool top_down_;
  std::size_t palette_;
  std::size_t palette_entry_;
  std::array<std::uint32_t, 4> masks_{0xff0000, 0xff00, 0xff, 0};  // red, green, blue, alpha
  Picture picture_;
};

}  // namespace

bool is_bmp(std::span<const std::uint8_t> bytes) {
  return bytes.size() >= kFileHeader + 4 && as_text(bytes).starts_with("BM") &&
         std::ranges::count(kHeaderSizes, bytes[kFileHeader]) > 0 &&
         as_text(bytes).substr(kFileHeader + 1, 3) == std::string_view("\0\0\0", 3);
}

Picture decode_bmp(std::span<const std::uint8_t> bytes, const std::string& name) {
  return BmpDecoder(bytes, name).decode();
}

}  // namespace nnladder
