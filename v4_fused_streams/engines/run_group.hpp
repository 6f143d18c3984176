// What the engines of a sweep share. An engine that has the card to itself is a group of one.
#pragma once

#include <mutex>

#include "v4_fused_streams/engines/resident_data.hpp"

namespace nnladder::v4 {

class RunGroup {
 public:
  RunGroup(DataOnItsWay data, int engines)
      : data_(std::move(data)), pool_(engines > 1 ? std::make_shared<cuda::BlockPool>(engines) : nullptr) {}

  const ResidentData& data() const { return *data_.get(); }  // waits for it
  const std::shared_ptr<cuda::BlockPool>& pool() const { return pool_; }
  bool shares_card() const { return pool_ != nullptr; }
  void once(const std::function<void()>& work) { std::call_once(once_, work); }

 private:
  DataOnItsWay data_;
  std::shared_ptr<cuda::BlockPool> pool_;
  std::once_flag once_;
};

}  // namespace nnladder::v4
