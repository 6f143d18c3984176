#include "common/formats/fit_picture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/error.hpp"

namespace nnladder {
namespace {

struct Plane {
  int height;
  int width;
  std::vector<float> values = std::vector<float>(static_cast<std::size_t>(height) * width);

  float& at(int y, int x) { return values[static_cast<std::size_t>(y) * width + x]; }
  float at(int y, int x) const { return values[static_cast<std::size_t>(y) * width + x]; }
};

// Pixels [first, end) along one axis.
struct Stretch {
  int first;
  int end;

  int size() const { return end - first; }
};

constexpr int kGrey = -1;

float colour_of(const std::uint8_t* pixel, int channel) {
  return channel == kGrey ? static_cast<float>(299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000
                          : static_cast<float>(pixel[channel]);
}

Plane plane_of(const Picture& picture, int channel, float background) {
  Plane plane{picture.height, picture.width};
  for (std::size_t i = 0; i < plane.values.size(); ++i) {
    const float opacity = static_cast<float>(picture.rgba[4 * i + 3]) / 255;
    plane.values[i] = opacity * colour_of(&picture.rgba[4 * i], channel) + (1 - opacity) * background;
  }
  return plane;
}

// Each new pixel is the mean of the area that it covers.
Plane resample(const Plane& plane, Stretch rows, Stretch columns, int height, int width) {
  const auto cover = [](Stretch stretch, int count, int i, const auto& visit) {
    const double step = 1.0 * stretch.size() / count;
    const double from = stretch.first + i * step;
    for (auto source = static_cast<int>(from); source < stretch.end && source < from + step; ++source) {
      visit(source, (std::min(source + 1.0, from + step) - std::max<double>(source, from)) / step);
    }
  };
  Plane result{height, width};
  for (int i = 0; i < height * width; ++i) {
    double sum = 0;
    cover(rows, height, i / width, [&](int y, double tall) {
      cover(columns, width, i % width, [&](int x, double wide) { sum += tall * wide * plane.at(y, x); });
    });
    result.values[i] = static_cast<float>(sum);
  }
  return result;
}

std::uint8_t to_byte(float value) {
  return static_cast<std::uint8_t>(std::lround(std::clamp(value, 0.0F, 255.0F)));
}

// Ink on a transparent sheet may be of either shade; the sheet gets the other.
float sheet_behind(const Picture& picture) {
  double lightness = 0;
  for (std::size_t i = 0; i < picture.rgba.size(); i += 4) {
    lightness += static_cast<float>(picture.rgba[i + 3]) * (colour_of(&picture.rgba[i], kGrey) - 128);
  }
  const bool clear_corner = picture.rgba[3] == 0;
  return lightness > 0 && clear_corner ? 0 : 255;
}

float ground_for(const Picture& picture) {
  constexpr float kVisible = 64;
  bool is_clear_somewhere = false;
  float on_white = 0;  // the largest contrast
  float on_black = 0;
  for (std::size_t i = 0; i < picture.rgba.size() && on_white < kVisible; i += 4) {
    const float opacity = static_cast<float>(picture.rgba[i + 3]) / 255;
    const float shade = colour_of(&picture.rgba[i], kGrey);
    is_clear_somewhere = is_clear_somewhere || opacity < 0.5F;
    on_white = std::max(on_white, opacity * (255 - shade));
    on_black = std::max(on_black, opacity * shade);
  }
  return is_clear_somewhere && on_white < kVisible && on_black > on_white ? 0 : 255;
}

// How far each pixel is from the paper, whose shade may drift across a photograph, from 0 to 1.
Plane ink_of(const Picture& picture, const std::string& name) {
  Plane ink = plane_of(picture, kGrey, sheet_behind(picture));
  const auto edge = [&](bool is_row, int index) {
    std::vector<float> values(is_row ? ink.width : ink.height);
    for (int i = 0; i < static_cast<int>(values.size()); ++i)
      values[i] = is_row ? ink.at(index, i) : ink.at(i, index);
    std::ranges::sort(values);
    return values[values.size() / 2];
  };
  const float top = edge(true, 0);
  const float bottom = edge(true, ink.height - 1);
  const float left = edge(false, 0);
  const float right = edge(false, ink.width - 1);
  for (int y = 0; y < ink.height; ++y) {
    for (int x = 0; x < ink.width; ++x) {
      ink.at(y, x) -= (top + bottom + left + right) / 4 + (bottom - top) * (1.0F * y / ink.height - 0.5F) +
                      (right - left) * (1.0F * x / ink.width - 0.5F);
    }
  }
  const auto [darkest, lightest] = std::ranges::minmax(ink.values);
  const float peak = -darkest > lightest ? darkest : lightest;
  constexpr float kFaintest = 16;
  constexpr float kGrain = 0.2F;  // of the paper, relative to the ink
  if (std::abs(peak) < kFaintest)
    throw InputError(name + ": found no ink on it; " + setting("raw") + " takes it as it is");
  for (float& value : ink.values) value = std::max(0.0F, (value / peak - kGrain) / (1 - kGrain));
  return ink;
}

// The rows or columns that hold all the ink but for specks.
Stretch inked(const Plane& ink, bool rows) {
  std::vector<double> sums(rows ? ink.height : ink.width);
  for (std::size_t i = 0; i < ink.values.size(); ++i)
    sums[rows ? i / ink.width : i % ink.width] += ink.values[i];
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  constexpr double kSpecks = 0.003;
  const auto reaching = [&](double share) {
    return static_cast<int>(std::ranges::lower_bound(sums, share * sums.back()) - sums.begin());
  };
  return {reaching(kSpecks), reaching(1 - kSpecks) + 1};
}

}  // namespace

void require_picture_shape(const Shape& shape) {
  if (shape.is_vector() || (shape.channels != 1 && shape.channels != 3)) {
    throw InputError("the model takes " + describe(shape) + " values, not pictures");
  }
}

Bytes fit_picture(const Picture& picture, const Shape& shape, const Conventions& conventions) {
  require_picture_shape(shape);
  const float ground = conventions.keeps_light_strokes ? ground_for(picture) : 255;
  Bytes bytes;
  for (int channel = 0; channel < shape.channels; ++channel) {
    const Plane plane = resample(plane_of(picture, shape.channels == 1 ? kGrey : channel, ground),
                                 {0, picture.height}, {0, picture.width}, shape.height, shape.width);
    std::ranges::transform(plane.values, std::back_inserter(bytes), to_byte);
  }
  return bytes;
}

std::vector<float> fit_deep_picture(const Picture& picture, const Shape& shape) {
  require_picture_shape(shape);
  std::vector<float> values;
  Plane plane{picture.height, picture.width};
  for (int channel = 0; channel < shape.channels; ++channel) {
    const int colour = shape.channels == 1 ? kGrey : channel;
    for (std::size_t i = 0; i < plane.values.size(); ++i)
      plane.values[i] =
          256 * colour_of(&picture.rgba[4 * i], colour) + colour_of(&picture.low_bytes[4 * i], colour);
    std::ranges::copy(
        resample(plane, {0, picture.height}, {0, picture.width}, shape.height, shape.width).values,
        std::back_inserter(values));
  }
  return values;
}

Bytes fit_digit(const Picture& picture, const std::string& name) {
  constexpr int kBox = 20;
  constexpr int kSide = kDigitShape.width;
  const Plane ink = ink_of(picture, name);
  const Stretch rows = inked(ink, true);
  const Stretch columns = inked(ink, false);
  const auto fitted = [&](Stretch stretch) {
    return std::max(1, static_cast<int>(
                           std::lround(1.0 * kBox * stretch.size() / std::max(rows.size(), columns.size()))));
  };
  const Plane digit = resample(ink, rows, columns, fitted(rows), fitted(columns));

  double mass = 0;
  double moment_y = 0;
  double moment_x = 0;
  for (int y = 0; y < digit.height; ++y) {
    for (int x = 0; x < digit.width; ++x) {
      mass += digit.at(y, x);
      moment_y += 1.0 * y * digit.at(y, x);
      moment_x += 1.0 * x * digit.at(y, x);
    }
  }
  const auto corner = [&](double moment, int size) {
    return std::clamp(static_cast<int>(std::lround(kSide / 2.0 - moment / mass)), 0, kSide - size);
  };
  const int top = corner(moment_y, digit.height);
  const int left = corner(moment_x, digit.width);
  const float gain = 255 / std::ranges::max(digit.values);  // a thin pen fades when it is scaled down
  Bytes bytes(kDigitShape.size());
  for (int y = 0; y < digit.height; ++y) {
    for (int x = 0; x < digit.width; ++x)
      bytes[(top + y) * kSide + left + x] = to_byte(gain * digit.at(y, x));
  }
  return bytes;
}

}  // namespace nnladder
