#include "common/formats/other_formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "common/error.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

using namespace std::string_view_literals;

constexpr const char* kThroughPython = "save it as CSV, or read it in Python with nnladder.load_data";
constexpr const char* kExport = "save its table as CSV, or give Python's fit a frame or an array of it";
constexpr const char* kUnpack = "unpack it first";
constexpr const char* kConvert = "convert it to PNG, such as with `mogrify -format png`";

struct OtherFormat {
  std::size_t at;
  std::string_view signature;
  const char* name;
  const char* advice;
};

constexpr std::array<OtherFormat, 17> kSignatures{{
    {0, "PAR1\x15", "a Parquet file", kThroughPython},
    {0, "\xd0\xcf\x11\xe0", "an Excel workbook, or another Office document", kThroughPython},
    {0, "ARROW1\0"sv, "an Arrow or Feather file", kExport},
    {0, "\x89HDF", "an HDF5 file", kExport},
    {0, "SQLite format 3\0"sv, "an SQLite database", kExport},
    {257, "ustar\0"sv, "a tar archive", kUnpack},
    {257, "ustar  \0"sv, "a tar archive", kUnpack},
    {4, "1AY&SY", "compressed with bzip2", kUnpack},
    {0, "\xfd\x37zXZ", "compressed with xz", kUnpack},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd", kUnpack},
    {0, "7z\xbc\xaf", "a 7-Zip archive", kUnpack},
    {0, "Rar!\x1a", "a RAR archive", kUnpack},
    {8, "WEBPVP8", "a WebP picture", kConvert},
    {0, "II*\0"sv, "a TIFF picture", kConvert},
    {0, "MM\0*"sv, "a TIFF picture", kConvert},
    {0, "GIF8", "a GIF picture", kConvert},
    {4, "ftyp", "a HEIC or AVIF picture, or a video", kConvert},
}};

// A zip archive lists its files at its end.
bool is_zip_with(std::string_view bytes, std::string_view entry) {
  constexpr std::size_t kListing = 1 << 16;
  return bytes.starts_with("PK\3\4") &&
         bytes.find(entry, bytes.size() - std::min(bytes.size(), kListing)) != std::string_view::npos;
}

bool starts_as_json(std::string_view text) {
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  const std::string_view inside = trim(trim(text).substr(std::min<std::size_t>(1, trim(text).size())));
  return (trim(text).starts_with('{') && inside.starts_with('"')) ||
         (trim(text).starts_with('[') && inside.find_first_of("{[") == 0);
}

// A label, and then index:value pairs, of which not all could be times of day.
bool starts_as_libsvm(std::string_view text) {
  const std::vector<std::string> parts = split(trim(text.substr(0, text.find('\n'))), ' ');
  const auto is_pair = [](const std::string& part) {
    const std::vector<std::string> halves = split(part, ':');
    return halves.size() == 2 && (halves[0] == "qid" || parse_number<int>(halves[0])) &&
           parse_number<double>(halves[1]);
  };
  const auto is_like_a_time = [](const std::string& part) {
    return part.size() <= 5 && part.find(':') + 3 == part.size();
  };
  // The last part may be cut off.
  const auto pairs =
      std::span(parts).subspan(1, parts.size() - 1 - static_cast<std::size_t>(parts.size() > 2));
  return parts.front().find(',') == std::string::npos && std::ranges::all_of(pairs, is_pair) &&
         !std::ranges::all_of(pairs, is_like_a_time);
}

}  // namespace

void refuse_other_formats(std::string_view bytes, const std::string& name) {
  const auto refuse = [&](const char* format, const char* advice) {
    throw InputError(fmt::format("{}: is {}; {}", name, format, advice));
  };
  const std::string_view start = bytes.substr(0, 1024);
  for (const OtherFormat& format : kSignatures) {
    if (format.at < start.size() && start.substr(format.at).starts_with(format.signature) && !is_utf8(start))
      refuse(format.name, format.advice);
  }
  if (is_zip_with(bytes, "xl/workbook.")) refuse("an Excel workbook", kThroughPython);
  if (is_zip_with(bytes, "META-INF/manifest.xml")) refuse("an OpenDocument file", kExport);
  if (starts_as_json(start)) refuse("JSON or JSON Lines", kThroughPython);
  if (starts_as_libsvm(start))
    refuse("in LIBSVM's format",
           "read it in Python with sklearn.datasets.load_svmlight_file, and give that to fit");
}

}  // namespace nnladder
