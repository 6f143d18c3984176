#pragma once

#include <future>

#include "common/cuda/device.hpp"
#include "common/cuda/uploader.hpp"
#include "common/train/job.hpp"

namespace nnladder::v4 {

// A whole data set in device memory, as it is stored: MNIST's bytes are 47 MB. It arrives in the order of the
// uploader's stream.
inline Samples make_resident(const Dataset& data, const InputRules& rules, cuda::DeviceMemory& memory,
                             cuda::Uploader& uploader) {
  auto* bytes = memory.uninitialized<std::uint8_t>(data.bytes.size());
  auto* floats = memory.uninitialized<float>(data.float_count());
  auto* on_device = memory.uninitialized<InputRule>(rules.size());
  auto* labels = memory.uninitialized<std::int32_t>(data.labels.size());
  auto* targets = memory.uninitialized<float>(data.targets.size());
  const auto send = [&](auto* to, const auto& values) {
    if (to == nullptr) return to;  // nothing to send, or no room, which DeviceMemory::confirm reports
    uploader.send(to, std::as_bytes(std::span(values.data(), values.size())));
    return to + values.size();
  };
  send(bytes, data.bytes);
  float* next = floats;
  for_each_piece(data, [&](std::span<const float> piece) { next = send(next, piece); });
  send(labels, data.labels);
  send(targets, data.targets);
  send(on_device, rules);
  const int features = rules.empty() ? data.shape.size() : static_cast<int>(rules.size());
  return {bytes,          floats,          labels,    targets,          features,
          data.outputs(), data.byte_scale, on_device, data.shape.size()};
}

// In device memory.
struct ResidentSamples {
  Samples train{};
  Samples validation{};
  const std::uint8_t* rows = nullptr;  // the training samples as the cluster kernel fetches them
};

struct ResidentData : ResidentSamples {
  explicit ResidentData(const Job& job) {
    cuda::Uploader uploader(stream, job.threads);
    const InputRules& rules = job.model.expansion->rules;
    train = make_resident(*job.data, rules, memory, uploader);
    if (job.validation != nullptr) validation = make_resident(*job.validation, rules, memory, uploader);
    memory.confirm();
  }

  cuda::DeviceMemory memory;
  cuda::Stream stream;
};

using DataOnItsWay = std::shared_future<std::unique_ptr<ResidentData>>;

// The data travels while an engine is being made, and `prepare` then has the last word on it. If that is
// deferred, the first thread to ask for the data sends it.
inline DataOnItsWay send_data(const Job& job, std::function<void(ResidentData&)> prepare = {},
                              std::launch when = std::launch::async) {
  return std::async(when, [job, prepare = std::move(prepare)] {
    cuda::open_device(job.device);
    auto data = std::make_unique<ResidentData>(job);
    if (prepare) prepare(*data);
    return data;
  });
}

}  // namespace nnladder::v4
