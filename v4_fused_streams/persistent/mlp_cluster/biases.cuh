#pragma once

#include "v4_fused_streams/persistent/mlp_cluster/owned.cuh"

namespace nnladder::v4::cluster {

// Up to two panels of one layer's biases, owned by one warp: lane (g, t) has pair t of panel g.
struct BiasShare {
  int panels = 0;                  // 0: this warp has none
  int place = -1;                  // this lane's, in the Layout
  ByRows<SharedTile> gradients{};  // of the first panel
  int tiles_apart = 0;             // from there to the second
  float scale = 1;                 // undoes a factor that the gradients carry
  float* shared = nullptr;         // where the forward pass reads the biases

  // `first_unit` is that of panel g.
  __device__ static int place_in(const Dense& layer, int panels, int first_unit) {
    const int biases = layer.weights + layer.pitch * layer.depth;
    return lane_g() < panels && first_unit < layer.pitch ? biases + first_unit + 2 * lane_t() : -1;
  }
};

template <class T>
class Biases {
 public:
  __device__ explicit Biases(const BiasShare& share) : share_(share) {}

  __device__ void load(const Task& task) {
    owned_.load(task, [&](int) { return share_.place; }, sums());
    publish();
  }
  __device__ void store(const Task& task) {
    owned_.store(task, [&](int) { return share_.place; }, sums());
  }

  // A sum over rows is a GEMM with ones.
  __device__ void add_gradient(int tiles, const Thread& thread) {
    if (share_.panels == 0) return;
    constexpr FragmentA kOnes{{kPairOfOnes<T>, kPairOfOnes<T>}, {kPairOfOnes<T>, kPairOfOnes<T>}};
    const int lane = cuda::lane_index();
    const ByRows<SharedTile> own_panel =
        share_.gradients.from(min(lane / 16, share_.panels - 1) * share_.tiles_apart);
    const RowAddress own_row = thread.base + lane % 16 * kPieceRowBytes;
    Accumulator totals[2] = {{gradient_[0], gradient_[1]}, {gradient_[0], gradient_[1]}};
#pragma unroll 4
    for (int tile = 0; tile < tiles; ++tile) {
      const FragmentBPair dz = load_b_transposed(own_row + own_panel[tile].offset);
#pragma unroll
      for (int p = 0; p < 2; ++p) mma<T>(totals[p], kOnes, dz[p]);
    }
    gradient_ = lane_g() == 0 ? totals[0].row(0) : totals[1].row(0);
  }

  __device__ void begin_step(const Task& /*task*/, float kept) {
    owned_.begin_step(kept, share_.scale, sums());
  }
  __device__ void update(const Task& task, const StepSettings& settings) {
    if (share_.panels == 0) return;
    owned_.update(task, settings, share_.scale, sums());
    publish();
  }

 private:
  __device__ auto sums() {
    return [this](int /*pair*/, int j) -> float& { return gradient_[j]; };
  }

  __device__ void publish() const {
    if (lane_g() < share_.panels) cuda::store(share_.shared + 2 * cuda::lane_index(), owned_.weights[0]);
  }

  BiasShare share_;
  Owned<T, 1> owned_;
  Pair gradient_{};
};

}  // namespace nnladder::v4::cluster
