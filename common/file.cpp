#include "common/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <system_error>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace nnladder {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

constexpr std::size_t kPiece = std::size_t{1}
                               << 18U;  // stays in the cache between unpacking and its checksum

Bytes read_raw(const Path& path) {
  if (std::filesystem::is_directory(path)) {
    throw InputError(fmt::format("{}: is a folder, not a file", path.string()));
  }
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw InputError(fmt::format("{}: {}", path.string(), std::strerror(errno)));
  Bytes bytes;
  if (std::filesystem::is_regular_file(path)) {  // a pipe has no size
    require_plausible_size(std::filesystem::file_size(path), limits::kFileBytes, path.string());
    bytes.reserve(std::filesystem::file_size(path) + kPiece);
  }
  for (std::size_t got = kPiece; got == kPiece;) {
    require_plausible_size(bytes.size(), limits::kFileBytes, path.string());
    bytes.resize(bytes.size() + kPiece);
    got = std::fread(&bytes[bytes.size() - kPiece], 1, kPiece, file.get());
    bytes.resize(bytes.size() - kPiece + got);
  }
  if (std::ferror(file.get()) != 0) {
    throw InputError(fmt::format("{}: {}", path.string(), std::strerror(errno)));
  }
  return bytes;
}

bool is_gzip(std::span<const std::uint8_t> bytes) { return as_text(bytes).starts_with("\x1f\x8b"); }

Bytes gunzip(std::span<std::uint8_t> packed, std::size_t file_size, const Path& path) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_streamp)> cleanup(&stream, inflateEnd);

  // The last four bytes give the unpacked size. In a cut-off file they are noise, so they only guide
  // the reservation, and only up to a plausible ratio.
  constexpr std::size_t kPlausibleRatio = 16;
  std::uint32_t promised = 0;
  if (packed.size() >= 4) std::memcpy(&promised, &packed[packed.size() - 4], 4);
  Bytes bytes;
  bytes.reserve(std::min<std::size_t>(promised, file_size * kPlausibleRatio) + kPiece);

  while (true) {
    require_plausible_size(bytes.size(), file_size, path.string());
    bytes.resize(bytes.size() + kPiece);
    stream.next_out = &bytes[bytes.size() - kPiece];
    stream.avail_out = kPiece;
    stream.next_in = packed.data();
    stream.avail_in = static_cast<uInt>(std::min(packed.size(), kPiece));
    const int status = inflate(&stream, Z_NO_FLUSH);
    packed = packed.subspan(stream.next_in - packed.data());
    bytes.resize(bytes.size() - stream.avail_out);
    if (status == Z_STREAM_END) {
      if (!is_gzip(packed)) return bytes;
      inflateReset(&stream);  // another member follows, as after `cat a.gz b.gz`
    } else if (status == Z_BUF_ERROR) {
      throw InputError(fmt::format("{}: the gzip data is cut off; download it again", path.string()));
    } else if (status != Z_OK) {
      throw InputError(fmt::format("{}: the gzip data is damaged", path.string()));
    }
  }
}

// Writing goes through a symbolic link instead of replacing it.
Path resolved(const Path& path) { return std::filesystem::weakly_canonical(std::filesystem::absolute(path)); }

// A new file beside `path`, under a name that no other thread or process has. It is deleted unless renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(const Path& beside) {
    std::random_device random;
    do {
      path_ = resolved(beside).parent_path() / fmt::format(".nnladder-{:08x}{:08x}.tmp", random(), random());
      file_.reset(std::fopen(path_.c_str(), "wbx"));
    } while (!file_ && errno == EEXIST);
  }
  ~TemporaryFile() {
    if (file_) unlink(path_.c_str());
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  // These leave the reason for a failure in errno.
  bool exists() const { return file_ != nullptr; }
  bool write(std::span<const std::uint8_t> bytes) const {
    return std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() &&
           std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0;
  }
  bool replace(const Path& target) {
    if (struct stat old{}; stat(target.c_str(), &old) == 0)
      fchmod(fileno(file_.get()), old.st_mode & ACCESSPERMS);
    if (std::rename(path_.c_str(), target.c_str()) != 0) return false;
    file_.reset();
    return true;
  }

 private:
  Path path_;
  File file_;
};

}  // namespace

void require_plausible_size(std::uint64_t unpacked, std::uint64_t packed, const std::string& name) {
  if (unpacked > limits::kFileBytes) {
    throw InputError(
        fmt::format("{}: holds more than the limit of {}", name, describe_bytes(limits::kFileBytes)));
  }
  if (unpacked > limits::kHarmlessBytes && unpacked / limits::kExpansion > packed) {
    throw InputError(fmt::format(
        "{}: unpacks to more than the limit of {} times its size; if that is right, unpack it first", name,
        limits::kExpansion));
  }
}

std::vector<Path> files_under(const Path& folder, int depth) {
  namespace fs = std::filesystem;
  std::vector<Path> files;
  constexpr auto kOptions =
      fs::directory_options::follow_directory_symlink | fs::directory_options::skip_permission_denied;
  for (fs::recursive_directory_iterator entry(folder, kOptions), end; entry != end; ++entry) {
    std::error_code broken_link;
    const std::string name = entry->path().filename().string();
    const bool hidden = name.starts_with('.') || name == "__MACOSX";
    if (hidden || entry.depth() >= depth) entry.disable_recursion_pending();
    if (!hidden && entry->is_regular_file(broken_link)) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

Bytes read_file(const Path& path) {
  constexpr int kMostWrappings = 4;
  Bytes bytes = read_raw(path);
  const std::size_t file_size = bytes.size();
  for (int i = 0; i < kMostWrappings && is_gzip(bytes); ++i) bytes = gunzip(bytes, file_size, path);

  const std::string start = lowercase(trim(as_text(bytes).substr(0, 200)));
  if (bytes.empty()) throw InputError(fmt::format("{}: the file is empty", path.string()));
  if (start.starts_with("<!doctype html") || start.starts_with("<html") || start.starts_with("<?xml")) {
    throw InputError(fmt::format("{}: is an HTML page, not data; download it again", path.string()));
  }
  if (start.starts_with("version https://git-lfs")) {
    throw InputError(fmt::format("{}: is a Git LFS pointer, not data; run `git lfs pull`", path.string()));
  }
  return bytes;
}

void write_file_atomically(const Path& path, std::span<const std::uint8_t> bytes) {
  TemporaryFile file(path);
  if (file.exists() && file.write(bytes) && file.replace(resolved(path))) return;
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
}

void require_writable(const Path& path) {
  const auto refuse = [&](const char* reason) {
    throw InputError(fmt::format("cannot write {}: {}", path.string(), reason));
  };
  if (std::filesystem::is_directory(path) || !path.has_filename()) refuse("it is a folder");
  if (std::filesystem::exists(path)) {
    if (!std::filesystem::is_regular_file(path)) refuse("it is not a regular file");
    if (access(path.c_str(), W_OK) != 0) refuse(std::strerror(errno));
  }
  if (const TemporaryFile probe(path); !probe.exists()) refuse(std::strerror(errno));
}

}  // namespace nnladder
