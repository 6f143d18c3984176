// The helper warps bring each batch into the exchange, one step ahead of its use.
#pragma once

#include "v4_fused_streams/persistent/mlp_grid/exchange.cuh"

namespace nnladder::v4::grid {

template <class Cores>
class Gather {
  using T = Cores::Value;

 public:
  __device__ Gather(const DeviceProgram& program, const Steps& steps, int helper)
      : program_(program),
        steps_(steps),
        warp_(helper * static_cast<int>(gridDim.x) + static_cast<int>(blockIdx.x)),
        warps_(kHelperWarps * static_cast<int>(gridDim.x)) {}

  // The last row of a layer's transposed inputs, which never changes.
  __device__ void write_ones(TileIndex first) const {
    constexpr Word kOnes = kPairOfOnes<T>;
    for (int i = warp_; i < kSlots * program_.row_tiles; i += warps_)
      cuda::store_relaxed(Slot(program_, i)[first + i / kSlots], {kOnes, kOnes, kOnes, kOnes});
  }

  // A warp takes kRun tiles of 16 samples at a time. A short batch repeats its last sample.
  __device__ void bring(int step) const {
    const Outbox outbox{{program_, step}, {program_, step + 1}};  // the present step is step - 1
    const int columns = program_.inputs.plain.columns;
    const int runs = ceil_div(columns, kRun);
    for (int i = warp_; i < program_.row_tiles * runs; i += warps_) {
      const Place first{i / runs, i % runs * kRun};
      const int row = min(first.row * kTile + cuda::lane_index() % kTile, steps_.rows_of(step) - 1);
      const int sample = steps_.samples.sample(step * steps_.batch_rows + row);
      const int upper = __shfl_sync(cuda::kAllLanes, sample, lane_g());
      const int lower = __shfl_sync(cuda::kAllLanes, sample, lane_g() + 8);
      const auto key = static_cast<Word>(data().labels != nullptr ? data().labels[sample] : sample);

      Sums values[kRun];
      if (kIsRegularized<Cores> && steps_.samples.augmenter.is_on()) {
        read_augmented(step * steps_.batch_rows + row, sample, first.column, values);
      } else {
        data().bytes != nullptr ? read(data().bytes, upper, lower, first.column, values)
                                : read(data().floats, upper, lower, first.column, values);
      }
#pragma unroll
      for (int j = 0; j < kRun; ++j) {
        if (first.column + j < columns)
          outbox.send(program_.inputs.tile(first.row, first.column + j), values[j].template rounded<T>());
      }
      if (first.column == 0) outbox.send(program_.keys.tile(0, first.row), {key, key, key, key});
    }
  }

 private:
  static constexpr int kRun = 4;

  __device__ const Samples& data() const { return steps_.data; }

  template <class Stored>
  __device__ void read(const Stored* all, int upper, int lower, int column, Sums (&values)[kRun]) const {
    const bool is_byte = std::is_same_v<Stored, std::uint8_t>;
    const float scale = is_byte ? static_cast<float>(data().byte_scale.scale) : 1.0F;
    const float offset = is_byte ? static_cast<float>(data().byte_scale.offset) : 0.0F;
    const auto features = static_cast<std::size_t>(data().features);
    const Stored* rows[2] = {all + upper * features, all + lower * features};
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
#pragma unroll
      for (int i = 0; i < Sums::kValues; ++i) {
        const int feature = (column + j) * kTile + Sums::place_of(i).column;
        const float value = rows[i / 2 % 2][min(feature, data().features - 1)] * scale + offset;
        values[j][i] = feature < data().features ? value : 0.0F;
      }
    }
  }

  // Lane i has the position and the sample of row i.
  __device__ void read_augmented(int own_position, int own_sample, int column, Sums (&values)[kRun]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int sample = __shfl_sync(cuda::kAllLanes, own_sample, lane_g() + 8 * half);
      const PictureView view =
          steps_.samples.view(__shfl_sync(cuda::kAllLanes, own_position, lane_g() + 8 * half));
#pragma unroll
      for (int k = 0; k < kRun * Sums::kValues; ++k) {
        const int i = k % Sums::kValues;
        if (i / 2 % 2 != half) continue;
        const int feature = (column + k / Sums::kValues) * kTile + Sums::place_of(i).column;
        const float value = view.feature<float>(data(), sample, min(feature, data().features - 1));
        values[k / Sums::kValues][i] = feature < data().features ? value : 0.0F;
      }
    }
  }

  const DeviceProgram& program_;
  const Steps& steps_;
  int warp_;  // among all blocks' helpers
  int warps_;
};

}  // namespace nnladder::v4::grid
