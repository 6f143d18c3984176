#include "common/formats/encoding.hpp"

#include <iconv.h>

#include <algorithm>
#include <optional>

namespace nnladder {
namespace {

std::optional<Bytes> convert(Bytes& text, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  Bytes result(3 * text.size());
  auto* from = reinterpret_cast<char*>(text.data());
  auto* to = reinterpret_cast<char*>(result.data());
  std::size_t unread = text.size();
  std::size_t room = result.size();
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  if (unread > 0) return std::nullopt;
  result.resize(result.size() - room);
  return result;
}

}  // namespace

Bytes to_utf8(Bytes text) {
  if (as_text(text).starts_with("\xef\xbb\xbf")) text.erase(text.begin(), text.begin() + 3);
  const bool is_utf16 = as_text(text).starts_with("\xff\xfe") || as_text(text).starts_with("\xfe\xff");
  std::uint8_t all_bits = 0;
  for (const std::uint8_t byte : text) all_bits |= byte;
  if (all_bits < 0x80) return text;
  for (const char* encoding : {is_utf16 ? "UTF-16" : "UTF-8", "WINDOWS-1252", "ISO-8859-1"}) {
    if (std::optional<Bytes> converted = convert(text, encoding)) return std::move(*converted);
  }
  return text;
}

}  // namespace nnladder
