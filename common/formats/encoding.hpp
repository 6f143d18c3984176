#pragma once

#include "common/file.hpp"

namespace nnladder {

// From UTF-8, or UTF-16 with a byte-order mark, or else from Windows-1252.
Bytes to_utf8(Bytes text);

}  // namespace nnladder
