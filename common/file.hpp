#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nnladder {

using Bytes = std::vector<std::uint8_t>;
using Path = std::filesystem::path;

inline std::string_view as_text(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The file's contents, unpacked if they are gzip, whatever its name. Throws InputError, also for
// what a failed download leaves behind: an empty file, a web page, a Git LFS pointer.
Bytes read_file(const Path& path);

// Throws InputError if that many unpacked bytes are beyond the limits.
void require_plausible_size(std::uint64_t unpacked, std::uint64_t packed, const std::string& name);

// Sorted, down to `depth` folders below, without hidden files.
std::vector<Path> files_under(const Path& folder, int depth);

// Afterwards `path` holds either its old contents or all of the new ones, even after a crash or beside
// other writers. It keeps its mode.
void write_file_atomically(const Path& path, std::span<const std::uint8_t> bytes);

// Throws InputError if write_file_atomically would be refused, so that no training is wasted.
void require_writable(const Path& path);

}  // namespace nnladder
