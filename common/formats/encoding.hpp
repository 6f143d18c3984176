#pragma once

#include "common/file.hpp"

namespace nnladder {

// From `encoding`, or if that is empty from what spreadsheets save: UTF-8, UTF-16 with a byte-order mark, or
// Windows-1252. Throws InputError, naming the file, if the bytes are not in that encoding.
Bytes to_utf8(Bytes text, std::string encoding, const std::string& name);

inline bool starts_as_utf16(std::string_view text) {
  return text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
}

}  // namespace nnladder
