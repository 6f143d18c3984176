// The helper warps bring each batch into the exchange, one step ahead of its use.
#pragma once

#include "common/cuda/gather.cuh"
#include "v4_fused_streams/persistent/mlp_grid/slots.cuh"

namespace nnladder::v4::grid {

template <class Cores, class T = Cores::Value>
class Gather {
 public:
  __device__ Gather(const DeviceProgram& program, const Steps& steps, int helper)
      : program_(program),
        steps_(steps),
        warp_(helper * static_cast<int>(gridDim.x) + static_cast<int>(blockIdx.x)),
        warps_(kHelperWarps * static_cast<int>(gridDim.x)) {}

  // The last row of a layer's transposed inputs, which never changes.
  __device__ void write_ones(TileIndex first) const {
    for (int i = warp_; i < kSlots * program_.row_tiles; i += warps_)
      cuda::store_relaxed(Slot(program_, i)[first + i / kSlots], same_bits<Words>(ones<T>()));
  }

  // A warp takes kRun tiles of 16 samples at a time. A short batch repeats its last sample.
  __device__ void bring(int step) const {
    const Outbox outbox{{program_, step}, {program_, step + 1}};  // the present step is step - 1
    const int columns = program_.inputs.plain.columns;
    const int runs = ceil_div(columns, kRun);
    for (int i = warp_; i < program_.row_tiles * runs; i += warps_) {
      const Place first{i / runs, i % runs * kRun};
      const int position =
          steps_.first_of(step) + min(first.row * kTile + row_to_work_out(), steps_.rows_of(step) - 1);
      const int sample = steps_.samples.sample(position);
      const auto key = static_cast<Word>(steps_.data.key(sample));
      const Run values = read(position, sample, first.column * kTile);
      unrolled<kRun>([&](int j) {
        if (first.column + j < columns)
          outbox.send(program_.inputs.tile(first.row, first.column + j),
                      rounded<T>(part<16, 16>(values, 0, j)));
      });
      if (first.column == 0) outbox.send(program_.keys.tile(0, first.row), Tile<>{{{key, key}, {key, key}}});
    }
  }

 private:
  static constexpr int kRun = 4;
  using Run = Sums<kTile, kRun * kTile>;

  __device__ Run read(int position, int own_sample, int first_feature) const {
    const auto samples = by_rows(own_sample);
    // Calls feature(0 for the upper rows or 1, index). No branch stands between the loads.
    const auto read_with = [&](const auto& feature) {
      Run values;
      unrolled<Run::kValues>([&](int i) {
        const int index = first_feature + Run::place_of(i).column;
        const float value = feature(i / 2 % 2, min(index, steps_.data.features - 1));
        values[i] = index < steps_.data.features ? value : 0.0F;
      });
      return values;
    };
    if (kIsRegularized<Cores> && steps_.samples.augmenter.is_on()) {
      const auto views = map(by_rows(position), [&](int one) { return steps_.samples.plain_view(one); });
      return read_with([&](int down, int index) {
        return views(down, 0).template feature<float>(steps_.data, samples(down, 0), index);
      });
    }
    if (kIsRegularized<Cores> && steps_.data.rules != nullptr)
      return read_with(
          [&](int down, int index) { return steps_.data.ruled_feature(samples(down, 0), index); });
    return cuda::with_known_storage(steps_.data, [&](const Samples& data, auto) {
      return read_with(
          [&](int down, int index) { return data.plain_feature<float>(samples(down, 0), index); });
    });
  }

  const DeviceProgram& program_;
  const Steps& steps_;
  int warp_;  // among all blocks' helpers
  int warps_;
};

}  // namespace nnladder::v4::grid
