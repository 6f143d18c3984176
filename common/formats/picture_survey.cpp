#include "common/formats/picture_survey.hpp"

#include <algorithm>
#include <map>

#include "common/data/moments.hpp"
#include "common/error.hpp"
#include "common/formats/picture.hpp"

namespace nnladder {
namespace {

// At most `count`, spread evenly, and without those that cannot be read.
std::vector<Picture> some_of(const std::vector<Path>& files, std::size_t count, PictureParts parts) {
  std::vector<Picture> pictures;
  count = std::min(count, files.size());
  for (std::size_t i = 0; i < count; ++i) {
    try {
      pictures.push_back(decode_picture(read_file(files[i * files.size() / count]), "", parts));
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it is named when all are read
    }
  }
  return pictures;
}

// Of equally common ones, the middle one by area.
PictureSize commonest_size(const std::vector<Picture>& pictures) {
  std::map<std::array<int, 3>, int> counts;
  int most = 0;
  for (const Picture& one : pictures)
    most = std::max(most, ++counts[{one.height * one.width, one.height, one.width}]);
  std::erase_if(counts, [&](const auto& entry) { return entry.second < most; });
  const auto [area, height, width] = std::next(counts.begin(), std::ssize(counts) / 2)->first;
  return {height, width};
}

bool is_faint(const Picture& picture) {
  constexpr double kFewLevels = 8;  // of 256, as a standard deviation
  Moments green;
  for (std::size_t i = 1; i < picture.rgba.size(); i += 4) green.add(picture.rgba[i]);
  Scaling scaling;
  green.append_to(scaling);
  return picture.has_sixteen_bits && scaling.deviations.front() < kFewLevels;
}

}  // namespace

PictureSurvey survey_pictures(const std::vector<Path>& files) {
  constexpr int kLargestKeptSide = 128;
  constexpr int kReducedSide = 64;
  const std::vector<Picture> headers = some_of(files, 101, PictureParts::kHeader);
  if (headers.empty()) return {};
  const PictureSize size = commonest_size(headers);
  PictureSurvey survey{
      std::max(size.height, size.width) <= kLargestKeptSide ? size : PictureSize{kReducedSide, kReducedSide}};
  if (2 * std::ranges::count_if(headers, &Picture::has_sixteen_bits) <= std::ssize(headers)) return survey;
  const std::vector<Picture> deep = some_of(files, 7, PictureParts::kAll);
  survey.need_sixteen_bits = 2 * std::ranges::count_if(deep, is_faint) > std::ssize(deep);
  return survey;
}

}  // namespace nnladder
