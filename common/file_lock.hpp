#pragma once

#include "common/file.hpp"

namespace nnladder {

// The sole right to write a file, among all threads and processes that ask for it. It ends with its process,
// however that ends. The file itself is replaced at each write, so the lock is on a hidden one beside it.
class FileLock {
 public:
  explicit FileLock(const Path& file);
  ~FileLock();
  FileLock(FileLock&& other) noexcept;
  FileLock& operator=(FileLock&&) = delete;

  bool is_taken_by_another() const { return is_taken_; }

 private:
  Path path_;
  int descriptor_ = -1;  // also where the file system has no locks
  bool is_taken_ = false;
};

}  // namespace nnladder
