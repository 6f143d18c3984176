#include "common/file_lock.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace nnladder {

FileLock::FileLock(const Path& file)
    : path_(std::filesystem::weakly_canonical(std::filesystem::absolute(file))) {
  path_.replace_filename(fmt::format(".{}.lock", path_.filename().string()));
  // Its last holder may delete the file between our opening and our locking it.
  for (bool is_deleted = true; is_deleted;) {
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (descriptor_ < 0) return;
    is_taken_ = flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat status{};
    is_deleted = !is_taken_ && fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
    if (is_taken_ || is_deleted) close(std::exchange(descriptor_, -1));
  }
}

FileLock::FileLock(FileLock&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      is_taken_(other.is_taken_) {}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace nnladder
