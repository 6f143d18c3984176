#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

namespace nnladder {

// A data set's features: its own, or a caller's, which it reads where they lie and never changes.
template <class T>
class Values {
 public:
  Values() = default;
  Values(std::vector<T> own) : own_(std::move(own)) {}  // NOLINT(google-explicit-constructor)

  // They must outlive this object and its copies.
  static Values borrowing(std::span<const T> values) {
    Values view;
    view.borrowed_ = values;
    return view;
  }

  bool is_borrowed() const { return !borrowed_.empty(); }
  const T* data() const { return is_borrowed() ? borrowed_.data() : own_.data(); }
  std::size_t size() const { return own_.size() + borrowed_.size(); }
  bool empty() const { return size() == 0; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& operator[](std::size_t i) const { return data()[i]; }
  friend bool operator==(const Values& a, const Values& b) { return std::ranges::equal(a, b); }

  // Copies borrowed values first.
  std::vector<T>& edit() {
    if (is_borrowed()) own_.assign(borrowed_.begin(), borrowed_.end());
    borrowed_ = {};
    return own_;
  }

 private:
  std::vector<T> own_;  // one of the two is empty
  std::span<const T> borrowed_;
};

}  // namespace nnladder
