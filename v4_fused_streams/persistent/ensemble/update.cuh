// A warp makes the gradient of a square of weights from all the batch's rows, in their order, and updates
// those weights at once. Their FP32 master copy and their moments stream through it from L2.
#pragma once

#include "v4_fused_streams/persistent/ensemble/block.cuh"

namespace nnladder::v4::ensemble {

// Where a layer's weights go, from a first tile on, rounded for the GEMMs.
template <class T>
class Operands {
 public:
  __device__ __forceinline__ Operands(const Member& member, const Dense& layer, Place tile)
      : across_(layer.depth / kTile),
        down_(layer.first_tile > 0 ? layer.width / kTile : 0),
        plain_(global(member.operands) + (layer.first_tile + tile.row * across_ + tile.column)),
        turned_(global(member.turned) + (layer.first_tile + tile.column * down_ + tile.row)) {}

  __device__ __forceinline__ void store(Place tile, const Sums<>& weights) const {
    const Tile<> values = rounded<T>(weights);
    (plain_ + tile.row * across_ + tile.column).store(values);
    const Tile<> turned = transposed(values);
    if (down_ > 0) (turned_ + tile.column * down_ + tile.row).store(turned);
  }

 private:
  int across_;
  int down_;  // 0 for the first layer, through which no gradient passes
  Cursor<Tile<>> plain_;
  Cursor<Tile<>> turned_;
};

// Of kSize x kSize weights, from unit corner.row and input corner.column on.
template <class Cores, int kSize, class T = Cores::Value>
class SquareUpdate {
 public:
  // The state travels while the GEMM runs: a small square's into registers, and a large one's as far as L2.
  __device__ __forceinline__ SquareUpdate(const Dense& layer, Place corner) : layer_(layer), corner_(corner) {
    if constexpr (kTiles == 1) {
      load_row(0);
    } else {
      constexpr int kLines = kTiles * sizeof(StoredSums) / 128;  // in a row of tiles
      static_assert(kTiles * kLines == cuda::kWarp);
      for (int array = 0; array <= member().rule.moments; ++array) {
        one_each(cuda::kWarp, [&](int i) {
          cuda::prefetch(reinterpret_cast<const float*>(home(array, i / kLines)) + i % kLines * 32, 1);
        });
      }
    }
  }

  // A bias is the weight of an input that is always 1.
  __device__ __forceinline__ void add_gradients(int rows) {
    const int pitch = member().plan.padded_rows() / kTile;
    StoredTile* first = member().published + std::int64_t{layer_.first_published} * pitch;
    const auto gradients = stored_operand<kSize>(first + (layer_.depth + corner_.row) / kTile * pitch, pitch);
    const auto inputs = stored_operand<kSize>(first + corner_.column / kTile * pitch, pitch);
    using Both = Pack<Tile<kSize, kTile>, 2>;
    in_flights<8 / kTiles>(
        rows / kTile, [&](int k) { return Both{{gradients(k), inputs(k)}}; },
        [&](int, const Both& both) {
          add_product<Cores>(of_weights_, both[0], both[1]);
          if (has_biases()) add_product<Cores>(of_biases_, both[0], part<8, kTile>(ones<T>()));
        });
  }

  __device__ __forceinline__ void apply() {
    const Operands<T> operands(member(), layer_, {corner_.row / kTile, corner_.column / kTile});
    unrolled<kTiles>([&](int down) {
      if constexpr (kTiles > 1) load_row(down);
      unrolled<kTiles>([&](int across) {
        step(state_[across], part<kTile, kTile>(of_weights_, down, across));
        operands.store({down, across}, state_[across][0]);
      });
      if (has_biases()) step(bias_state_, part<kTile, 8>(of_biases_, down));
      for_each_array([&](int array) {
        const Cursor<Sums<>, true> row(home(array, down));
        unrolled<kTiles>([&](int across) { (row + across).store(state_[across][array]); });
        if (has_biases()) scatter(bias_state_[array], biases(array, down), offset_of_bias);
      });
    });
  }

 private:
  static constexpr int kTiles = kSize / kTile;

  __device__ __forceinline__ bool has_biases() const { return corner_.column == 0; }
  __device__ __forceinline__ static int offset_of_bias(Place at) { return at.column == 0 ? at.row : -1; }

  // Of one of the square's rows of tiles.
  __device__ __forceinline__ StoredSums* home(int array, int down) const {
    return reinterpret_cast<StoredSums*>(global(member().arrays[array])) +
           (layer_.first_tile + (corner_.row / kTile + down) * (layer_.depth / kTile) +
            corner_.column / kTile);
  }
  __device__ __forceinline__ float* biases(int array, int down) const {
    return global(member().arrays[array]) +
           (member().plan.tiles * kTile * kTile + layer_.first_bias + corner_.row + down * kTile);
  }

  template <class Visit>
  __device__ __forceinline__ static void for_each_array(const Visit& visit) {
    const int moments = member().rule.moments;
    unrolled<3>([&](int array) {
      if (array == 0 || array <= moments) visit(array);
    });
  }

  __device__ __forceinline__ void load_row(int down) {
    for_each_array([&](int array) {
      const Cursor<Sums<>, true> row(home(array, down));
      unrolled<kTiles>([&](int across) { state_[across][array] = (row + across).load(); });
      if (has_biases()) gather(bias_state_[array], biases(array, down), offset_of_bias);
    });
  }

  template <class Values>
  __device__ __forceinline__ static void step(Values (&state)[3], const Values& gradient) {
    const UpdateRule<float> rule = member().rule;
    const StepRates<float> rates = header().settings.rates;
    const float unscale = header().unscale;
    const auto with = [&]<int kMoments>(std::integral_constant<int, kMoments>) {
      unrolled<Values::kValues>([&](int i) {
        rule.apply<kMoments>(rates, kIsFp16<T> ? gradient[i] * unscale : gradient[i], state[0][i],
                             state[1][i], state[2][i]);
      });
    };
    if (rule.moments == 2) return with(std::integral_constant<int, 2>());
    rule.moments == 1 ? with(std::integral_constant<int, 1>()) : with(std::integral_constant<int, 0>());
  }

  const Dense& layer_;
  Place corner_;
  Sums<kSize, kSize> of_weights_{};
  Sums<kSize, 8> of_biases_{};
  Sums<> state_[kTiles][3] = {};  // of one row of tiles: the weights, and each moment
  Sums<kTile, 8> bias_state_[3] = {};
};

// The team's warps take the squares of all layers in turn. Those are small if there would be too few large
// ones.
template <class Cores>
__device__ __forceinline__ void update_weights(const Teamwork& team, int rows) {
  const Plan& plan = member().plan;
  int next = team.warp();  // among the layer's squares
  for (int l = 0; l < plan.layer_count; ++l) {
    const Dense& layer = plan.layers[l];
    const auto deal = [&]<int kSize>(std::integral_constant<int, kSize>) {
      const int across = layer.depth / kSize;
      const int squares = layer.width / kSize * across;
      for (; next < squares; next += team.warps()) {
        SquareUpdate<Cores, kSize> square(layer, {next / across * kSize, next % across * kSize});
        square.add_gradients(rows);
        square.apply();
      }
      next -= squares;
    };
    layer.width > kTile&& plan.tiles > team.warps() ? deal(std::integral_constant<int, kSide>())
                                                    : deal(std::integral_constant<int, kTile>());
  }
}

}  // namespace nnladder::v4::ensemble
