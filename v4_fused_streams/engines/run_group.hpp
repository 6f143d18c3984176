// What the engines of a sweep share. An engine that has the card to itself is a group of one.
#pragma once

#include <future>
#include <mutex>

#include "common/cuda/device.hpp"
#include "v4_fused_streams/engines/resident_data.hpp"

namespace nnladder::v4 {

// In device memory.
struct ResidentSamples {
  Samples train{};
  Samples validation{};
  const std::uint8_t* rows = nullptr;  // the training samples as the cluster kernel fetches them
};

struct ResidentData : ResidentSamples {
  explicit ResidentData(const Job& job) {
    cuda::Uploader uploader(stream, job.threads);
    train = make_resident(*job.data, memory, uploader);
    if (job.validation != nullptr) validation = make_resident(*job.validation, memory, uploader);
    memory.confirm();
  }

  cuda::DeviceMemory memory;
  cuda::Stream stream;
};

class RunGroup {
 public:
  // The data travels while the engines are being made, and `prepare` then has the last word on it. If that is
  // deferred, the first thread to ask for the data sends it.
  RunGroup(const Job& job, int engines, std::function<void(ResidentData&)> prepare = {},
           std::launch when = std::launch::async)
      : data_(std::async(when,
                         [job, prepare = std::move(prepare)] {
                           cuda::open_device(job.device);
                           auto data = std::make_unique<ResidentData>(job);
                           if (prepare) prepare(*data);
                           return data;
                         })),
        pool_(engines > 1 ? std::make_shared<cuda::BlockPool>(engines) : nullptr) {}

  const ResidentData& data() const { return *data_.get(); }  // waits for it
  const std::shared_ptr<cuda::BlockPool>& pool() const { return pool_; }
  bool shares_card() const { return pool_ != nullptr; }
  void once(const std::function<void()>& work) { std::call_once(once_, work); }

 private:
  std::shared_future<std::unique_ptr<ResidentData>> data_;
  std::shared_ptr<cuda::BlockPool> pool_;
  std::once_flag once_;
};

}  // namespace nnladder::v4
